"""The score on the last block of the times, by a fit on the rows before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._tables.schema import Schema
from .._training.held_out import Fold, cross_fit
from .._training.model import Model
from .._training.origins import DatedKeys, up_to
from .._training.rows import Training
from .._training.time_feature import FEWEST_TIMES, TimeFeature
from .._utils.arrays import SUBSET, Array, sample

Refit = Callable[[Training], Model]
"""Repeats a model's whole fit on other rows."""


def forward_scores(model: Model, schema: Schema, refit: Refit) -> tuple[float, float]:
    """Return the model's, and that of the earlier rows' mean or commonest class."""
    keys, weights, timeline = DatedKeys.of(given := replace(model.given))
    assert given.time
    last = timeline.blocks == 0
    past = up_to(given, timeline.times[~last].max())
    if len(np.unique(timeline.times[~last])) >= FEWEST_TIMES:
        seen = given.X[past.given_weights > 0]
        time = TimeFeature.of(given.time.feature, seen, given.settings, schema)
        past = replace(past, time=time)
    chosen = np.flatnonzero(last)[sample(int(last.sum()), SUBSET)]
    fold = Fold(past, given.row_of_validation_key[keys[chosen]], weights[chosen])

    def predict(fold: Fold) -> Array:
        return refit(fold.seen).never_empty.predict(given.X[fold.rows])

    rows = cross_fit(given, [fold], predict)
    if given.settings.classes:
        mean = np.bincount(given.targets, past.weights) / past.weights.sum()
    else:
        mean = np.average(given.values, axis=0, weights=past.weights)
    baseline = replace(rows, estimates=np.broadcast_to(mean, rows.estimates.shape))
    return rows.performance().score, baseline.performance().score
