"""Effects for the levels that are too many, or too rare, for a column each.

They are random effects on the trend's score. With G the sum of a level's residuals, H
that of their variances, and τ² the variance between levels, an effect is

    G / (H + noise / τ²)

That is one step of Newton's method, which the loss corrects for its link.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from .._utils.arrays import ROUNDING, Array, ratio
from .basis import Basis
from .regression import PenalisedRegression, on_columns

RareLevels = dict[int, sparse.csr_array]
"""For some categories, by position: (rows, codes + 1) indicators of such levels."""


def find_rare_levels(basis: Basis, points: Array) -> RareLevels:
    """Find the levels that have no column, in categories where some repeat."""
    rare = {}
    for part in basis.parts:
        if part.levels is not None and not part.calendar:
            cells = points[:, part.feature]
            rows = np.flatnonzero(~np.isnan(cells) & ~np.isin(cells, part.levels))
            codes = cells[rows].astype(np.intp)
            if len(np.unique(codes)) < len(codes):
                rare[part.feature] = sparse.csr_array(
                    (np.ones(len(rows)), (rows, codes)), (len(cells), codes.max() + 2)
                )
    return rare


def level_effects(
    rare: RareLevels, refits: PenalisedRegression, scores: Array
) -> tuple[Array, dict[int, Array]]:
    """Return the scores with the effects added, and each category's effects."""
    effects, weights = {}, refits.weights[..., None]
    for j, indicators in rare.items():
        by_level = partial(on_columns, indicators.T)
        means = refits.loss.mean(scores)
        residuals = weights * (refits.y - means)
        variances = weights * refits.loss.variance(means)
        g, h = by_level(residuals), by_level(variances)
        squares = by_level(residuals**2).sum(axis=(0, 2))
        diagonal = by_level(variances**2).sum(axis=(0, 2))
        # Products of two different rows of a level hold τ² and no noise.
        pairs = (h**2).sum(axis=(0, 2)) - diagonal
        between = ratio(
            (g**2).sum(axis=(0, 2)) - squares, pairs * (pairs > ROUNDING * diagonal)
        )
        between = between.clip(0)
        noise = ratio(
            squares - between * diagonal, by_level(weights * variances).sum(axis=(0, 2))
        )
        between, noise = between[:, None], noise.clip(0)[:, None]
        effects[j] = refits.loss.effect(ratio(g * between, h * between + noise))
        scores = scores + on_columns(indicators, effects[j])
    return scores, effects
