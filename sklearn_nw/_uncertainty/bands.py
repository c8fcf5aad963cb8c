"""How far an estimate may be from the truth: standard errors and confidence bands."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from .._local.model import WindowFit, WindowModel
from .._smoothers.gradient import check_slopes, slope_weights, slopes
from .._smoothers.mean import Attention, Smoother
from .._training.model import Outlook, cached
from .._utils.arrays import Array, even_slices, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries
from .covariance import Deviation, covariance_of
from .gaps import gap_errors
from .less_biased import less_biased_fits
from .remote import remote_errors
from .row_noise import Level

# These place a simultaneous band's 95% width to about a hundredth.
_DRAWS = 1000


class Bands:
    """The errors at some queries. Results have a target axis, the second."""

    def __init__(self, model: WindowModel, queries: Queries, workers: Workers) -> None:
        self.model, self.queries, self._workers = model, queries, workers
        self.covariance = covariance_of(model, workers)

    @property
    def workers(self) -> Workers:
        """Those for one more of the few passes over the queries."""
        return self._workers.part(0.4)

    @cached_property
    def estimates(self) -> Array:
        return self.model.estimate(self.queries, self.workers)

    @cached_property
    def level(self) -> Level:
        return self.covariance.level(self.queries, self.workers)

    @property
    def noise(self) -> Array:
        """The standard deviation of one row at each query."""
        return self.level.value * np.sqrt(self.level.one_row)

    def _error(self, sums: Array) -> Deviation:
        """Return the error of the estimates, with that of gaps in the queries."""
        error, freedom = self.covariance.error(sums, self.level)
        gaps, new_levels = gap_errors(self.model, self.queries, self.workers)
        # A gap adds to each row's noise. No number of rows tells a new level's effect.
        growth = np.hypot(1, ratio(gaps, self.noise))
        return Deviation(np.hypot(growth * error, new_levels), freedom)

    def _fitted(self, fit: Smoother, queries: Queries) -> tuple[Array, Array]:
        return self.covariance.estimates_and_sums(fit, queries, self.workers)

    def standard_error(self) -> Array:
        return self._error(self._fitted(self.model.smoother, self.queries)[1]).value

    def slope_errors(self, gradient: Array) -> Array:
        """Return the root mean squared errors of the model's gradient.

        Its bias is taken as its distance from the slope of a fit with less of it.
        """

        def of_slopes(source: Smoother, attention: Attention) -> Array:
            each = slope_weights(source, attention)
            return np.stack([self.covariance.sums(w, attention.keys) for w in each], 1)

        smoother = self.model.smoother
        known = check_slopes(smoother.window, self.queries)
        shape = len(known), self.covariance.n_sums
        sums = smoother.per_query(self.queries, of_slopes, shape, self.workers)
        each = [self.covariance.error(s, self.level) for s in sums.swapaxes(0, 1)]
        # Few subjects tell their own scatter poorly, so widen as Student's t would.
        errors = np.dstack([e * stdtrit(freedom, 0.975) / 1.96 for e, freedom in each])
        # What a ridge takes off a coefficient, it must not take off its error.
        kept = self.model.kept_shares(self.queries, self.workers)[:, None]
        unshrunk = np.where(kept > 0, ratio(errors, kept), np.inf)
        fit = less_biased_fits(self.model, self.workers)[0]
        better = fit.per_query(self.queries, slopes, errors.shape[1:], self.workers)
        bias = gradient - self.model.by_feature(better, known)
        return np.hypot(self.model.by_feature(unshrunk, known), bias)

    def confidence_interval(self, coverage: float, simultaneous: bool) -> Array:
        """Bound the mean about a fit with less bias, and stretch to the estimate.

        This is robust bias correction (Calonico, Cattaneo and Farrell, 2018). For a
        target with two values, it also takes in Wilson's interval for their rate.
        """
        estimate = self.estimates
        centre = np.empty_like(estimate)
        sums = np.empty((len(estimate), self.covariance.n_sums))
        rest, parts = np.arange(len(estimate)), []
        for fit in (fits := less_biased_fits(self.model, self.workers)):
            centre[rest], sums[rest] = self._fitted(fit, self.queries.take(rest))
            # A fit that is noisier than a single row says too little about the bias.
            variance = self.covariance.variance(sums[rest])
            most = self.level.one_row[rest] * (1 + 1e-9)  # rounding must not tip a tie
            steady = (fit is fits[-1]) | (variance <= most)[:, 0]
            parts += [(fit, rest[steady])] * int(steady.any())
            if not len(rest := rest[~steady]):
                break
        tail = (1 - coverage) / 2
        if simultaneous:
            tail = self._tail_for_all(parts, self.covariance.variance(sums), tail)
        error, freedom = self._error(sums)
        model, queries = self.model, self.queries
        outlook = Outlook(estimate, model.distances.of(queries, self.workers))
        remote = remote_errors(model, queries, outlook, self.noise, self.workers)
        half = np.hypot(stdtrit(freedom, tail) * error, ndtri(tail) * remote)
        bounds = self.model.training.bounds[:, :, None]
        ends = centre[:, :, None].clip(*bounds) + half[:, :, None] * [-1, 1]
        for target, (low, high), twin in _two_valued(self.model, self.workers):
            rates = Bands(twin, self.queries, self.workers)
            wilson = low + (high - low) * rates._wilson(coverage, simultaneous)[:, 1]
            both = np.hstack([ends[:, target], wilson]).clip(low, high)
            ends[:, target] = np.column_stack([both.min(axis=1), both.max(axis=1)])
        return _stretched(ends, estimate).clip(*bounds)

    def _tail_for_all(
        self, parts: list[tuple[Smoother, Array]], variance: Array, tail: float
    ) -> float:
        """Return the tail at each query that leaves ``tail`` for any of them.

        Each fit smooths draws of noise, and each draw's largest error is noted.
        """
        bonferroni = tail / len(variance)
        if 2 * tail * _DRAWS < 10:  # too few draws would lie beyond
            return bonferroni
        rng, largest = np.random.default_rng(0), np.zeros(_DRAWS)
        quiet, n_keys = self.workers.quiet(), len(self.model.training.keys)
        for draws in even_slices(_DRAWS, min(2**19 // n_keys, 250)):
            noise = self.covariance.draw(rng, draws.stop - draws.start)
            for fit, rows in parts:
                noisy = replace(fit, keys=replace(fit.keys, values=noise))
                for block in even_slices(len(rows), 2**19 // noise.shape[1]):
                    errors = noisy.predict(self.queries.take(rows[block]), quiet)
                    scores = ratio(np.abs(errors), np.sqrt(variance[rows[block]]))
                    largest[draws] = np.maximum(largest[draws], scores.max(axis=0))
        return np.clip(ndtr(-np.quantile(largest, 1 - 2 * tail)), bonferroni, tail)

    def class_interval(self, shares: Array, coverage: float) -> Array:
        """Bound each class's probability, and stretch to its estimate in ``shares``."""
        return _stretched(self._wilson(coverage, simultaneous=False), shares)

    def _wilson(self, coverage: float, simultaneous: bool) -> Array:
        """Return Wilson's (1927) interval, which holds for rare classes too.

        It is taken in a narrower window, for less bias, by its effective rows.
        """
        fit = less_biased_fits(self.model, self.workers)[-1]
        p = self.model.estimate_by(fit, self.queries, self.workers).clip(0, 1)
        own, others = self._class_weights()
        # A class whose rows are heavy moves its share by more with each of them.
        heaviness = ((1 - p) * own + p * others) / (p @ own)[:, None]
        variance = self.covariance.variance(self._fitted(fit, self.queries)[1])
        tail = (1 - coverage) / 2
        if simultaneous:
            tail = self._tail_for_all([(fit, np.arange(len(p)))], variance, tail)
        z = -ndtri(tail)
        k = z**2 * variance * heaviness
        centre, half = p + k / 2, np.sqrt(k * p * (1 - p) + k**2 / 4)
        low, high = (centre - half) / (1 + k), (centre + half) / (1 + k)
        # The share of a residual's variance, p (1 - p), that is a new level's own rate.
        new_levels = gap_errors(self.model, self.queries, self.workers)[1]
        rates = self.model.base_rates
        share = ratio(np.sum(new_levels**2, axis=1), rates @ (1 - rates))
        unseen = z * np.sqrt(share[:, None] * p * (1 - p))
        low, high = p - np.hypot(p - low, unseen), p + np.hypot(high - p, unseen)
        return np.dstack([low, high]).clip(0, 1)

    def _class_weights(self) -> tuple[Array, Array]:
        """Return the usual weight of a row in each class, and of one outside it."""
        training, labels = self.model.training, self.model.training.targets
        keys, rows = training.keys, self.covariance.rows
        row_weights = keys.weights * rows.on_model_keys(rows.variances)
        squares = training.weights * row_weights[training.key_of_row]
        mass = np.bincount(labels, training.weights, training.values.shape[1])
        squares = np.bincount(labels, squares, len(mass))
        others = ratio(squares.sum() - squares, mass.sum() - mass)
        return np.where(mass > 0, ratio(squares, mass), others), others


@cached
def _two_valued(
    model: WindowModel, workers: Workers
) -> list[tuple[int, Array, WindowModel]]:
    """Return each target that has two values, those, and a classifier of them.

    Where no row has had the rare one, the misses are 0 and tell nothing of its noise.
    """
    training, choice, found = model.training, model.choice, []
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
            found.append((target, values, WindowModel(rows, WindowFit(choice))))
    return found


def _stretched(ends: Array, estimates: Array) -> Array:
    low, high = ends[..., 0], ends[..., 1]
    return np.dstack([np.minimum(low, estimates), np.maximum(high, estimates)])
