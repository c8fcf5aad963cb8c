"""The heads together: their trends and their attention, at keys and at queries.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._selection.losses import LOSSES
from .._training.rows import Training
from .._utils.arrays import Array, even_slices
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Queries
from .attention import Attention, summed_columns, with_norms
from .blend import MeanBlend
from .clusters import Clusters
from .fit import Head, HeadsFit
from .regression import on_columns
from .stand_ins import StandIns

Parts = tuple[Array, Array, Array]
"""The trends, and the means of the keys' values under the attention and over all."""

ALL = -1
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


def _tables(
    stand_ins: StandIns, heads: Sequence[Head], dtype: str, points: Array
) -> list[Array]:
    tables = [np.empty((len(points), h.matrix.shape[1] + 2), dtype) for h in heads]
    with serial_blas():
        for rows in stand_ins.basis.blocks(len(points)):
            columns = stand_ins.columns(points[rows])
            for head, table in zip(heads, tables):
                table[rows] = with_norms(columns @ head.matrix)
    return tables


class Ensemble:
    def __init__(self, training: Training, fit: HeadsFit, stand_ins: StandIns) -> None:
        self.training, self.fit, self.stand_ins = training, fit, stand_ins
        self._basis, weights = stand_ins.basis, training.keys.weights
        self._n_refits = fit.heads[0].additive.shape[1]
        self._weights = weights * fit.total_weight / weights.sum()
        self._key_scores: Array | None = None
        self._held: dict[tuple[int, bool], KeyValues] = {}

    def take_over(self, other: Ensemble) -> None:
        """Share what another one, with the same heads, has found at the keys."""
        self.embedded, self._key_scores = other.embedded, other._key_scores

    def route(self, heads: tuple[Head, ...]) -> None:
        """Move the tables into clusters one at a time, so that none is held twice."""
        for k, head in enumerate(heads):
            clusters = self._clusters_of(head)
            clusters.fill(self.embedded[k])
            self.embedded[k] = clusters

    def _heads_of(self, fold: int) -> range:
        head = fold // self._n_refits
        return range(len(self.fit.heads)) if fold == ALL else range(head, head + 1)

    def _shares(self, fold: int) -> Array:
        """Return each refit's share in a fold's trends, as a row."""
        if fold == ALL:
            return np.full((1, self._n_refits), 1 / self._n_refits)
        return np.eye(self._n_refits)[[fold % self._n_refits]]

    def _scores(
        self,
        columns: Array,
        points: Array,
        numbers: range,
        shares: Array,
        workers: Workers,
    ) -> Array:
        """Return some heads' trends as (heads, rows, 2, mixtures of refits, values)."""
        heads, n_values = self.fit.heads, self.training.keys.values.shape[1]
        scores = np.empty((len(numbers), len(points), 2, len(shares), n_values))
        for k, own in zip(numbers, scores):
            own[:, 0] = on_columns(columns, shares @ heads[k].additive)
            own[:, 1] = heads[k].smooth.scores(columns, points, workers, shares)
        return scores

    def _all_scores(self, points: Array, shares: Array, workers: Workers) -> Array:
        numbers, n_values = self._heads_of(ALL), self.training.keys.values.shape[1]
        scores = np.empty((len(numbers), len(points), 2, len(shares), n_values))
        workers = self.for_job(len(points), workers).quiet()

        def fill(rows: slice) -> None:
            basis = self.stand_ins.columns(points[rows]), points[rows]
            scores[:, rows] = self._scores(*basis, numbers, shares, workers)

        workers.map(fill, self._basis.blocks(len(points)))
        return scores

    def for_job(self, n_queries: int, workers: Workers) -> Workers:
        heads, n_keys = self.fit.heads, len(self.training.keys)
        pairs = n_queries * len(heads) * (n_keys + len(heads[0].smooth.centres))
        return workers.for_pairs(pairs).threaded_for(pairs)

    def _trends(self, scores: Array) -> Array:
        """Return the (rows, 2, values) trends, the additive one without its level."""
        additive, smooth = (
            scores[:, :, 0, 0],
            LOSSES[self.fit.loss].mean(scores[:, :, 1, 0]),
        )
        return np.stack([additive.mean(axis=0), smooth.mean(axis=0)], axis=1)

    @cached_property
    def embedded(self) -> list[Any]:
        """Each head's table ``with_norms``, or under a route its clusters."""
        heads, precision = self.fit.heads, self.fit.precision
        if heads[0].route:
            return list(map(self._clusters_of, heads))
        return _tables(self.stand_ins, heads, precision, self.training.keys.points)

    def _clusters_of(self, head: Head) -> Clusters:
        assert head.route
        tables = partial(_tables, self.stand_ins, [head], self.fit.precision)
        points = self.training.keys.points
        return Clusters(head.route.labels, lambda keys: tables(points[keys])[0])

    def key_trends(self, workers: Workers, fold: int = ALL) -> Array:
        if fold == ALL and self.fit.key_trends is not None:
            return self.fit.key_trends.copy()
        if self._key_scores is None:
            points, every = self.training.keys.points, np.eye(self._n_refits)
            self._key_scores = self._all_scores(points, every, workers)
        numbers = self._heads_of(fold)
        scores = self._key_scores[numbers.start : numbers.stop]
        return self._trends(np.einsum("mr,hitrv->hitmv", self._shares(fold), scores))

    def key_values(
        self, workers: Workers, fold: int = ALL, sizes: bool = False
    ) -> KeyValues:
        """With ``sizes``, keys also hold |residuals|."""
        if (fold, sizes) in self._held:
            return self._held[fold, sizes]
        trends, blend = self.key_trends(workers, fold), self.fit.blend
        y = (self.training.keys.values - self.fit.centre) / self.fit.unit
        residuals = y - trends[:, 0]
        first = residuals[0]  # taken off, so that a constant y stays exact
        level = first + np.average(residuals - first, axis=0, weights=self._weights)
        trends[:, 0] += level
        values = blend.values(y, trends)
        if sizes and isinstance(blend, MeanBlend):
            residuals = blend.residuals(values, np.average(y, 0, self._weights))
            values = np.hstack([values, np.abs(residuals)[:, None]])
        overall = np.average(values, axis=0, weights=self._weights)
        columns = summed_columns(self._weights, values.reshape(len(y), -1))
        found = KeyValues(level, overall, columns, {})
        if fold == ALL or len(y) < 50_000:  # or the folds would take much memory
            self._held[fold, sizes] = found
        return found

    def _attention(self, k: int, held: KeyValues) -> Attention:
        if k not in held.attention:
            held.attention[k] = self.fit.heads[k].attention(
                self.embedded[k], held.columns
            )
        return held.attention[k]

    def parts(
        self,
        queries: Queries,
        workers: Workers,
        folds: Array | None = None,
        sizes: bool = False,
    ) -> tuple[Parts, Array]:
        """Return what the blend takes, and the heads' mean distance to the nearest key.

        A row that is left out gets its own fold, unless ``folds`` are given. With
        ``sizes``, keys also hold |residuals|.
        """
        left_out = queries.exclusion
        own = left_out.own_keys if left_out else np.full(len(queries), -1)
        if folds is None:
            folds = np.where(own < 0, ALL, self.fit.folds[own])
        n_values = self.training.keys.values.shape[1]
        trends, nearest = np.zeros((len(queries), 2, n_values)), np.zeros(len(queries))
        near, overall = np.zeros(
            (2, len(queries), self.fit.blend.n_parts + sizes, n_values)
        )
        workers = self.for_job(len(queries), workers)
        alone = workers.quiet().single()

        def fill(fold: int, held: KeyValues, rows: Array) -> None:
            some, numbers = queries.take(rows), self._heads_of(fold)
            columns = self.stand_ins.columns(some.points)
            scores = self._scores(
                columns, some.points, numbers, self._shares(fold), alone
            )
            trends[rows] = self._trends(scores)
            trends[rows, 0] += held.level
            overall[rows] = held.overall
            for k in numbers:
                means, distances = held.attention[k].means_and_nearest(
                    columns @ self.fit.heads[k].matrix, some.exclusion, alone
                )
                nearest[rows] += distances / len(numbers)
                near[rows] += means.reshape(len(rows), -1, n_values) / len(numbers)

        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero(folds == fold)
            held = self.key_values(workers, fold, sizes)
            attentions = [self._attention(k, held) for k in self._heads_of(fold)]
            size = max(each.block_size(None) for each in attentions)
            size = min(size, max(2**22 // len(self._basis.sources), 64))
            count = -(-len(rows) // size)
            # An even count lets two threads end together. Routed queries share their
            # clusters, so they gain more from large blocks.
            count += count % 2 * (len(rows) > 256 and not self.fit.heads[0].route)
            blocks = np.array_split(rows, count)
            workers.map(partial(fill, fold, held), blocks)
        if self.fit.corrections is not None:
            trends[:, 0] += self.fit.corrections[own] * (own >= 0)[:, None]
        return (trends, near, overall), nearest

    def trend(self, points: Array, workers: Workers) -> Array:
        """Return the blend of both trends."""
        trends = self._trends(self._all_scores(points, self._shares(ALL), workers))
        held = self.key_values(workers)
        trends[:, 0] += held.level
        return self.fit.blend.trend(trends, held.overall)

    def nearest(self, queries: Queries, workers: Workers) -> Array:
        """Return all the heads' mean distance to the nearest key that a query sees."""
        held, nearest = self.key_values(workers), np.zeros(len(queries))
        workers = self.for_job(len(queries), workers)
        for rows in even_slices(len(queries), 4096):
            some = queries.take(rows)
            columns = self.stand_ins.columns(self.training.held_back(some.points))
            for k, head in enumerate(self.fit.heads):
                nearest[rows] += self._attention(k, held).nearest(
                    columns @ head.matrix, some.exclusion, workers
                )
        return nearest / len(self.fit.heads)

    def weights(self, points: Array, local: Array, workers: Workers) -> Array:
        """Return those on the keys. All but the ``local`` share is spread evenly."""
        columns, heads = self.stand_ins.columns(points), self.fit.heads
        held = self.key_values(workers)
        total = sum(
            self._attention(k, held).weights(columns @ head.matrix)
            for k, head in enumerate(heads)
        )
        even = self._weights / self._weights.sum()
        return local * total / len(heads) + (1 - local) * even
