"""The fitted heads: a trend, plus attention on its residuals.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._model.noise import Noise
from .._model.rows_model import RowsModel
from .._model.training import Training
from .._selection.validation_set import SUBSET
from .._utils.arrays import Array, sample
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Queries
from .attention import Attention, summed_columns, with_norms
from .basis import Basis
from .blend import Blend, ClassBlend, MeanBlend, least_estimate
from .clusters import RoutedAttention, by_cluster
from .intervals import NOISE_WINDOW, calibrate_heads
from .losses import LOSSES
from .regression import on_columns
from .smooth_trend import SmoothTrend
from .stand_ins import StandIns

_ALL = -1
"""In place of a fold: all the heads, with the mean of their refits."""


class KeyValues(NamedTuple):
    """What the keys hold under one fold's trends, or under all the heads'."""

    level: Array
    """At which the additive trend's residuals average 0."""
    overall: Array
    """The values' mean."""
    columns: Array
    attention: dict[int, Attention]
    """Each head's, by its number."""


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
        self._smooth = [h["smooth"] and SmoothTrend(**h["smooth"]) for h in self.heads]
        self._by_fold: dict[tuple[int, bool], KeyValues] = {}

    @property
    def blend(self) -> Blend:
        kind = ClassBlend if self.training.settings.classes else MeanBlend
        return kind(**self.fit["blend"])

    def _from_units(self, y: Array) -> Array:
        return y * self.fit["unit"] + self.fit["centre"]

    def _heads_of(self, fold: int) -> range:
        head = fold // self._n_refits
        return range(len(self.heads)) if fold == _ALL else range(head, head + 1)

    def _evaluated(
        self, points: Array, numbers: range, dtype: type = float
    ) -> list[tuple[Array, Array]]:
        """Return some heads' embeddings ``with_norms``, and their trends' scores.

        Those have shape (rows, 2, refits, values).
        """
        n, shape = len(points), self.heads[0]["additive"].shape[1:]
        # Routing reads runs of rows. For a full sum, columns make the faster product.
        order: Any = "F" if dtype is float else "C"
        found = [
            (
                np.empty((n, self.heads[k]["matrix"].shape[1] + 2), dtype, order),
                np.empty((n, 2, *shape)),
            )
            for k in numbers
        ]
        for rows in self.basis.blocks(n):
            columns = self._stand_ins.columns(points[rows])
            for k, (table, scores) in zip(numbers, found):
                table[rows] = with_norms(columns @ self.heads[k]["matrix"])
                scores[rows] = on_columns(columns, self.heads[k]["additive"])[:, None]
                if self._smooth[k]:
                    scores[rows, 1] = self._smooth[k].scores(columns, points[rows])
        return found

    def _trends(self, evaluated: list[tuple[Array, Array]], fold: int) -> Array:
        """Return the (rows, 2, values) trends, the additive one without its level."""
        shares = np.eye(self._n_refits)[fold % self._n_refits]
        if fold == _ALL:
            shares[:] = 1 / self._n_refits
        scores = np.array([np.einsum("r,itrv->itv", shares, s) for _, s in evaluated])
        scores[:, :, 1] = self.loss.mean(scores[:, :, 1])
        return scores.mean(axis=0)

    @cached_property
    def at_keys(self) -> list[tuple[Array, Array]]:
        """Each head's table of the keys, by cluster if it has any, and its scores."""
        routes, keys = self.fit.get("routes"), self.training.keys
        # Routing approximates by far more than float32 rounds, and memory is halved.
        dtype = float if routes is None else np.float32
        with serial_blas():
            found = self._evaluated(keys.points, self._heads_of(_ALL), dtype)
        for (table, _), route in zip(found, routes or ()):
            by_cluster(table, route["labels"])
        return found

    def key_values(self, fold: int = _ALL, sizes: bool = False) -> KeyValues:
        """With ``sizes``, keys also hold |residuals|."""
        if (fold, sizes) in self._by_fold:
            return self._by_fold[fold, sizes]
        numbers = self._heads_of(fold)
        trends = self._trends([self.at_keys[k] for k in numbers], fold)
        y = (self.training.keys.values - self.fit["centre"]) / self.fit["unit"]
        residuals = y - trends[:, 0]
        first = residuals[0]  # taken off, so that a constant y stays exact
        level = first + np.average(residuals - first, axis=0, weights=self._weights)
        trends[:, 0] += level
        values = self.blend.values(y, trends)
        if sizes:
            values = np.hstack([values, np.abs(self.blend.trend(values))[:, None]])
        overall = np.average(values, axis=0, weights=self._weights)
        columns = summed_columns(self._weights, values.reshape(len(y), -1))
        found = KeyValues(level, overall, columns, {})
        if fold == _ALL or len(y) < 50_000:  # or the folds would take much memory
            self._by_fold[fold, sizes] = found
        return found

    def attention(self, k: int, columns: Array, route: Any) -> Attention:
        """Return head k's, over all the keys or by a route through their clusters."""
        parts = self.at_keys[k][0], columns, self.heads[k]["log_sink"]
        kind = RoutedAttention if route else Attention
        return kind(*parts, self.fit["smoothing"], **route or {})

    def _attention(self, k: int, held: KeyValues) -> Attention:
        if k not in held.attention:
            routes = self.fit.get("routes")
            held.attention[k] = self.attention(k, held.columns, routes and routes[k])
        return held.attention[k]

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
            held = self.key_values(fold, sizes)
            evaluated = self._evaluated(some.points, numbers)
            trends[rows] = self._trends(evaluated, fold)
            trends[rows, 0] += held.level
            overall[rows] = held.overall
            for k, (table, _) in zip(numbers, evaluated):
                attention = self._attention(k, held)
                means = attention.means(table[:, :-2], some.exclusion, workers)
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
        trends[:, 0] += self.key_values().level
        return self._from_units(self.blend.trend(trends))

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        columns = self._stand_ins.columns(queries.points)
        held, local = self.key_values(), self.blend.local
        total = sum(
            self._attention(k, held).weights(columns @ head["matrix"])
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
