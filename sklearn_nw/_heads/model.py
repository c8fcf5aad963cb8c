"""The fitted heads: a trend, plus attention on its residuals.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it. A new query that
lies far from all the rows leans on the trend for strangers, and one that is later than
them all on the forecast.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._metrics.minkowski import Minkowski
from .._selection.losses import LOSSES
from .._selection.spread import robust_spread
from .._selection.validation_set import SUBSET
from .._training.model import Model, NoiseSpace, Outlook
from .._training.origins import Forecasts
from .._training.rows import Training
from .._training.scores import Scores
from .._training.strangers import Strangers
from .._utils.arrays import Array, even_slices, ratio, sample
from .._utils.threads import Workers, serial_blas
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .attention import Attention, summed_columns, with_norms
from .basis import Basis
from .blend import MeanBlend
from .clusters import Clusters
from .fit import Head, HeadsFit
from .regression import on_columns
from .remote import Remote
from .stand_ins import StandIns
from .trends import additive_out_of_fold

Parts = tuple[Array, Array, Array]
"""The trends, and the means of the keys' values under the attention and over all."""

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


class HeadsModel(Model):
    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)

    def __init__(self, training: Training, fit: HeadsFit) -> None:
        super().__init__(training, fit.ignored)
        self.fit, self.basis, self.loss = fit, Basis(fit.parts), LOSSES[fit.loss]
        keys = self.training.keys
        self._stand_ins = StandIns(self.basis, keys.points, fit.stand_ins)
        self._remote = Remote(self.training, fit, self.basis, self._stand_ins)
        self._n_refits = fit.heads[0].additive.shape[1]
        self._weights = keys.weights * fit.total_weight / keys.weights.sum()
        self._key_scores: Array | None = None

    def refitted(self, training: Training | None = None, **changes: Any) -> HeadsModel:
        """Change parts of the fit that the heads' values at the keys do not need."""
        model = HeadsModel(training or self.training, replace(self.fit, **changes))
        model.embedded, model._key_scores = self.embedded, self._key_scores
        return model

    def routed(self, heads: tuple[Head, ...]) -> HeadsModel:
        """It takes over the tables one at a time, so memory never holds them twice."""
        for k, head in enumerate(heads):
            clusters = self._clusters_of(head)
            clusters.fill(self.embedded[k])
            self.embedded[k] = clusters
        return self.refitted(heads=heads)

    @cached_property
    def rough(self) -> HeadsModel:
        fits = np.abs(self.key_values(Workers()).columns).max() < 1e20
        if self.fit.precision == "float32" or not fits:
            return self
        heads = tuple(replace(h, smooth=h.smooth.rough()) for h in self.fit.heads)
        rough: Any = {"precision": "float32", "key_trends": self.key_trends(Workers())}
        fit = replace(self.fit, ignored=np.zeros(1, bool), heads=heads)
        return HeadsModel(self.training, replace(fit, **rough))

    def _heads_of(self, fold: int) -> range:
        head = fold // self._n_refits
        return range(len(self.fit.heads)) if fold == _ALL else range(head, head + 1)

    def _shares(self, fold: int) -> Array:
        """Return each refit's share in a fold's trends, as a row."""
        if fold == _ALL:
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
        numbers, n_values = self._heads_of(_ALL), self.training.keys.values.shape[1]
        scores = np.empty((len(numbers), len(points), 2, len(shares), n_values))
        workers = self._for_job(len(points), workers).quiet()

        def fill(rows: slice) -> None:
            basis = self._stand_ins.columns(points[rows]), points[rows]
            scores[:, rows] = self._scores(*basis, numbers, shares, workers)

        workers.map(fill, self.basis.blocks(len(points)))
        return scores

    def _for_job(self, n_queries: int, workers: Workers) -> Workers:
        heads, n_keys = self.fit.heads, len(self.training.keys)
        pairs = n_queries * len(heads) * (n_keys + len(heads[0].smooth.centres))
        return workers.for_pairs(pairs).for_cost(10 * pairs)

    def _trends(self, scores: Array) -> Array:
        """Return the (rows, 2, values) trends, the additive one without its level."""
        additive, smooth = scores[:, :, 0, 0], self.loss.mean(scores[:, :, 1, 0])
        return np.stack([additive.mean(axis=0), smooth.mean(axis=0)], axis=1)

    @cached_property
    def embedded(self) -> list[Any]:
        """Each head's table ``with_norms``, or under a route its clusters."""
        heads, precision = self.fit.heads, self.fit.precision
        if heads[0].route:
            return list(map(self._clusters_of, heads))
        return _tables(self._stand_ins, heads, precision, self.training.keys.points)

    def _clusters_of(self, head: Head) -> Clusters:
        assert head.route
        tables = partial(_tables, self._stand_ins, [head], self.fit.precision)
        points = self.training.keys.points
        return Clusters(head.route.labels, lambda keys: tables(points[keys])[0])

    def key_trends(self, workers: Workers, fold: int = _ALL) -> Array:
        if fold == _ALL and self.fit.key_trends is not None:
            return self.fit.key_trends.copy()
        if self._key_scores is None:
            points, every = self.training.keys.points, np.eye(self._n_refits)
            self._key_scores = self._all_scores(points, every, workers)
        numbers = self._heads_of(fold)
        scores = self._key_scores[numbers.start : numbers.stop]
        return self._trends(np.einsum("mr,hitrv->hitmv", self._shares(fold), scores))

    def key_values(
        self, workers: Workers, fold: int = _ALL, sizes: bool = False
    ) -> KeyValues:
        """With ``sizes``, keys also hold |residuals|."""
        if (fold, sizes) in self.cache:
            return self.cache[fold, sizes]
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
        if fold == _ALL or len(y) < 50_000:  # or the folds would take much memory
            self.cache[fold, sizes] = found
        return found

    def _attention(self, k: int, held: KeyValues) -> Attention:
        if k not in held.attention:
            held.attention[k] = self.fit.heads[k].attention(
                self.embedded[k], held.columns
            )
        return held.attention[k]

    def _folds_of(self, queries: Queries) -> Array:
        if not queries.exclusion:
            return np.full(len(queries), _ALL)
        return np.append(self.fit.folds, _ALL)[queries.exclusion.own_keys]

    def parts(
        self, queries: Queries, folds: Array, workers: Workers, sizes: bool = False
    ) -> tuple[Parts, Array]:
        """Return what the blend takes, and the heads' mean distance to the nearest key.

        With ``sizes``, keys also hold |residuals|.
        """
        n_values = self.training.keys.values.shape[1]
        trends, nearest = np.zeros((len(queries), 2, n_values)), np.zeros(len(queries))
        near, overall = np.zeros(
            (2, len(queries), self.fit.blend.n_parts + sizes, n_values)
        )
        workers = self._for_job(len(queries), workers)
        alone = workers.quiet().single()

        def fill(fold: int, held: KeyValues, rows: Array) -> None:
            some, numbers = queries.take(rows), self._heads_of(fold)
            columns = self._stand_ins.columns(some.points)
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
            rows, held = (
                np.flatnonzero(folds == fold),
                self.key_values(workers, fold, sizes),
            )
            attentions = [self._attention(k, held) for k in self._heads_of(fold)]
            size = max(each.block_size(None) for each in attentions)
            size = min(size, max(2**22 // len(self.basis.sources), 64))
            count = -(-len(rows) // size)
            # An even count lets two threads end together. Routed queries share their
            # clusters, so they gain more from large blocks.
            count += count % 2 * (len(rows) > 256 and not self.fit.heads[0].route)
            blocks = np.array_split(rows, count)
            workers.map(partial(fill, fold, held), blocks)
        if queries.exclusion and self.fit.corrections is not None:
            own = queries.exclusion.own_keys
            trends[:, 0] += self.fit.corrections[own] * (own >= 0)[:, None]
        return (trends, near, overall), nearest

    def remoteness(self, queries: Queries, workers: Workers) -> Array:
        """Return it under all the heads, without the rows that the queries exclude."""
        held, nearest = self.key_values(workers), np.zeros(len(queries))
        workers = self._for_job(len(queries), workers)
        for rows in even_slices(len(queries), 4096):
            some = queries.take(rows)
            columns = self._stand_ins.columns(self.training.held_back(some.points))
            for k, head in enumerate(self.fit.heads):
                nearest[rows] += self._attention(k, held).nearest(
                    columns @ head.matrix, some.exclusion, workers
                )
        return self._remote.remoteness(queries.points, nearest / len(self.fit.heads))

    def _lean(self, queries: Queries, workers: Workers) -> Array:
        if not self.fit.strangers:
            return np.zeros((len(queries), 1))
        return self._remote.lean(self.remoteness(queries, workers))

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        found = self.parts(queries, self._folds_of(queries), workers)
        return self._blended(queries, *found, workers)[0]

    def _blended(
        self, queries: Queries, parts: Parts, nearest: Array, workers: Workers
    ) -> tuple[Array, Array | None]:
        """Return the estimates, and the remoteness of queries that are new."""
        if queries.exclusion:
            return self.in_units_of_y(self.fit.blend.estimate(*parts)), None
        heads, remoteness = self._of_heads(queries.points, parts, nearest, workers)
        return self.in_units_of_y(
            self._carried_on(heads, queries.points, workers)
        ), remoteness

    def _of_heads(
        self, points: Array, parts: Parts, nearest: Array, workers: Workers
    ) -> tuple[Array, Array]:
        """Return new queries' estimates before any forecast, and their remoteness."""
        workers = self._for_job(len(points), workers)
        estimates, remote = self.fit.blend.estimate(*parts), self._remote
        remoteness = remote.remoteness(points, nearest)
        # No row has a later query's season in its year. That makes it no stranger.
        if len(later := np.flatnonzero(self._kept(points) < 1)):
            remoteness[later] = self.remoteness(Queries(points[later]), workers)
        estimates = remote.leaning(estimates, points, remote.lean(remoteness), workers)
        if self.fit.reach < np.inf:
            rates = self.key_values(workers).overall[-1]
            estimates = remote.towards_base_rates(estimates, points, rates)
        return estimates, remoteness

    def _kept(self, points: Array) -> Array:
        forecast = self.fit.forecast
        return forecast.kept(points) if forecast else np.ones((len(points), 1))

    def _carried_on(self, estimates: Array, points: Array, workers: Workers) -> Array:
        """Move the estimates of later queries to their times."""
        later, result = np.flatnonzero(self._kept(points) < 1), estimates.copy()
        for some in self.basis.blocks(len(later)):
            assert self.fit.forecast
            rows = later[some]
            basis = self._stand_ins.columns(points[rows]), points[rows]
            result[rows] = self.fit.forecast.carried_on(
                estimates[rows], *basis, workers, self.basis
            )
        return result

    def in_units_of_y(self, estimates: Array) -> Array:
        return np.maximum(estimates * self.fit.unit + self.fit.centre, self.least)

    def trend(self, queries: Queries, workers: Workers) -> Array:
        """Return what the estimate has beside the attention on the keys' residuals."""
        trends = self._trends(
            self._all_scores(queries.points, self._shares(_ALL), workers)
        )
        held, blend = self.key_values(workers), self.fit.blend
        trends[:, 0] += held.level
        trend = blend.trend(trends, held.overall)
        # A stranger attends evenly, and so gets the mean residual from there.
        lean = self._lean(queries, workers)
        attended = blend.mean_residual(held.overall)
        trend = self._remote.leaning(trend, queries.points, lean, workers, attended)
        # So does a later query, in part. All else in its estimate is trend.
        kept = self._kept(queries.points)
        if len(rows := np.flatnonzero(kept < 1)):
            later, kept = queries.take(rows), kept[rows]
            found = self.parts(later, self._folds_of(later), workers)
            heads = self._of_heads(later.points, *found, workers)[0]
            attended = kept * (heads - trend[rows]) + (1 - kept) * attended
            trend[rows] = self._carried_on(heads, later.points, workers) - attended
        return trend * self.fit.unit + self.fit.centre

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        columns, heads = self._stand_ins.columns(queries.points), self.fit.heads
        held = self.key_values(workers)
        local = self.fit.blend.local * (1 - self._lean(queries, workers))
        local *= self._kept(queries.points)
        total = sum(
            self._attention(k, held).weights(columns @ head.matrix)
            for k, head in enumerate(heads)
        )
        even = self._weights / self._weights.sum()
        return local * total / len(heads) + (1 - local) * even

    def warps(self, j: int, cells: Array) -> Array:
        """Return each head's length of the cells' path, or levels' distance from 0."""
        columns = self.basis.along(j, cells)
        embedded = np.array([columns @ head.matrix for head in self.fit.heads])
        if j in self.training.settings.categorical:
            return np.linalg.norm(embedded, axis=2)
        steps = np.diff(embedded, axis=1, prepend=embedded[:, :1])
        return np.linalg.norm(steps, axis=2).cumsum(axis=1)

    def cv_scores(self, workers: Workers) -> Scores:
        return self.fit.scores or Scores(np.nan, None)

    def strangers(self, workers: Workers) -> Strangers | None:
        return self.fit.strangers.record if self.fit.strangers else None

    def forecasts(self, workers: Workers) -> Forecasts:
        assert self.fit.forecast
        return self.fit.forecast.record

    def judges(self, workers: Workers) -> Array:
        in_a_fold = self.fit.folds[self.training.validation_keys.source] != _ALL
        chosen = np.flatnonzero(in_a_fold | (self.fit.corrections is not None))
        return chosen[sample(len(chosen), SUBSET)]

    def outlook(
        self, queries: Queries, trend: Array | None, workers: Workers
    ) -> Outlook:
        folds = self._folds_of(queries)
        (trends, near, overall), nearest = self.parts(queries, folds, workers, True)
        parts = trends, near[:, :-1], overall[:, :-1]
        estimates, remoteness = self._blended(queries, parts, nearest, workers)
        places = [estimates, near[:, -1] * self.fit.unit]
        if trend is not None:
            places.append(self.basis.times(queries.points, trend))
        gain = np.ones((len(queries), 1))
        return Outlook(estimates, np.hstack(places), gain, remoteness)

    def noise_space(
        self, misses: Keys, places: Array, units: Array, workers: Workers
    ) -> NoiseSpace:
        """Its axes are the estimate, the attended |residual|, and a trend in |miss|."""
        usual, weights = np.abs(misses.values).mean(), misses.weights
        sizes = ratio(np.abs(misses.values), usual)
        sizes -= np.average(sizes, axis=0, weights=weights)
        trend, unseen = additive_out_of_fold(
            self.basis, misses.points, sizes, weights, units
        )
        points = np.hstack([places, unseen])
        # A mean that leaves a row out falls as that row rises, so a narrow window
        # along it would read the miss off it.
        least, spread = np.array([usual, usual, 1]) / 4, robust_spread(points, {})
        spread[1:] *= spread[1:] > least[1:] / 2
        # An embedding that saw every row costs about a parameter for each feature.
        n_tuned = 0 if self.fit.corrections is None else len(self.fit.parts)
        return NoiseSpace(points, spread, least, n_tuned, trend)
