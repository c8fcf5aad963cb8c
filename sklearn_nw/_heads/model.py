"""The fitted heads: a trend, plus attention on its residuals.

A query that lies far from all the rows leans on the trend for strangers, and one that
is later than them all on the forecast.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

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
from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .basis import Basis
from .ensemble import ALL, Ensemble, Parts
from .fit import Head, HeadsFit
from .remote import Remote
from .stand_ins import StandIns
from .trends import additive_out_of_fold


class HeadsModel(Model):
    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)

    def __init__(self, training: Training, fit: HeadsFit) -> None:
        super().__init__(training, fit.ignored)
        self.fit, self.basis, self.loss = fit, Basis(fit.parts), LOSSES[fit.loss]
        keys = self.training.keys
        self._stand_ins = StandIns(self.basis, keys.points, fit.stand_ins)
        self._remote = Remote(self.training, fit, self.basis, self._stand_ins)
        self.ensemble = Ensemble(self.training, fit, self._stand_ins)

    def refitted(self, training: Training | None = None, **changes: Any) -> HeadsModel:
        """Change parts of the fit that the heads' values at the keys do not need."""
        model = HeadsModel(training or self.training, replace(self.fit, **changes))
        model.ensemble.take_over(self.ensemble)
        return model

    def routed(self, heads: tuple[Head, ...]) -> HeadsModel:
        self.ensemble.route(heads)
        return self.refitted(heads=heads)

    @cached_property
    def rough(self) -> HeadsModel:
        fits = np.abs(self.ensemble.key_values(Workers()).columns).max() < 1e20
        if self.fit.precision == "float32" or not fits:
            return self
        fit = replace(
            self.fit,
            ignored=np.zeros(1, bool),
            heads=tuple(replace(h, smooth=h.smooth.rough()) for h in self.fit.heads),
            precision="float32",
            key_trends=self.ensemble.key_trends(Workers()),
        )
        return HeadsModel(self.training, fit)

    def remoteness(self, queries: Queries, workers: Workers) -> Array:
        """Return it under all the heads, without the rows that the queries exclude."""
        nearest = self.ensemble.nearest(queries, workers)
        return self._remote.remoteness(queries.points, nearest)

    def _lean(self, queries: Queries, workers: Workers) -> Array:
        if not self.fit.strangers:
            return np.zeros((len(queries), 1))
        return self._remote.lean(self.remoteness(queries, workers))

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        found = self.ensemble.parts(queries, workers)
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
        workers = self.ensemble.for_job(len(points), workers)
        estimates, remote = self.fit.blend.estimate(*parts), self._remote
        remoteness = remote.remoteness(points, nearest)
        # No row has a later query's season in its year. That makes it no stranger.
        if len(later := np.flatnonzero(self._kept(points) < 1)):
            remoteness[later] = self.remoteness(Queries(points[later]), workers)
        estimates = remote.leaning(estimates, points, remote.lean(remoteness), workers)
        if self.fit.reach < np.inf:
            rates = self.ensemble.key_values(workers).overall[-1]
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
        trend = self.ensemble.trend(queries.points, workers)
        # A stranger attends evenly, and so gets the mean residual from there.
        lean = self._lean(queries, workers)
        attended = self.fit.blend.mean_residual(
            self.ensemble.key_values(workers).overall
        )
        trend = self._remote.leaning(trend, queries.points, lean, workers, attended)
        # So does a later query, in part. All else in its estimate is trend.
        kept = self._kept(queries.points)
        if len(rows := np.flatnonzero(kept < 1)):
            later, kept = queries.take(rows), kept[rows]
            found = self.ensemble.parts(later, workers)
            heads = self._of_heads(later.points, *found, workers)[0]
            attended = kept * (heads - trend[rows]) + (1 - kept) * attended
            trend[rows] = self._carried_on(heads, later.points, workers) - attended
        return trend * self.fit.unit + self.fit.centre

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        local = self.fit.blend.local * (1 - self._lean(queries, workers))
        local *= self._kept(queries.points)
        return self.ensemble.weights(queries.points, local, workers)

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
        in_a_fold = self.fit.folds[self.training.validation_keys.source] != ALL
        chosen = np.flatnonzero(in_a_fold | (self.fit.corrections is not None))
        return chosen[sample(len(chosen), SUBSET)]

    def outlook(
        self, queries: Queries, trend: Array | None, workers: Workers
    ) -> Outlook:
        (trends, near, overall), nearest = self.ensemble.parts(
            queries, workers, sizes=True
        )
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
