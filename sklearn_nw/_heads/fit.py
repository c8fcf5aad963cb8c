"""All that the heads learn, as frozen data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from .._training.held_out import Scores
from .._training.remote import Ramp
from .._utils.arrays import Array
from .._utils.threads import Workers
from .basis import Part
from .blend import ClassBlend, MeanBlend
from .clusters import Route
from .later import Later
from .regression import on_columns
from .smooth_trend import SmoothTrend
from .stand_ins import StandInRule


@dataclass(frozen=True)
class Head:
    matrix: Array
    """Maps the basis to the embedding."""
    log_sink: float
    smoothing: float
    """The kernel's δ."""
    additive: Array
    """The additive trend's coefficients, of shape (basis, refits, value columns)."""
    smooth: SmoothTrend
    route: Route | None = None

    def scores(self, columns: Array, points: Array, workers: Workers) -> Array:
        """Return both trends on the link's scale, as (rows, 2, refits, values)."""
        smooth = self.smooth.scores(columns, points, workers)
        return np.array([on_columns(columns, self.additive), smooth]).swapaxes(0, 1)

    def mixed(self, shares: Array) -> Head:
        """Return it with one refit, in which each of its own has a share."""
        additive = shares[None] @ self.additive
        return replace(self, additive=additive, smooth=self.smooth.mixed(shares))


@dataclass(frozen=True)
class Fallback:
    """What a query leans on, the further it lies from the training rows."""

    trend: SmoothTrend
    ramp: Ramp
    most_share: float
    """That of this trend in the estimate, at the end of the ramp."""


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
    fallback: Fallback | None = None
    forecast: Later | None = None
    reach: float = inf
    """This many ranges beyond the data, the base rates are half of the answer."""
    key_trends: Array | None = None
    """The two trends at each key, which a loaded model would take long to find."""
    bounds: Array | tuple[float, float] = (-inf, inf)
    """Those of the estimates, in the units of y."""
    seed: int = 0
