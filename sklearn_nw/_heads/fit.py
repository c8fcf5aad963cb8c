"""All that the heads learn, as frozen data."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

from .._training.scores import Scores
from .._training.strangers import Ramp, Strangers
from .._utils.arrays import Array
from .attention import Attention
from .basis import Part
from .blend import ClassBlend, MeanBlend
from .clusters import Route, RoutedAttention
from .forecast import Forecast
from .smooth_trend import SmoothTrend
from .stand_ins import StandInRule


@dataclass(frozen=True)
class Head:
    matrix: Array
    """Maps the basis to the embedding."""
    log_sink: float
    smoothing: float
    additive: Array
    """The additive trend's coefficients, of shape (basis, refits, value columns)."""
    smooth: SmoothTrend
    route: Route | None = None

    def attention(self, keys: Any, columns: Array) -> Attention:
        """Take the keys' table, or under a route their ``Clusters``."""
        parts = keys, columns, self.log_sink, self.smoothing
        if self.route:
            return RoutedAttention(*parts, route=self.route)
        return Attention(*parts)


@dataclass(frozen=True)
class StrangerFit:
    """What a query leans on, the further it lies from the training rows."""

    trend: SmoothTrend
    ramp: Ramp
    most_share: float
    """That of this trend in the estimate, at the end of the ramp."""
    record: Strangers


@dataclass(frozen=True)
class HeadsFit:
    ignored: Array
    """The features that tell no rows apart. All else here is about the others."""
    parts: tuple[Part, ...]
    stand_ins: StandInRule
    heads: tuple[Head, ...]
    blend: MeanBlend | ClassBlend
    loss: str
    centre: float
    unit: float
    """The heads see ``(y - centre) / unit``."""
    total_weight: float
    """The weight beside which the sinks were learned."""
    precision: str
    """The float type of the embedded keys."""
    folds: Array
    """Each key's, or -1 for one that every head learned from."""
    n_steps: int
    scores: Scores | None = None
    """Out of fold, if there were two folds or more."""
    strangers: StrangerFit | None = None
    forecast: Forecast | None = None
    reach: float = inf
    """This many ranges beyond the data, the base rates are half of the answer."""
    key_trends: Array | None = None
    """The two trends at each key, which a loaded model would take long to find."""
    corrections: Array | None = None
    """Only migrated heads that had no folds have these: what each key's trend changes
    by, if it is fitted without that key."""
