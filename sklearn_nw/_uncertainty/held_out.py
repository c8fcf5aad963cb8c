"""The record of rows that were predicted without themselves, which judge a query."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._selection.validation_set import capped
from .._training.model import Model
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries


class HeldOut(NamedTuple):
    keys: Keys
    """Their values are the targets, their weights their say, their counts draws."""
    queries: Queries
    """The same, each with the training rows that it did not see."""
    exclusion: Exclusion
    """Which of them leave together."""
    n_units: int
    """How many are independent: the subjects, or else the draws."""
    estimates: Array
    places: Any
    """Where they lie in the model's ``NoiseSpace``."""

    @property
    def misses(self) -> Array:
        return self.keys.values - self.estimates


def hold_out(model: Model, chosen: Array, workers: Workers) -> HeldOut:
    """Predict some validation keys, each without the rows that leave with it."""
    training = model.training
    keys, _, exclusion, _ = training.validation_keys
    keys, exclusion = keys.take(chosen), exclusion.among(chosen)
    if exclusion.draws.sum() < 2:
        raise ValueError(
            "The noise cannot be estimated from one distinct training row, or from "
            "one that is held out. Give more rows."
        )
    keys = replace(
        keys,
        values=training.values_of(training.row_of_validation_key[chosen]),
        weights=capped(keys.weights, exclusion),
        counts=exclusion.draws.round(),
    )
    n_units = (
        keys.n_rows if training.groups is None else len(np.unique(exclusion.units))
    )
    queries = training.left_out(chosen)
    estimates, places, *_ = model.answering_all.outlook(queries, None, workers)
    return HeldOut(keys, queries, exclusion, n_units, estimates, places)
