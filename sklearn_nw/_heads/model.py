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
from .._selection.spread import robust_spread
from .._selection.validation_set import SUBSET
from .._training.model import Model, NoiseSpace, Outlook, cached
from .._training.origins import Forecasts
from .._training.rows import Training
from .._training.scores import Scores
from .._training.strangers import Strangers
from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers, serial_blas
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .ensemble import ALL, Ensemble, Parts
from .fit import HeadsFit
from .remote import Remote
from .strangers import learn_strangers
from .trends import additive_out_of_fold


class HeadsModel(Model):
    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)

    def __init__(self, training: Training, fit: HeadsFit) -> None:
        super().__init__(training, fit.ignored)
        self.ensemble = Ensemble(self.training, fit)
        self.basis, self.loss = self.ensemble.basis, self.ensemble.loss
        self._remote = Remote(self.ensemble)

    @property
    def fit(self) -> HeadsFit:
        return self.ensemble.fit

    def complete(self, **parts: Any) -> None:
        """Add parts to the fit while it is learned. Its trends must stay the same."""
        self.ensemble.fit = replace(self.fit, **parts)

    @cached_property
    def rough(self) -> HeadsModel:
        fit = self.fit
        y = (self.training.keys.values - fit.centre) / fit.unit
        if fit.precision == "float32" or np.abs(y).max() > 1e20:
            return self
        trends = self.ensemble.key_trends(Workers())
        heads = tuple(replace(head, smooth=head.smooth.rough()) for head in fit.heads)
        fit = replace(fit, heads=heads, precision="float32", key_trends=trends)
        return HeadsModel(self.given, fit)

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        return self._blended(queries, *self.ensemble.parts(queries, workers), workers)

    def _blended(
        self, queries: Queries, parts: Parts, nearest: Array, workers: Workers
    ) -> Array:
        """Return the estimates, from the ensemble's parts."""
        estimates, points = self.fit.blend.estimate(*parts), queries.points
        if not queries.exclusion:
            workers = self.ensemble.for_job(len(points), workers)
            lean = self._remote.lean(points, nearest, workers)
            estimates = self._leaning(estimates, points, lean, parts, workers)
            estimates = self._carried_on(estimates, points, workers)
        return self.ensemble.in_units_of_y(estimates)

    def _leaning(
        self, blended: Array, points: Array, lean: Array, parts: Parts, workers: Workers
    ) -> Array:
        """Return new queries' estimates before any forecast."""
        estimates = self._remote.leaning(blended, points, lean, workers)
        if self.fit.reach == np.inf:
            return estimates
        return self._remote.towards_base_rates(estimates, points, parts.overall[0, -1])

    def _kept(self, points: Array) -> Array:
        """Return the heads' share beside the forecast, as a column."""
        forecast = self.fit.forecast
        return forecast.kept(points) if forecast else np.ones((len(points), 1))

    def _carried_on(self, estimates: Array, points: Array, workers: Workers) -> Array:
        """Move the estimates of later queries to their times."""
        if not (forecast := self.fit.forecast):
            return estimates
        later, result = np.flatnonzero(forecast.kept(points) < 1), estimates.copy()
        for some in self.basis.blocks(len(later)):
            rows = later[some]
            basis = self.ensemble.columns(points[rows]), points[rows]
            result[rows] = forecast.carried_on(
                estimates[rows], *basis, workers, self.basis
            )
        return result

    def trend(self, queries: Queries, workers: Workers) -> Array:
        """Return what the estimate has beside the attention on the keys' residuals."""
        points, blend = queries.points, self.fit.blend
        parts, nearest = self.ensemble.parts(queries, workers)
        # A stranger attends evenly, and so gets the mean residual from there.
        lean = self._remote.lean(points, nearest, workers)
        attended = blend.mean_residual(parts.overall[0])
        trend = blend.trend(parts.trends, parts.overall)
        trend = self._remote.leaning(trend, points, lean, workers, attended)
        # So does a later query, in part. All else in its estimate is trend.
        if (kept := self._kept(points)).min() < 1:
            heads = self._leaning(blend.estimate(*parts), points, lean, parts, workers)
            attended = kept * (heads - trend) + (1 - kept) * attended
            trend = self._carried_on(heads, points, workers) - attended
        return trend * self.fit.unit + self.fit.centre

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        points = queries.points
        local = self.fit.blend.local * self._kept(points)
        if self.fit.strangers:
            nearest = self.ensemble.parts(queries, workers)[1]
            local *= 1 - self._remote.lean(points, nearest, workers)
        return self.ensemble.weights(points, local, workers)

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

    @cached
    @serial_blas()
    def strangers(self, workers: Workers) -> Strangers | None:
        found = self.fit.strangers or learn_strangers(self.ensemble, 0, workers.quiet())
        return found.record if found else None

    def forecasts(self, workers: Workers) -> Forecasts:
        assert self.fit.forecast
        return self.fit.forecast.record

    def judges(self, workers: Workers) -> Array:
        chosen = np.flatnonzero(
            self.fit.folds[self.training.validation_keys.source] != ALL
        )
        return chosen[sample(len(chosen), SUBSET)]

    def outlook(
        self, queries: Queries, trend: Array | None, workers: Workers
    ) -> Outlook:
        (trends, near, overall), nearest = self.ensemble.parts(
            queries, workers, sizes=True
        )
        parts = Parts(trends, near[:, :-1], overall[:, :-1])
        estimates, remoteness = self._blended(queries, parts, nearest, workers), None
        if not queries.exclusion:
            remoteness = self._remote.remoteness(queries.points, nearest, workers)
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
        return NoiseSpace(points, spread, least, 0, trend)
