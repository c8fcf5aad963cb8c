"""The score on the last block of the times, by a fit on the rows before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._tables.schema import Schema
from .._training.clock import FEWEST_TIMES, Clock
from .._training.held_out import Fold, cross_fit
from .._training.model import Model
from .._training.origins import Dated, up_to
from .._training.rows import Training
from .._utils.arrays import Array, sample
from .._utils.threads import Workers

Refit = Callable[[Training], Model]
"""Repeats a model's whole fit on other rows."""


def forward_scores(
    model: Model, schema: Schema, refit: Refit, workers: Workers
) -> tuple[float, float]:
    """Return the model's, and that of the earlier rows' mean or commonest class."""
    keys, weights, line = Dated.of(given := replace(model.given))
    assert given.clock
    last = line.blocks == 0
    past = up_to(given, line.times[~last].max())
    if len(np.unique(line.times[~last])) >= FEWEST_TIMES:
        seen = given.X[past.given_weights > 0]
        clock = Clock.of(given.clock.feature, seen, given.settings, schema)
        past = replace(past, clock=clock)
    chosen = np.flatnonzero(last)[sample(int(last.sum()), 5000)]
    fold = Fold(past, given.row_of_validation_key[keys[chosen]], weights[chosen])

    def predict(fold: Fold) -> Array:
        return refit(fold.seen).answering_all.predict(
            given.X[fold.rows], workers.quiet()
        )

    rows = cross_fit(given, [fold], predict)
    if given.settings.classes:
        mean = np.bincount(given.targets, past.weights) / past.weights.sum()
    else:
        mean = np.average(given.values, axis=0, weights=past.weights)
    baseline = replace(rows, estimates=np.broadcast_to(mean, rows.estimates.shape))
    return rows.scores().score, baseline.scores().score
