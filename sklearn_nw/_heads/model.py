"""The fitted heads: ``f(q) = g(q) + mean over heads of Σ_i a_i(q) (y_i - g(x_i))``."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._engines.columns import WeightedColumns
from .._model.gaps import WithGaps
from .._model.protocol import Intervals
from .._model.rows_model import RowsModel
from .._model.training import Training
from .._utils.arrays import Array, sample
from .._utils.threads import Workers, serial_blas
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries
from .basis import Basis
from .head import Head, HeadEngine
from .intervals import HeadsIntervals, calibrate_heads


class HeadsModel(RowsModel):
    refusal = "Learned heads have no bandwidth. HeadsDisplay draws what they learned."

    def __init__(self, training: Training, ignored: Array, fit: dict[str, Any]) -> None:
        """Take what ``learn_heads`` returned for the features that are not ignored."""
        super().__init__(training, ignored)
        self.basis, self.coefficients = Basis(fit["parts"]), fit["coefficients"]
        self.heads = [
            Head(matrix.astype(float), log_sink) for matrix, log_sink in fit["heads"]
        ]
        self._corrections, keys = fit["corrections"], self.training.keys
        # The sinks were learned beside weights that average 1.
        self._weights = keys.weights * fit["n_keys"] / keys.weights.sum()
        residuals = keys.values - self.basis.times(keys.points, self.coefficients)
        self._intercept = residuals[0] + np.average(
            residuals - residuals[0], axis=0, weights=self._weights
        )
        self.residuals = residuals - self._intercept

    def trend(self, queries: Queries) -> Array:
        """Return g; for a row that is left out, that of the other folds."""
        trend = self._intercept + self.basis.times(queries.points, self.coefficients)
        if queries.exclusion is None:
            return trend
        own = queries.exclusion.own_keys
        return trend + self._corrections[own] * (own >= 0)[:, None]

    @cached_property
    def _engines(self) -> list[HeadEngine]:
        keys = self.training.keys
        return [
            HeadEngine(replace(keys, points=self.basis.times(keys.points, head.matrix)))
            for head in self.heads
        ]

    def _embedded(
        self, queries: Queries
    ) -> Iterator[tuple[HeadEngine, Queries, float]]:
        for engine, head in zip(self._engines, self.heads):
            yield (
                engine,
                replace(queries, points=self.basis.times(queries.points, head.matrix)),
                np.exp(head.log_sink),
            )

    def attend(self, queries: Queries, values: Array, workers: Workers) -> Array:
        """Return the heads' mean attention on values that have a row for each key."""
        weighted = WeightedColumns(self._weights, values)
        overall, means = weighted.columns.sum(axis=0) / self._weights.sum(), []
        for engine, embedded, sink in self._embedded(queries):
            totals = (
                engine.sums(embedded, weighted, workers).sums.totals + sink * overall
            )
            means.append(totals[:, 1:] / totals[:, :1])
        return np.mean(means, axis=0)

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        return self.trend(queries) + self.attend(queries, self.residuals, workers)

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        total = np.zeros((len(queries), len(self._weights)))
        for engine, embedded, sink in self._embedded(queries):
            kernel = engine.weigher(embedded)(slice(0, len(self._weights))).weights
            weights = (kernel + sink / self._weights.sum()) * self._weights
            total += weights / weights.sum(axis=1, keepdims=True)
        return total / len(self.heads)

    def feature_curves(self, feature: int) -> tuple[Array, Array, Array]:
        """A number's warp is the path's length, and a level's its distance from 0."""
        if feature not in self._used:
            raise ValueError(
                f"Feature {feature} tells no rows apart, and is ignored. Leave it out."
            )
        j = self._used.tolist().index(feature)
        part = self.basis.parts[j]
        cells = (
            np.linspace(0, part["period"], 49)
            if "period" in part
            else part.get("knots", part.get("levels"))
        )
        points = np.full((len(cells), len(self._used)), np.nan)
        points[:, j] = cells
        columns = self.basis(points) * (self.basis.sources == j)
        warps = []
        for head in self.heads:
            embedded = columns @ head.matrix
            steps = np.linalg.norm(
                np.diff(embedded, axis=0, prepend=embedded[:1]), axis=1
            )
            warps.append(
                np.linalg.norm(embedded, axis=1) if "levels" in part else steps.cumsum()
            )
        return cells, columns @ self.coefficients, np.array(warps)

    def held_out(self, size: int) -> tuple[Queries, Keys, Exclusion]:
        """Return some keys as queries, as keys, and their exclusion among those."""
        training = self.training
        keys, source, exclusion = training.validation_keys
        chosen = sample(len(keys), size)
        own = np.arange(len(training.keys))[source][chosen]
        left_out = exclusion.take(chosen)
        if keys is not training.keys:  # some keys were split between groups
            left_out = replace(
                training.row_exclusion(), groups=left_out.units, own_keys=own
            )  # type: ignore[type-var]
        return (
            Queries(keys.points[chosen], left_out),
            keys.take(chosen),
            exclusion.among(chosen),
        )

    def uncertainty(self, workers: Workers) -> Intervals:
        if self.calibration is None:
            with serial_blas():
                self.calibration = calibrate_heads(self, workers)
        return self._intervals

    @cached_property
    def _intervals(self) -> Intervals:
        return WithGaps(self, HeadsIntervals(self, **(self.calibration or {})))
