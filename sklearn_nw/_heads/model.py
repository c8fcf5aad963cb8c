"""The fitted heads: a trend, plus attention on its residuals.

A remote query moves toward the remote trend, and a later one toward the forecast.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._metrics.minkowski import Minkowski
from .._selection.spread import robust_spread
from .._training.held_out import HeldOut, Performance
from .._training.model import Model, NoiseSpace, Prediction, cached
from .._training.remote import ByCluster
from .._training.rows import Training
from .._training.series import SeriesPosition
from .._utils.arrays import LARGE_SAMPLE, SUBSET, Array, ratio, sample
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .ensemble import ALL, BlendInputs, Ensemble
from .fit import HeadsFit
from .remote import RemoteCorrection
from .remote_learning import learn_remote_trend
from .trend_learning import additive_out_of_fold


class HeadsModel(Model):
    """The learned heads, with their trends and their forecast."""

    noise_window = Window(Minkowski(), GAUSSIAN, 1.0)
    n_scored = LARGE_SAMPLE

    def __init__(self, training: Training, fit: HeadsFit) -> None:
        super().__init__(training, fit.ignored)
        self.ensemble = Ensemble(self.training, fit)
        self.basis, self.loss = self.ensemble.basis, self.ensemble.loss
        self._remote = RemoteCorrection(self.ensemble)

    @property
    def fit(self) -> HeadsFit:
        return self.ensemble.fit

    def complete(self, **parts: Any) -> None:
        """Add parts to the fit while it is learned. Its trends must stay the same."""
        self.ensemble.fit = replace(self.fit, **parts)

    @cached_property
    def approximate(self) -> HeadsModel:
        """This model with its sums in float32."""
        fit = self.fit
        y = (self.training.keys.values - fit.centre) / fit.unit
        if fit.precision == "float32" or np.abs(y).max() > 1e20:
            return self
        trends = self.ensemble.key_trends()
        heads = tuple(
            replace(head, smooth=head.smooth.approximate()) for head in fit.heads
        )
        fit = replace(fit, heads=heads, precision="float32", key_trends=trends)
        return HeadsModel(self.given, fit)

    def estimate(self, queries: Queries) -> Array:
        if not (queries.exclusion or self._heads_share(queries.points).any()):
            return self.predict_with_distances(queries).estimates
        return self._blended(queries, *self.ensemble.parts(queries))

    def _blended(self, queries: Queries, parts: BlendInputs, nearest: Array) -> Array:
        """Return the estimates in the units of y, from the ensemble's parts."""
        estimates, points = self.fit.blend.estimate(*parts), queries.points
        if not queries.exclusion:
            with self.ensemble.workload(len(points)).compiling():
                share = self._remote.share(points, nearest)
                estimates = self._with_remote(estimates, points, share, parts)
                estimates = self._with_forecast(estimates, points)
        return self._as_y(estimates, points)

    def _as_y(self, estimates: Array, points: Array) -> Array:
        """Return standardised estimates in the units and the bounds of y."""
        estimates = self.ensemble.in_units_of_y(estimates)
        return self.training.bounded(estimates, points, self.fit.bounds)

    def _with_remote(
        self, blended: Array, points: Array, remote_share: Array, parts: BlendInputs
    ) -> Array:
        """Move estimates toward the remote trend, and classes toward the base rates."""
        estimates = self._remote.mixed(blended, points, remote_share)
        if self.fit.reach == np.inf:
            return estimates
        return self._remote.towards_base_rates(estimates, points, parts.overall[0, -1])

    def _heads_share(self, points: Array) -> Array:
        """Return the heads' share beside the forecast, as a column."""
        forecast = self.fit.forecast
        return forecast.heads_share(points) if forecast else np.ones((len(points), 1))

    def _with_forecast(self, estimates: Array, points: Array) -> Array:
        """Move the estimates of later queries to their times."""
        if not (forecast := self.fit.forecast):
            return estimates
        later = np.flatnonzero(forecast.series.locate(points).horizons)
        result, shift = estimates.copy(), self.fit.centre / self.fit.unit
        for block in self.basis.blocks(len(later)):
            rows = later[block]
            basis = self.ensemble.columns(points[rows]), points[rows]
            heads = estimates[rows] + shift
            result[rows] = forecast.estimate(heads, *basis) - shift
        return result

    def trend(self, queries: Queries) -> Array:
        """Return g in ``estimate = g + attention on the keys' residuals``."""
        points, blend = queries.points, self.fit.blend
        parts, nearest = self.ensemble.parts(queries)
        # A remote query attends evenly, and so gets the mean residual from there.
        remote_share = self._remote.share(points, nearest)
        attended = blend.mean_residual(parts.overall[0])
        trend = blend.trend(parts.trends, parts.overall)
        trend = self._remote.mixed(trend, points, remote_share, attended)
        # So does a later query, in part. All else in its estimate is trend.
        if (share := self._heads_share(points)).min() < 1:
            heads = self._with_remote(
                blend.estimate(*parts), points, remote_share, parts
            )
            attended = share * (heads - trend) + (1 - share) * attended
            trend = self._with_forecast(heads, points) - attended
        return trend * self.fit.unit + self.fit.centre

    def key_weights(self, queries: Queries) -> Array:
        points = queries.points
        local = self.fit.blend.local * self._heads_share(points)
        if self.fit.remote:
            nearest = self.ensemble.parts(queries)[1]
            local *= 1 - self._remote.share(points, nearest)
        return self.ensemble.weights(points, local)

    def warps(self, j: int, cells: Array) -> Array:
        """Return each head's warp of feature j at sorted cells, as (heads, cells).

        It is the arc length of the embedded path, or each level's distance from the
        mean.
        """
        columns = self.basis.along(j, cells)
        embedded = np.array([columns @ head.matrix for head in self.fit.heads])
        if j in self.training.settings.categorical:
            return np.linalg.norm(embedded, axis=2)
        steps = np.diff(embedded, axis=1, prepend=embedded[:, :1])
        return np.linalg.norm(steps, axis=2).cumsum(axis=1)

    def cv_scores(self) -> Performance:
        return self.fit.scores or Performance(np.nan, None)

    @cached
    def held_out(self) -> HeldOut:
        folds = self.fit.folds[self.training.validation_keys.source]
        keys = np.flatnonzero(folds != ALL)
        return self.leave_out(keys[sample(len(keys), SUBSET)])

    @cached
    def by_cluster(self) -> ByCluster | None:
        learned = learn_remote_trend(self.ensemble)
        return learned[1] if learned else None

    def locate(self, X: Any) -> SeriesPosition:
        assert self.fit.forecast
        return self.fit.forecast.series.locate(self.queries(X).points)

    def forecasts(self) -> HeldOut:
        assert self.fit.forecast
        return self.fit.forecast.record

    def predict_with_distances(self, queries: Queries) -> Prediction:
        # Where the forecast answers alone, neither the heads nor their distances count.
        points, share = queries.points, self._heads_share(queries.points)
        if not share.any():
            unused = np.zeros((len(points), 1))
            estimates = self._as_y(self._with_forecast(unused, points), points)
            return Prediction(estimates, np.zeros(len(points)))
        parts, nearest = self.ensemble.parts(queries)
        distances = self._remote.distances(points, nearest) * (share[:, 0] > 0)
        return Prediction(self._blended(queries, parts, nearest), distances)

    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """Use the estimate, and an additive trend in the absolute residual."""
        mean_size, weights = sizes.values.mean(), sizes.weights
        relative = ratio(sizes.values, mean_size)
        relative -= np.average(relative, axis=0, weights=weights)
        trend, out_of_fold = additive_out_of_fold(
            self.basis, sizes.points, relative, weights, units
        )
        points = np.hstack([estimates, out_of_fold])
        # A mean that leaves a row out falls as that row rises, so a narrow window
        # along it would read the residual off it.
        least, spread = np.array([mean_size, 1]) / 4, robust_spread(points, {})
        spread[1] *= spread[1] > least[1] / 2
        return NoiseSpace(points, spread, least, trend)

    def noise_points(self, queries: Queries, estimates: Array, trend: Array) -> Array:
        return np.hstack([estimates, self.basis.times(queries.points, trend)])
