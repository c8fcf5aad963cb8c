"""The fitted heads: a trend, plus attention on its residuals.

A query that lies far from all the rows leans on the fallback trend, and one that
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
from .._training.held_out import HeldOut, Scores
from .._training.model import Model, NoiseSpace, Outlook, cached
from .._training.remote import ByCluster
from .._training.rows import Training
from .._training.series import Place
from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers, serial_blas
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .ensemble import ALL, Ensemble, Parts
from .fallback import learn_fallback
from .fit import HeadsFit
from .remote import Remote
from .trends import additive_out_of_fold


class HeadsModel(Model):
    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)
    n_scored = 20_000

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
        if not (queries.exclusion or self._kept(queries.points).any()):
            return self.outlook(queries, workers).estimates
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
        return self._as_y(estimates, points)

    def _as_y(self, estimates: Array, points: Array) -> Array:
        estimates = self.ensemble.in_units_of_y(estimates)
        return self.training.bounded(estimates, points, self.fit.bounds)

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
        later = np.flatnonzero(forecast.series.locate(points).horizons)
        result, shift = estimates.copy(), self.fit.centre / self.fit.unit
        for some in self.basis.blocks(len(later)):
            rows = later[some]
            basis = self.ensemble.columns(points[rows]), points[rows]
            heads = estimates[rows] + shift
            result[rows] = forecast.estimate(heads, *basis, workers) - shift
        return result

    def trend(self, queries: Queries, workers: Workers) -> Array:
        """Return what the estimate has beside the attention on the keys' residuals."""
        points, blend = queries.points, self.fit.blend
        parts, nearest = self.ensemble.parts(queries, workers)
        # A remote query attends evenly, and so gets the mean residual from there.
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
        if self.fit.fallback:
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
    def held_out(self, workers: Workers) -> HeldOut:
        folds = self.fit.folds[self.training.validation_keys.source]
        keys = np.flatnonzero(folds != ALL)
        return self.leave_out(keys[sample(len(keys), SUBSET)], workers)

    @cached
    @serial_blas()
    def by_cluster(self, workers: Workers) -> ByCluster | None:
        found = learn_fallback(self.ensemble, workers.quiet())
        return found[1] if found else None

    def locate(self, X: Any) -> Place:
        assert self.fit.forecast
        return self.fit.forecast.series.locate(self.queries(X).points)

    def forecasts(self, workers: Workers) -> HeldOut:
        assert self.fit.forecast
        return self.fit.forecast.record

    def outlook(self, queries: Queries, workers: Workers) -> Outlook:
        # Where the forecast answers alone, neither the heads nor their distances count.
        points, kept = queries.points, self._kept(queries.points)
        if not kept.any():
            estimates = self._carried_on(kept, points, workers)
            return Outlook(self._as_y(estimates, points), kept[:, 0])
        parts, nearest = self.ensemble.parts(queries, workers)
        distances = self._remote.distances(points, nearest, workers) * (kept[:, 0] > 0)
        return Outlook(self._blended(queries, parts, nearest, workers), distances)

    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """Its axes are the estimate, and an additive trend in the absolute residual."""
        usual, weights = sizes.values.mean(), sizes.weights
        relative = ratio(sizes.values, usual)
        relative -= np.average(relative, axis=0, weights=weights)
        trend, unseen = additive_out_of_fold(
            self.basis, sizes.points, relative, weights, units
        )
        points = np.hstack([estimates, unseen])
        # A mean that leaves a row out falls as that row rises, so a narrow window
        # along it would read the residual off it.
        least, spread = np.array([usual, 1]) / 4, robust_spread(points, {})
        spread[1] *= spread[1] > least[1] / 2
        return NoiseSpace(points, spread, least, trend)

    def noise_points(self, queries: Queries, estimates: Array, trend: Array) -> Array:
        return np.hstack([estimates, self.basis.times(queries.points, trend)])
