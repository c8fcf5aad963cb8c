"""The fitted heads: a trend, plus attention on its residuals.

A new query gets the mean of all the heads. A training row that is left out gets the one
head, and the one refit of its trends, that never learned from it. A new query that
lies far from all the rows leans on the trend for strangers, and one that is later than
them all on the forecast.
"""

from __future__ import annotations

from functools import cached_property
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
from .fit import Head, HeadsFit
from .regression import on_columns
from .remote import Remote
from .stand_ins import StandIns
from .trends import additive_out_of_fold

Evaluated = list[tuple[Array, Array]]
"""For some heads: the rows' embeddings ``with_norms``, and their trends' scores, of
shape (rows, 2, refits, values)."""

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


def arrange_by_route(at_keys: Evaluated, heads: tuple[Head, ...]) -> None:
    """Replace the tables one at a time, so that memory never holds them all twice."""
    for k, head in enumerate(heads):
        if head.route:
            at_keys[k] = head.route.arranged(at_keys[k][0]), at_keys[k][1]


class HeadsModel(Model):
    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)

    def __init__(
        self, training: Training, fit: HeadsFit, at_keys: Evaluated | None = None
    ) -> None:
        """Give ``at_keys`` if it is known already."""
        super().__init__(training, fit.ignored)
        self.fit, self.basis, self.loss = fit, Basis(fit.parts), LOSSES[fit.loss]
        keys = self.training.keys
        self._stand_ins = StandIns(self.basis, keys.points, fit.stand_ins)
        self._remote = Remote(self.training, fit, self.basis, self._stand_ins)
        self._n_refits = fit.heads[0].additive.shape[1]
        self._weights = keys.weights * fit.total_weight / keys.weights.sum()
        if at_keys:
            self.at_keys = at_keys

    def _heads_of(self, fold: int) -> range:
        head = fold // self._n_refits
        return range(len(self.fit.heads)) if fold == _ALL else range(head, head + 1)

    def _evaluated(self, points: Array, fold: int, dtype: str = "float64") -> Evaluated:
        n, heads = len(points), [self.fit.heads[k] for k in self._heads_of(fold)]
        # Routing reads runs of rows. For a full sum, columns make the faster product.
        order: Any = "F" if dtype == "float64" else "C"
        tables = [np.empty((n, h.matrix.shape[1] + 2), dtype, order) for h in heads]
        trends = [np.empty((n, 2, *head.additive.shape[1:])) for head in heads]
        for rows in self.basis.blocks(n):
            columns = self._stand_ins.columns(points[rows])
            for head, table, scores in zip(heads, tables, trends):
                table[rows] = with_norms(columns @ head.matrix)
                scores[rows, 0] = on_columns(columns, head.additive)
                scores[rows, 1] = head.smooth.scores(columns, points[rows])
        return list(zip(tables, trends))

    def _trends(self, evaluated: Evaluated, fold: int) -> Array:
        """Return the (rows, 2, values) trends, the additive one without its level."""
        shares = np.eye(self._n_refits)[fold % self._n_refits]
        if fold == _ALL:
            shares[:] = 1 / self._n_refits
        scores = np.array([np.einsum("r,itrv->itv", shares, s) for _, s in evaluated])
        scores[:, :, 1] = self.loss.mean(scores[:, :, 1])
        return scores.mean(axis=0)

    @cached_property
    def at_keys(self) -> Evaluated:
        with serial_blas():
            found = self._evaluated(self.training.keys.points, _ALL, self.fit.precision)
        arrange_by_route(found, self.fit.heads)
        return found

    def key_values(self, fold: int = _ALL, sizes: bool = False) -> KeyValues:
        """With ``sizes``, keys also hold |residuals|."""
        if (fold, sizes) in self.cache:
            return self.cache[fold, sizes]
        numbers, blend = self._heads_of(fold), self.fit.blend
        trends = self._trends([self.at_keys[k] for k in numbers], fold)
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
            table = self.at_keys[k][0]
            held.attention[k] = self.fit.heads[k].attention(table, held.columns)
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
        for fold in np.unique(folds).tolist():
            rows = np.flatnonzero(folds == fold)
            some, numbers = queries.take(rows), self._heads_of(fold)
            held = self.key_values(fold, sizes)
            evaluated = self._evaluated(some.points, fold)
            trends[rows] = self._trends(evaluated, fold)
            trends[rows, 0] += held.level
            overall[rows] = held.overall
            for k, (table, _) in zip(numbers, evaluated):
                attention = self._attention(k, held)
                means, distances = attention.means_and_nearest(
                    table[:, :-2], some.exclusion, workers
                )
                nearest[rows] += distances / len(numbers)
                near[rows] += means.reshape(len(rows), -1, n_values) / len(numbers)
        if queries.exclusion and self.fit.corrections is not None:
            own = queries.exclusion.own_keys
            trends[:, 0] += self.fit.corrections[own] * (own >= 0)[:, None]
        return (trends, near, overall), nearest

    def remoteness(self, queries: Queries, workers: Workers) -> Array:
        """Return it under all the heads, without the rows that the queries exclude."""
        held, nearest = self.key_values(), np.zeros(len(queries))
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
        return self.in_units_of_y(self._carried_on(heads, queries.points)), remoteness

    def _of_heads(
        self, points: Array, parts: Parts, nearest: Array, workers: Workers
    ) -> tuple[Array, Array]:
        """Return new queries' estimates before any forecast, and their remoteness."""
        estimates, remote = self.fit.blend.estimate(*parts), self._remote
        remoteness = remote.remoteness(points, nearest)
        # No row has a later query's season in its year. That makes it no stranger.
        if len(later := np.flatnonzero(self._kept(points) < 1)):
            remoteness[later] = self.remoteness(Queries(points[later]), workers)
        estimates = remote.leaning(estimates, points, remote.lean(remoteness))
        if self.fit.reach < np.inf:
            rates = self.key_values().overall[-1]
            estimates = remote.towards_base_rates(estimates, points, rates)
        return estimates, remoteness

    def _kept(self, points: Array) -> Array:
        forecast = self.fit.forecast
        return forecast.kept(points) if forecast else np.ones((len(points), 1))

    def _carried_on(self, estimates: Array, points: Array) -> Array:
        """Move the estimates of later queries to their times."""
        later, result = np.flatnonzero(self._kept(points) < 1), estimates.copy()
        for some in self.basis.blocks(len(later)):
            assert self.fit.forecast
            rows = later[some]
            basis = self._stand_ins.columns(points[rows]), points[rows]
            result[rows] = self.fit.forecast.carried_on(estimates[rows], *basis)
        return result

    def in_units_of_y(self, estimates: Array) -> Array:
        return np.maximum(estimates * self.fit.unit + self.fit.centre, self.least)

    def trend(self, queries: Queries, workers: Workers) -> Array:
        """Return what the estimate has beside the attention on the keys' residuals."""
        trends = self._trends(self._evaluated(queries.points, _ALL), _ALL)
        held, blend = self.key_values(), self.fit.blend
        trends[:, 0] += held.level
        trend = blend.trend(trends, held.overall)
        # A stranger attends evenly, and so gets the mean residual from there.
        lean = self._lean(queries, workers)
        attended = blend.mean_residual(held.overall)
        trend = self._remote.leaning(trend, queries.points, lean, attended)
        # So does a later query, in part. All else in its estimate is trend.
        kept = self._kept(queries.points)
        if len(rows := np.flatnonzero(kept < 1)):
            later, kept = queries.take(rows), kept[rows]
            found = self.parts(later, self._folds_of(later), workers)
            heads = self._of_heads(later.points, *found, workers)[0]
            attended = kept * (heads - trend[rows]) + (1 - kept) * attended
            trend[rows] = self._carried_on(heads, later.points) - attended
        return trend * self.fit.unit + self.fit.centre

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        columns, heads = self._stand_ins.columns(queries.points), self.fit.heads
        held = self.key_values()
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
