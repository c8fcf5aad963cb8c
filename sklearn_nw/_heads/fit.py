"""All that the heads learn, as frozen data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from .._training.held_out import Performance
from .._training.remote import Transition
from .._utils.arrays import Array
from .basis import Part
from .blend import ClassBlend, MeanBlend
from .forecast import HeadsForecast
from .gap_regression import GapRule
from .regression import on_columns
from .routing import Route
from .smooth_trend import SmoothTrend


@dataclass(frozen=True)
class Head:
    """One head's attention, and its two trends."""

    matrix: Array
    """Maps the basis to the embedding."""
    log_sink: float
    smoothing: float
    """The kernel's δ."""
    additive: Array
    """The additive trend's coefficients, of shape (basis, refits, value columns)."""
    smooth: SmoothTrend
    route: Route | None = None

    def scores(self, columns: Array, points: Array) -> Array:
        """Return both trends on the link's scale, as (rows, 2, refits, values)."""
        smooth = self.smooth.scores(columns, points)
        return np.array([on_columns(columns, self.additive), smooth]).swapaxes(0, 1)

    def mixed(self, shares: Array) -> Head:
        """Return the head with one refit: the mean of its refits under ``shares``."""
        additive = shares[None] @ self.additive
        return replace(self, additive=additive, smooth=self.smooth.mixed(shares))


@dataclass(frozen=True)
class RemoteTrend:
    """The trend that takes over as a query gets further from the training rows."""

    trend: SmoothTrend
    transition: Transition
    most_share: float
    """This trend's share of the estimate at the end of the transition."""


@dataclass(frozen=True)
class HeadsFit:
    """All that ``fit`` learns, beside the rows."""

    ignored: Array
    """The mask of the constant features. All other fields are about the rest."""
    parts: tuple[Part, ...]
    gap_rule: GapRule
    heads: tuple[Head, ...]
    blend: MeanBlend | ClassBlend
    loss: str
    centre: float
    unit: float
    """The heads see ``(y - centre) / unit``."""
    total_weight: float
    """The sum of the keys' weights, relative to which the sinks were learned."""
    precision: str
    """The float type of the embedded keys."""
    folds: Array
    """Each key's fold, or -1 for a key that every head learned from."""
    n_steps: int
    scores: Performance | None = None
    """The out-of-fold scores, if there were two folds or more."""
    remote: RemoteTrend | None = None
    forecast: HeadsForecast | None = None
    reach: float = inf
    """This many ranges beyond the data, the base rates are half of the answer."""
    key_trends: Array | None = None
    """The two trends at each key, which would be slow to compute again on loading."""
    bounds: Array | tuple[float, float] = (-inf, inf)
    """The bounds of the estimates, in the units of y."""
    seed: int = 0
