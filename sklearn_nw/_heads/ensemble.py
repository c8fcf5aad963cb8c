"""The heads together: their trends and their attention, at keys and at queries.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._selection.losses import LOSSES
from .._training.rows import Training
from .._utils.arrays import CACHE_CELLS, MEMORY_CELLS, Array, block_size, cut, put
from .._utils.progress import stage
from .._utils.threads import Workload, map_tasks, serial_blas
from .._weights.keys import Queries
from .attention import HeadAttention, summed_columns
from .basis import Basis
from .fit import Head, HeadsFit
from .gap_regression import GapRegression
from .kernel import with_norms
from .routing import Clusters, RoutedAttention

ALL = -1
"""In place of a fold: all the heads, with the mean of their refits."""


class BlendInputs(NamedTuple):
    """The arguments of a blend, each of shape (queries, parts, value columns)."""

    trends: Array
    near: Array
    overall: Array
    """The means of the keys' values, under the attention and over all the keys."""


class _Predictor(NamedTuple):
    """The heads that answer one fold's rows, or all of them for new queries."""

    heads: list[Head]
    """Each has a single refit."""
    attentions: list[HeadAttention]
    intercept: Array
    """The additive trend's intercept, with which its residuals average 0."""
    overall: Array


class Ensemble:
    """Evaluates a ``HeadsFit`` on its training rows."""

    def __init__(self, training: Training, fit: HeadsFit) -> None:
        self.training, self.fit, self.basis = training, fit, Basis(fit.parts)
        keys, self.loss = training.keys, LOSSES[fit.loss]
        self.columns = GapRegression(self.basis, keys.points, fit.gap_rule).columns
        self._weights = keys.weights * fit.total_weight / keys.weights.sum()
        self._key_scores: Array | None = None
        self._predictors: dict[int, _Predictor] = {}

    def in_units_of_y(self, estimates: Array) -> Array:
        """Undo the standardisation, and keep the sign of a y that is never negative."""
        fit = self.fit
        return np.maximum(estimates * fit.unit + fit.centre, self.training.least)

    def tables(self, heads: Sequence[Head], keys: Array | slice) -> list[Array]:
        """Return each head's table ``with_norms`` of the chosen keys."""
        points, dtype = self.training.keys.points[keys], self.fit.precision
        tables = [np.empty((len(points), h.matrix.shape[1] + 2), dtype) for h in heads]
        with serial_blas():
            for rows in self.basis.blocks(len(points)):
                columns = self.columns(points[rows])
                for head, table in zip(heads, tables):
                    table[rows] = with_norms(columns @ head.matrix)
        return tables

    @cached_property
    def _attention_makers(self) -> list[Callable[..., HeadAttention]]:
        """Each head's attention class, bound to the embedded keys that folds share."""
        heads = self.fit.heads

        def embedded(head: Head, keys: Array) -> Array:
            return self.tables([head], keys)[0]

        if not heads[0].route:
            return [partial(HeadAttention, t) for t in self.tables(heads, slice(None))]
        clusters = (Clusters(h.route, partial(embedded, h)) for h in heads if h.route)
        return [partial(RoutedAttention, of_head) for of_head in clusters]

    def workload(self, n_queries: int) -> Workload:
        """Return the size of all the heads' sums over their keys and centres."""
        heads, n_keys = self.fit.heads, len(self.training.keys)
        per_query = len(heads) * (1 + len(heads[0].smooth.centres) / n_keys)
        return Workload(n_queries * per_query, n_keys)

    def _refits_of(self, fold: int) -> tuple[slice, Array]:
        """Return a fold's heads, and the share of each refit in their trends."""
        n_refits = self.fit.heads[0].additive.shape[1]
        if fold == ALL:
            return slice(None), np.full(n_refits, 1 / n_refits)
        head, refit = divmod(fold, n_refits)
        return slice(head, head + 1), np.eye(n_refits)[refit]

    def _trends(self, scores: Array) -> Array:
        """Turn (heads, rows, 2, values) scores into the two trends' means."""
        scores[:, :, 1] = self.loss.mean(scores[:, :, 1])
        return scores.sum(axis=0) / len(scores)

    def key_trends(self, fold: int = ALL) -> Array:
        """Return the (keys, 2, values) trends, without the additive one's intercept."""
        if fold == ALL and self.fit.key_trends is not None:
            return self.fit.key_trends.copy()
        if self._key_scores is None:
            points, heads = self.training.keys.points, self.fit.heads
            scores = np.empty(
                (len(heads), len(points), 2, *heads[0].additive.shape[1:])
            )
            workload = self.workload(len(points))

            def fill(rows: slice) -> None:
                columns = self.columns(points[rows])
                for head, of_head in zip(heads, scores):
                    of_head[rows] = head.scores(columns, points[rows])

            with workload.compiling():
                map_tasks(fill, self.basis.blocks(len(points)), workload.repays_threads)
            self._key_scores = scores
        chosen, shares = self._refits_of(fold)
        return self._trends(
            np.einsum("r,hitrv->hitv", shares, self._key_scores[chosen])
        )

    def _predictor(self, fold: int = ALL) -> _Predictor:
        if fold in self._predictors:
            return self._predictors[fold]
        with stage(0):
            trends, blend = self.key_trends(fold), self.fit.blend
        y = (self.training.keys.values - self.fit.centre) / self.fit.unit
        residuals = y - trends[:, 0]
        first = residuals[0]  # taken off, so that a constant y stays exact
        intercept = first + np.average(residuals - first, axis=0, weights=self._weights)
        trends[:, 0] += intercept
        values = blend.values(y, trends)
        columns = summed_columns(self._weights, values.reshape(len(y), -1))
        chosen, shares = self._refits_of(fold)
        heads, makers = self.fit.heads[chosen], self._attention_makers[chosen]
        predictor = _Predictor(
            [head.mixed(shares) for head in heads],
            [make(columns, h.log_sink, h.smoothing) for h, make in zip(heads, makers)],
            intercept,
            np.average(values, axis=0, weights=self._weights),
        )
        if fold == ALL or len(y) < 50_000:  # or the folds would take much memory
            self._predictors[fold] = predictor
        return predictor

    def _block_parts(
        self, predictor: _Predictor, queries: Queries
    ) -> tuple[Array, ...]:
        """Return the ``BlendInputs`` and the distances, for a block of queries."""
        points, heads = queries.points, predictor.heads
        columns = self.columns(points)
        scores = np.array([head.scores(columns, points) for head in heads])
        trends = self._trends(scores[:, :, :, 0])
        trends[:, 0] += predictor.intercept
        attended = [
            attention.means(columns @ head.matrix, queries.exclusion)
            for head, attention in zip(heads, predictor.attentions)
        ]
        near, nearest = (sum(by_head) / len(heads) for by_head in zip(*attended))
        overall = predictor.overall[None].repeat(len(points), axis=0)
        return trends, np.reshape(near, overall.shape), overall, np.asarray(nearest)

    def parts(
        self, queries: Queries, folds: Array | None = None
    ) -> tuple[BlendInputs, Array]:
        """Return the blend's inputs, and the heads' mean distance to the nearest key.

        A row that is left out is answered by its own fold, unless ``folds`` are given.
        """
        left_out, workload = queries.exclusion, self.workload(len(queries))
        if folds is None:
            keys = left_out.own_keys if left_out else np.full(len(queries), -1)
            folds = np.where(keys < 0, ALL, self.fit.folds[keys])
        n_values = self.training.keys.values.shape[1]
        n_parts = 2, *[self.fit.blend.n_parts] * 2
        inputs = BlendInputs(*(np.empty((len(queries), n, n_values)) for n in n_parts))
        nearest = np.empty(len(queries))
        # Neither the columns nor the pairs that are left out may take much memory.
        most = block_size(len(self.basis.sources), 2 * MEMORY_CELLS)
        if left_out:
            most = min(most, max(CACHE_CELLS // max(left_out.most_keys, 1), 16))

        def fill(predictor: _Predictor, rows: Array) -> None:
            block = self._block_parts(predictor, queries.take(rows))
            put([*inputs, nearest], rows, block)

        for fold in sorted(set(folds.tolist())):
            rows = np.flatnonzero(folds == fold)
            with workload.compiling():
                predictor = self._predictor(fold)
                tasks = cut(rows, min(predictor.attentions[0].block_size, most))
                map_tasks(partial(fill, predictor), tasks, workload.repays_threads)
        return inputs, nearest

    def weights(self, points: Array, local: Array) -> Array:
        """Return the (queries, keys) attention, even but for the share ``local``."""
        columns, predictor = self.columns(points), self._predictor()
        pairs = zip(predictor.heads, predictor.attentions)
        total = sum(
            attention.weights(columns @ head.matrix) for head, attention in pairs
        )
        even = self._weights / self._weights.sum()
        return local * total / len(predictor.heads) + (1 - local) * even
