"""The score on the last block of the times, by a fit on the rows before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._tables.schema import Schema
from .._training.clock import FEWEST_TIMES, Clock
from .._training.model import Model
from .._training.origins import Dated, up_to
from .._training.rows import Training
from .._training.scores import score_estimates
from .._utils.arrays import sample
from .._utils.threads import Workers

Refit = Callable[[Training], Model]
"""Repeats a model's whole fit on other rows."""


def forward_score(
    model: Model, schema: Schema, refit: Refit, workers: Workers
) -> float | None:
    if not (clock := model.given.clock):
        return None
    if "forward_score" not in model.cache:
        keys, weights, line = Dated.of(given := replace(model.given))
        rows, last = given.row_of_validation_key[keys], line.blocks == 0
        past = up_to(given, line.times[~last].max())
        if len(np.unique(line.times[~last])) >= FEWEST_TIMES:
            seen = given.X[past.given_weights > 0]
            past = replace(
                past, clock=Clock.of(clock.feature, seen, given.settings, schema)
            )
        chosen = np.flatnonzero(last)[sample(int(last.sum()), 5000)]
        rows, classes = rows[chosen], given.settings.classes
        found = refit(past).answering_all.predict(given.X[rows], workers.quiet())
        scores = score_estimates(found, given.targets[rows], weights[chosen], classes)
        model.cache["forward_score"] = scores.score
    return model.cache["forward_score"]
