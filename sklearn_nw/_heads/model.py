"""The fitted heads: a trend, plus attention on its residuals.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._model.noise import Noise
from .._model.rows_model import RowsModel
from .._model.training import Training
from .._selection.validation_set import SUBSET
from .._utils.arrays import Array, even_slices, sample
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Queries
from .attention import Attention
from .basis import Basis
from .blend import Blend, ClassBlend, MeanBlend, least_estimate
from .intervals import NOISE_WINDOW, calibrate_heads
from .losses import LOSSES
from .smooth_trend import SmoothTrend
from .stand_ins import StandIns

_ALL = -1
"""In place of a fold: all the heads, with the mean of their refits."""


class HeadsModel(RowsModel):
    skewed = True

    def __init__(
        self,
        training: Training,
        ignored: Array,
        fit: dict[str, Any],
        calibration: dict[str, Any] | None = None,
    ) -> None:
        """Take what was learned for the features that are not ignored."""
        super().__init__(training, ignored, calibration)
        self.fit, self.heads, keys = fit, fit["heads"], self.training.keys
        self.basis, self.loss = Basis(fit["parts"]), LOSSES[fit["loss"]]
        self._stand_ins = StandIns(self.basis, keys.points, fit.get("stand_ins"))
        self._n_refits = self.heads[0]["additive"].shape[1]
        # The sinks were learned beside this much weight.
        self._weights = keys.weights * fit["total_weight"] / keys.weights.sum()
        self.least = least_estimate(keys.values)
        self._by_fold: dict[int, tuple[Array, Array]] = {}

    @property
    def blend(self) -> Blend:
        kind = ClassBlend if self.training.settings.classes else MeanBlend
        return kind(**self.fit["blend"])

    def _from_units(self, y: Array) -> Array:
        return y * self.fit["unit"] + self.fit["centre"]

    def _heads_of(self, fold: int) -> range:
        head = fold // self._n_refits
        return range(len(self.heads)) if fold == _ALL else range(head, head + 1)

    def _evaluated(self, points: Array, numbers: range) -> list[tuple[Array, Array]]:
        """Return some heads' embeddings and their (rows, 2, refits, values) scores."""

        def evaluate(head: dict[str, Any], columns: Array, rows: slice) -> Any:
            additive = smooth = np.tensordot(columns, head["additive"], 1)
            if head["smooth"]:
                smooth = SmoothTrend(**head["smooth"]).scores(columns, points[rows])
            return columns @ head["matrix"], np.stack([additive, smooth], axis=1)

        blocks = []
        for rows in even_slices(len(points), 256):
            columns = self._stand_ins.columns(points[rows])
            blocks.append([evaluate(self.heads[k], columns, rows) for k in numbers])
        return [tuple(map(np.concatenate, zip(*parts))) for parts in zip(*blocks)]  # type: ignore[misc]

    def _trends(self, evaluated: list[tuple[Array, Array]], fold: int) -> Array:
        """Return the (rows, 2, values) trends, the additive one without its level."""
        refits = slice(None) if fold == _ALL else [fold % self._n_refits]
        scores = np.array([each[:, :, refits].mean(axis=2) for _, each in evaluated])
        scores[:, :, 1] = self.loss.mean(scores[:, :, 1])
        return scores.mean(axis=0)

    @cached_property
    def _at_keys(self) -> list[tuple[Array, Array]]:
        with serial_blas():
            return self._evaluated(self.training.keys.points, self._heads_of(_ALL))

    def _key_values(self, fold: int) -> tuple[Array, Array]:
        """Return the level at which residuals average 0, and what the keys hold."""
        if fold in self._by_fold:
            return self._by_fold[fold]
        trends = self._trends([self._at_keys[k] for k in self._heads_of(fold)], fold)
        y = (self.training.keys.values - self.fit["centre"]) / self.fit["unit"]
        residuals = y - trends[:, 0]
        first = residuals[0]  # taken off, so that a constant y stays exact
        level = first + np.average(residuals - first, axis=0, weights=self._weights)
        trends[:, 0] += level
        found = level, self.blend.values(y, trends)
        if fold == _ALL or len(y) < 50_000:  # or the folds would take much memory
            self._by_fold[fold] = found
        return found

    def _attention(self, number: int, values: Array) -> Attention:
        return Attention(
            self._at_keys[number][0],
            self._weights,
            values.reshape(len(values), -1),
            self.heads[number]["log_sink"],
            self.fit["smoothing"],
        )

    def _folds_of(self, queries: Queries) -> Array:
        if not queries.exclusion:
            return np.full(len(queries), _ALL)
        return np.append(self.fit["folds"], _ALL)[queries.exclusion.own_keys]

    def parts(
        self, queries: Queries, folds: Array, workers: Workers, sizes: bool = False
    ) -> tuple[Array, Array, Array]:
        """Return what the blend takes. With ``sizes``, keys also hold |residuals|."""
        n_values = self.training.keys.values.shape[1]
        trends = np.zeros((len(queries), 2, n_values))
        near, overall = np.zeros((2, len(queries), 2 + sizes, n_values))
        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero(folds == fold)
            some, numbers = queries.take(rows), self._heads_of(fold)
            level, values = self._key_values(fold)
            if sizes:
                values = np.hstack([values, np.abs(self.blend.trend(values))[:, None]])
            evaluated = self._evaluated(some.points, numbers)
            trends[rows] = self._trends(evaluated, fold)
            trends[rows, 0] += level
            overall[rows] = np.average(values, axis=0, weights=self._weights)
            for number, (embedded, _) in zip(numbers, evaluated):
                attention = self._attention(number, values)
                means = attention.means(embedded, some.exclusion, workers)
                near[rows] += means.reshape(len(rows), -1, n_values) / len(numbers)
        if queries.exclusion and "corrections" in self.fit:  # format 2 has no folds
            own = queries.exclusion.own_keys
            trends[:, 0] += self.fit["corrections"][own] * (own >= 0)[:, None]
        return trends, near, overall

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        return self._blended(*self.parts(queries, self._folds_of(queries), workers))

    def _blended(self, *parts: Array) -> Array:
        return np.maximum(self._from_units(self.blend.estimate(*parts)), self.least)

    def trend(self, queries: Queries) -> Array:
        trends = self._trends(
            self._evaluated(queries.points, self._heads_of(_ALL)), _ALL
        )
        trends[:, 0] += self._key_values(_ALL)[0]
        return self._from_units(self.blend.trend(trends))

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        columns = self._stand_ins.columns(queries.points)
        no_values, local = np.zeros((len(self._weights), 1)), self.blend.local
        total = sum(
            self._attention(k, no_values).weights(columns @ head["matrix"])
            for k, head in enumerate(self.heads)
        )
        even = self._weights / self._weights.sum()
        return local * total / len(self.heads) + (1 - local) * even

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        raise NotImplementedError(
            "Learned heads have no bandwidth. HeadsDisplay draws what they learned."
        )

    def _estimates_and_sizes(self, queries: Queries, workers: Workers) -> Array:
        """Return each estimate, beside the size of the residuals that it attends to."""
        trends, near, overall = self.parts(
            queries, self._folds_of(queries), workers, sizes=True
        )
        estimates = self._blended(trends, near[:, :2], overall[:, :2])
        return np.hstack([estimates, near[:, 2] * self.fit["unit"]])

    def _calibrate(self, workers: Workers) -> dict[str, Any]:
        _, source, exclusion = self.training.validation_keys
        # Format 2 has no folds, and calibrates on every key.
        in_a_fold = self.fit["folds"][source] != _ALL
        chosen = np.flatnonzero(in_a_fold | ("corrections" in self.fit))
        chosen = chosen[sample(len(chosen), SUBSET)]
        if exclusion.draws[chosen].sum() < 2:
            raise ValueError(
                "The noise cannot be estimated from one held-out row. Give more rows."
            )
        features = self._estimates_and_sizes(self.training.left_out(chosen), workers)
        residuals = self.residuals(chosen, features[:, :1])
        n_tuned = self.fit.get("n_tuned", 0)
        return calibrate_heads(residuals, features, self.basis, n_tuned, workers)

    def noise(self, calibration: dict[str, Any]) -> Noise:
        return Noise(NOISE_WINDOW, "auto", **calibration["noise"])

    def place_in_noise(
        self, queries: Queries, workers: Workers
    ) -> tuple[Array, Array, Queries]:
        assert self.calibration is not None
        trend = self.basis.times(queries.points, self.calibration["size_trend"])
        features = np.hstack([self._estimates_and_sizes(queries, workers), trend])
        return features[:, :1], np.ones_like(trend), Queries(features)
