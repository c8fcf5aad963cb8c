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
from .._utils.arrays import Array, cut, put
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Queries
from .attention import Attention, summed_columns
from .basis import Basis
from .clusters import Clusters, RoutedAttention
from .fit import Head, HeadsFit
from .kernel import with_norms
from .stand_ins import StandIns

ALL = -1
"""In place of a fold: all the heads, with the mean of their refits."""


class Parts(NamedTuple):
    """What a blend takes. Each has the shape (queries, parts, value columns)."""

    trends: Array
    near: Array
    overall: Array
    """The means of the keys' values, under the attention and over all the keys."""


class _Predictor(NamedTuple):
    """What answers one fold's rows, or new queries."""

    heads: list[Head]
    """Each with one refit."""
    attentions: list[Attention]
    level: Array
    """What the additive trend needs, for its residuals to average 0."""
    overall: Array


class Ensemble:
    def __init__(self, training: Training, fit: HeadsFit) -> None:
        self.training, self.fit, self.basis = training, fit, Basis(fit.parts)
        keys, self.loss = training.keys, LOSSES[fit.loss]
        self.columns = StandIns(self.basis, keys.points, fit.stand_ins).columns
        self._weights = keys.weights * fit.total_weight / keys.weights.sum()
        self._key_scores: Array | None = None
        self._predictors: dict[int, _Predictor] = {}

    def in_units_of_y(self, estimates: Array) -> Array:
        fit = self.fit
        return np.maximum(estimates * fit.unit + fit.centre, self.training.least)

    def tables(self, heads: Sequence[Head], keys: Array | slice) -> list[Array]:
        """Return some keys ``with_norms``, in each head's embedding."""
        points, dtype = self.training.keys.points[keys], self.fit.precision
        tables = [np.empty((len(points), h.matrix.shape[1] + 2), dtype) for h in heads]
        with serial_blas():
            for rows in self.basis.blocks(len(points)):
                columns = self.columns(points[rows])
                for head, table in zip(heads, tables):
                    table[rows] = with_norms(columns @ head.matrix)
        return tables

    @cached_property
    def _attention_makers(self) -> list[Callable[..., Attention]]:
        """Each head's ``Attention``, given the embedded keys that all folds share."""
        heads = self.fit.heads

        def embedded(head: Head, keys: Array) -> Array:
            return self.tables([head], keys)[0]

        if not heads[0].route:
            return [partial(Attention, t) for t in self.tables(heads, slice(None))]
        clusters = (Clusters(h.route, partial(embedded, h)) for h in heads if h.route)
        return [partial(RoutedAttention, each) for each in clusters]

    def for_job(self, n_queries: int, workers: Workers) -> Workers:
        heads = self.fit.heads
        n_keys = len(self.training.keys)
        n_sums = n_queries * len(heads) * (1 + len(heads[0].smooth.centres) / n_keys)
        return workers.for_sums(n_sums, n_keys, 1)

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

    def key_trends(self, workers: Workers, fold: int = ALL) -> Array:
        """Return the (keys, 2, values) trends, the additive one without its level."""
        if fold == ALL and self.fit.key_trends is not None:
            return self.fit.key_trends.copy()
        if self._key_scores is None:
            points, heads = self.training.keys.points, self.fit.heads
            scores = np.empty(
                (len(heads), len(points), 2, *heads[0].additive.shape[1:])
            )
            workers = self.for_job(len(points), workers)

            def fill(rows: slice) -> None:
                columns = self.columns(points[rows])
                for head, own in zip(heads, scores):
                    own[rows] = head.scores(columns, points[rows], workers)

            workers.map(fill, self.basis.blocks(len(points)))
            self._key_scores = scores
        own_heads, shares = self._refits_of(fold)
        return self._trends(
            np.einsum("r,hitrv->hitv", shares, self._key_scores[own_heads])
        )

    def _predictor(self, workers: Workers, fold: int = ALL) -> _Predictor:
        if fold in self._predictors:
            return self._predictors[fold]
        trends, blend = self.key_trends(workers.quiet(), fold), self.fit.blend
        y = (self.training.keys.values - self.fit.centre) / self.fit.unit
        residuals = y - trends[:, 0]
        first = residuals[0]  # taken off, so that a constant y stays exact
        level = first + np.average(residuals - first, axis=0, weights=self._weights)
        trends[:, 0] += level
        values = blend.values(y, trends)
        columns = summed_columns(self._weights, values.reshape(len(y), -1))
        own_heads, shares = self._refits_of(fold)
        heads, makers = self.fit.heads[own_heads], self._attention_makers[own_heads]
        predictor = _Predictor(
            [head.mixed(shares) for head in heads],
            [make(columns, h.log_sink, h.smoothing) for h, make in zip(heads, makers)],
            level,
            np.average(values, axis=0, weights=self._weights),
        )
        if fold == ALL or len(y) < 50_000:  # or the folds would take much memory
            self._predictors[fold] = predictor
        return predictor

    def _block_parts(
        self, predictor: _Predictor, queries: Queries, workers: Workers
    ) -> tuple[Array, ...]:
        points, heads = queries.points, predictor.heads
        columns = self.columns(points)
        scores = np.array([head.scores(columns, points, workers) for head in heads])
        trends = self._trends(scores[:, :, :, 0])
        trends[:, 0] += predictor.level
        attended = [
            attention.means(columns @ head.matrix, queries.exclusion, workers)
            for head, attention in zip(heads, predictor.attentions)
        ]
        near, nearest = (sum(each) / len(heads) for each in zip(*attended))
        overall = predictor.overall[None].repeat(len(points), axis=0)
        return trends, np.reshape(near, overall.shape), overall, np.asarray(nearest)

    def parts(
        self,
        queries: Queries,
        workers: Workers,
        folds: Array | None = None,
    ) -> tuple[Parts, Array]:
        """Return what the blend takes, and the heads' mean distance to the nearest key.

        A row that is left out gets its own fold, unless ``folds`` are given.
        """
        left_out, workers = queries.exclusion, self.for_job(len(queries), workers)
        if folds is None:
            own = left_out.own_keys if left_out else np.full(len(queries), -1)
            folds = np.where(own < 0, ALL, self.fit.folds[own])
        n_values = self.training.keys.values.shape[1]
        shapes = 2, *[self.fit.blend.n_parts] * 2
        found: list[Array] = [np.empty((len(queries), n, n_values)) for n in shapes]
        found.append(np.empty(len(queries)))
        # Neither the columns nor the pairs that are left out may take much memory.
        most = max(2**22 // len(self.basis.sources), 64)
        if left_out:
            most = min(most, max(2**17 // max(left_out.most_keys, 1), 16))

        def fill(predictor: _Predictor, rows: Array) -> None:
            put(found, rows, self._block_parts(predictor, queries.take(rows), workers))

        for fold in sorted(set(folds.tolist())):
            rows = np.flatnonzero(folds == fold)
            predictor = self._predictor(workers, fold)
            blocks = cut(rows, min(predictor.attentions[0].block_size, most))
            share = len(rows) / np.count_nonzero(folds >= fold)
            workers.part(share).map(partial(fill, predictor), blocks)
        return Parts(*found[:3]), found[3]

    def weights(self, points: Array, local: Array, workers: Workers) -> Array:
        """Return those on the keys. All but the ``local`` share is spread evenly."""
        columns, predictor = self.columns(points), self._predictor(workers)
        pairs = zip(predictor.heads, predictor.attentions)
        total = sum(each.weights(columns @ head.matrix) for head, each in pairs)
        even = self._weights / self._weights.sum()
        return local * total / len(predictor.heads) + (1 - local) * even
