"""Standard errors and confidence bands for the Nadaraya-Watson estimators."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from .._local.model import WindowFit, WindowModel
from .._smoothers.gradient import check_slopes, slope_weights, slopes
from .._smoothers.mean import AttentionBlock, Smoother
from .._softmax.tiled import GROUP_ROWS
from .._training.model import Prediction, cached
from .._utils.arrays import (
    CACHE_CELLS,
    ROUNDING,
    Array,
    blocks,
    even_slices,
    ratio,
    student_factor,
)
from .._weights.keys import Queries
from .covariance import Deviation, covariance_of
from .gaps import gap_errors
from .less_biased import less_biased_fits
from .remote import remote_errors
from .row_noise import NoiseLevel

_DRAWS = 1000
"""The Monte Carlo draws, which give a simultaneous 95% band's width to about 1%."""

_CELLS = 4 * CACHE_CELLS
"""The most simulated values at once. The engines hold several columns for each."""


class Bands:
    """The errors of a model at some queries. The second axis is the target."""

    def __init__(self, model: WindowModel, queries: Queries) -> None:
        self.model, self.queries = model, queries
        self.covariance = covariance_of(model)

    @cached_property
    def estimates(self) -> Array:
        return self.model.estimate(self.queries)

    @cached_property
    def level(self) -> NoiseLevel:
        return self.covariance.level(self.queries)

    @property
    def noise(self) -> Array:
        """The standard deviation of one row at each query."""
        return self.level.value * np.sqrt(self.level.one_row)

    def _error(self, sums: Array) -> Deviation:
        """Return the estimates' standard error, allowing for gaps and new levels."""
        error, freedom = self.covariance.error(sums, self.level)
        gaps, new_levels = gap_errors(self.model, self.queries)
        # A gap adds to each row's noise. A new level's effect does not average out.
        growth = np.hypot(1, ratio(gaps, self.noise))
        return Deviation(np.hypot(growth * error, new_levels), freedom)

    def _estimates_and_sums(
        self, fit: Smoother, queries: Queries
    ) -> tuple[Array, Array]:
        return self.covariance.estimates_and_sums(fit, queries)

    def standard_error(self) -> Array:
        return self._error(
            self._estimates_and_sums(self.model.smoother, self.queries)[1]
        ).value

    def slope_errors(self, gradient: Array) -> Array:
        """Return the root mean squared errors of the model's gradient.

        The bias is estimated by the distance to the slope of a less biased fit.
        """

        def of_slopes(source: Smoother, attention: AttentionBlock) -> Array:
            by_feature = slope_weights(source, attention)
            return np.stack(
                [self.covariance.sums(w, attention.keys) for w in by_feature], 1
            )

        smoother = self.model.smoother
        known = check_slopes(smoother.window, self.queries)
        shape = len(known), self.covariance.n_sums
        sums = smoother.per_query(self.queries, of_slopes, shape)
        by_feature = [self.covariance.error(s, self.level) for s in sums.swapaxes(0, 1)]
        # With few subjects the error itself is uncertain, so widen by Student's t.
        errors = np.dstack([e * student_factor(freedom) for e, freedom in by_feature])
        # The ridge shrinks a coefficient, but must not shrink its error.
        retained = self.model.retained_shares(self.queries)[:, None]
        unshrunk = np.where(retained > 0, ratio(errors, retained), np.inf)
        fit = less_biased_fits(self.model)[0]
        less_biased = fit.per_query(self.queries, slopes, errors.shape[1:])
        bias = gradient - self.model.by_feature(less_biased, known)
        return np.hypot(self.model.by_feature(unshrunk, known), bias)

    def confidence_interval(self, coverage: float, simultaneous: bool) -> Array:
        """Return (queries, targets, 2) bounds on the mean, about a less biased fit.

        This is robust bias correction (Calonico, Cattaneo and Farrell, 2018). For a
        target with two values, it also takes in Wilson's interval for their rate.
        """
        estimate = self.estimates
        centre = np.empty_like(estimate)
        sums = np.empty((len(estimate), self.covariance.n_sums))
        rest, parts = np.arange(len(estimate)), []
        for fit in (fits := less_biased_fits(self.model)):
            centre[rest], sums[rest] = self._estimates_and_sums(
                fit, self.queries.take(rest)
            )
            # A fit that is noisier than a single row says too little about the bias.
            variance = self.covariance.variance(sums[rest])
            most = self.level.one_row[rest] * (
                1 + ROUNDING
            )  # rounding must not tip a tie
            stable = (fit is fits[-1]) | (variance <= most)[:, 0]
            parts += [(fit, rest[stable])] * int(stable.any())
            if not len(rest := rest[~stable]):
                break
        tail = (1 - coverage) / 2
        if simultaneous:
            tail = self._simultaneous_tail(parts, self.covariance.variance(sums), tail)
        error, freedom = self._error(sums)
        model, queries = self.model, self.queries
        prediction = Prediction(estimate, model.distances.of(queries))
        remote = remote_errors(model, queries, prediction, self.noise)
        half = np.hypot(stdtrit(freedom, tail) * error, ndtri(tail) * remote)
        bounds = self.model.training.bounds[:, :, None]
        ends = centre[:, :, None].clip(*bounds) + half[:, :, None] * [-1, 1]
        for target, (low, high), classifier in _two_valued(self.model):
            rates = Bands(classifier, self.queries)
            wilson = low + (high - low) * rates._wilson(coverage, simultaneous)[:, 1]
            both = np.hstack([ends[:, target], wilson]).clip(low, high)
            ends[:, target] = np.column_stack([both.min(axis=1), both.max(axis=1)])
        return _stretched(ends, estimate).clip(*bounds)

    def _simultaneous_tail(
        self, parts: list[tuple[Smoother, Array]], variance: Array, tail: float
    ) -> float:
        """Return the pointwise tail probability that leaves ``tail`` for any query.

        ``parts`` pairs each fit with its queries. The fits smooth draws of pure noise,
        and the largest standardised error of each draw gives the critical value.
        """
        bonferroni = tail / len(variance)
        if 2 * tail * _DRAWS < 10:  # too few draws would lie beyond
            return bonferroni
        rng, largest = np.random.default_rng(0), np.zeros(_DRAWS)
        n_keys = len(self.model.training.keys)
        for draws in even_slices(_DRAWS, min(_CELLS // n_keys, GROUP_ROWS)):
            noise = self.covariance.draw(rng, draws.stop - draws.start)
            for fit, rows in parts:
                noisy = replace(fit, keys=replace(fit.keys, values=noise))
                for block in blocks(len(rows), noise.shape[1], _CELLS):
                    errors = noisy.predict(self.queries.take(rows[block]))
                    scores = ratio(np.abs(errors), np.sqrt(variance[rows[block]]))
                    largest[draws] = np.maximum(largest[draws], scores.max(axis=0))
        return np.clip(ndtr(-np.quantile(largest, 1 - 2 * tail)), bonferroni, tail)

    def class_interval(self, shares: Array, coverage: float) -> Array:
        """Bound each class's probability, and stretch to its estimate in ``shares``."""
        return _stretched(self._wilson(coverage, simultaneous=False), shares)

    def _wilson(self, coverage: float, simultaneous: bool) -> Array:
        """Return Wilson's (1927) interval, which holds for rare classes too.

        It uses a narrower window, for less bias, and that window's effective rows.
        """
        fit = less_biased_fits(self.model)[-1]
        p = self.model.estimate_with(fit, self.queries).clip(0, 1)
        inside, outside = self._class_weights()
        # A class whose rows are heavy moves its share by more with each of them.
        relative_weight = ((1 - p) * inside + p * outside) / (p @ inside)[:, None]
        variance = self.covariance.variance(
            self._estimates_and_sums(fit, self.queries)[1]
        )
        tail = (1 - coverage) / 2
        if simultaneous:
            tail = self._simultaneous_tail([(fit, np.arange(len(p)))], variance, tail)
        z = -ndtri(tail)
        k = z**2 * variance * relative_weight
        centre, half = p + k / 2, np.sqrt(k * p * (1 - p) + k**2 / 4)
        low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
        # The share of a residual's variance, p (1 - p), that is a new level's own rate.
        new_levels = gap_errors(self.model, self.queries)[1]
        rates = self.model.base_rates
        share = ratio(np.sum(new_levels**2, axis=1), rates @ (1 - rates))
        unseen = z * np.sqrt(share[:, None] * p * (1 - p))
        low, high = p - np.hypot(p - low, unseen), p + np.hypot(high - p, unseen)
        return np.dstack([low, high]).clip(0, 1)

    def _class_weights(self) -> tuple[Array, Array]:
        """Return the mean weight of a row in each class, and of one outside it."""
        training, labels = self.model.training, self.model.training.targets
        keys, rows = training.keys, self.covariance.rows
        row_weights = keys.weights * rows.on_model_keys(rows.variances)
        squares = training.weights * row_weights[training.key_of_row]
        mass = np.bincount(labels, training.weights, training.values.shape[1])
        squares = np.bincount(labels, squares, len(mass))
        others = ratio(squares.sum() - squares, mass.sum() - mass)
        return np.where(mass > 0, ratio(squares, mass), others), others


@cached
def _two_valued(model: WindowModel) -> list[tuple[int, Array, WindowModel]]:
    """Return (position, the two values, a classifier) for each binary target.

    Where no row has had the rare value, the residuals are 0 and understate the noise.
    """
    training, choice, binary = model.training, model.choice, []
    if choice.correlation or training.settings.robust_steps:
        return []
    settings = replace(training.settings, classes=True, degree=0)
    for target, column in enumerate(training.values.T):
        values = np.unique(training.keys.values[:, target])
        if values.tolist() in ([0], [1]):  # an event that never happened, or always
            values = np.array([0.0, 1.0])
        if len(values) == 2:
            rows = replace(
                training, values=1.0 * (column[:, None] == values), settings=settings
            )
            binary.append((target, values, WindowModel(rows, WindowFit(choice))))
    return binary


def _stretched(ends: Array, estimates: Array) -> Array:
    """Extend intervals to include their estimates."""
    low, high = ends[..., 0], ends[..., 1]
    return np.dstack([np.minimum(low, estimates), np.maximum(high, estimates)])
