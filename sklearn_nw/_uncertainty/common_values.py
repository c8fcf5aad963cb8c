"""Quantiles of a y that often takes one value, as claims are often 0.

A lower end of 0.001 would miss all those rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.isotonic import IsotonicRegression

from .._training.model import Model, cached
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .noise import noise

_COMMON, _NEAR = 0.05, 0.05
"""A value that this share of the rows have takes the quantiles that come within this
share of the noise's size."""


@cached
def _common_values(model: Model, workers: Workers) -> list[Array]:
    """Return each target's values that many rows share, in order."""
    keys, common = model.training.validation_keys, []
    rows = model.training.row_of_validation_key
    for column in model.training.values_of(rows).T:
        values, which = np.unique(column, return_inverse=True)
        shared = np.bincount(which, keys.exclusion.draws) > 1.5
        shares = np.bincount(which, keys.keys.weights) / keys.keys.weights.sum()
        common.append(values[shared & (shares >= _COMMON)])
    return common


def onto_common_values(
    model: Model, ends: Array, sizes: Array, workers: Workers
) -> Array:
    """Move the (queries, targets, levels) ends that are near one."""
    for target, common in enumerate(_common_values(model, workers)):
        if len(common):
            own = ends[:, target]
            nearest = common[((common[1:] + common[:-1]) / 2).searchsorted(own)]
            np.copyto(own, nearest, where=abs(own - nearest) < _NEAR * sizes[:, target])
    return ends


def down_to_the_least(
    model: Model,
    ends: Array,
    estimates: Array,
    logs: Array | None,
    levels: Array,
    workers: Workers,
) -> Array:
    """Lower an end to the least y, if that is likelier than the end's level.

    Its chance falls with the estimate, times the exposure if there are ``logs`` of it.
    """
    rows = noise(model, workers).learned
    if rows.targets is None:
        return ends
    for target, common in enumerate(_common_values(model, workers)):
        y = rows.targets[:, target]
        if not len(common) or (least := y.min()) != common[0]:
            continue
        asked = ratio(estimates[:, target] - least, np.ptp(y))
        if logs is not None:
            asked *= np.exp(logs.clip(max=100))
        curve = _chance_of_the_least(model, workers)(target, logs is not None)
        chances, own = np.interp(asked, *curve), ends[:, target]
        np.minimum(own, least, out=own, where=levels < chances.clip(max=0.5)[:, None])
    return ends


@cached
def _chance_of_the_least(
    model: Model, workers: Workers
) -> Callable[[int, bool], tuple[Array, Array]]:
    """Return the map from a target, and whether exposure counts, to a curve's knots."""
    rows = noise(model, workers).learned

    @cache
    def knots(target: int, by_exposure: bool) -> tuple[Array, Array]:
        assert rows.targets is not None
        y, weights = rows.targets[:, target], rows.weights
        is_least = y == y.min()
        known = ratio(rows.estimates[:, target] - y.min(), np.ptp(y))
        if by_exposure:
            assert rows.exposure
            keys = rows.exposure.keys
            is_least, weights = is_least[keys], np.ones(len(keys))
            known = known[keys] * np.exp(rows.exposure.logs)
        curve = IsotonicRegression(increasing=False).fit(known, is_least, weights)
        return curve.X_thresholds_, curve.y_thresholds_

    return knots
