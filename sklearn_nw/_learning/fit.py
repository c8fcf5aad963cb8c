"""A fitted model, with what it learns about its own errors when first asked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from .._ground.arrays import Array
from .._ground.keys import Queries
from .._ground.threads import Workers, serial_blas
from .._statistics.noise import Noise
from .._statistics.polynomial import LocalPolynomial
from .._statistics.smoother import Smoother
from .problem import Problem
from .scores import Scorer
from .search import SUBSET, Choice, Search, every_row_is_cheap
from .training import Training

# Up to this many features, a local parabola is steady enough to measure the bias.
_MOST_QUADRATIC = 3
_UNDERSMOOTHING = 0.6


class Fit:
    def __init__(self, training: Training, choice: Choice) -> None:
        self.training, self.choice = training, choice
        self.rows = training.rows(choice)
        self.smoother = self.rows.smoother
        self._noise: Noise | None = None

    def noise(self, workers: Workers) -> Noise:
        if self._noise is None:
            with serial_blas:
                self._noise = self._learn_noise(workers)
        return self._noise

    def _learn_noise(self, workers: Workers) -> Noise:
        """Give the residuals' size its own bandwidth: it varies unlike the mean."""
        training, smoother = self.training, self.smoother
        problem = self._probes()
        if len(problem.keys) < 2 and not problem.kept.any():
            raise ValueError(
                "The noise cannot be estimated from one distinct training row."
            )
        if smoother.on_empty != "nearest":
            smoother = replace(smoother, on_empty="mean")
        keys = training.keys.take(problem.probes)
        residuals = keys.values - smoother.predict(problem.queries, workers)
        kept = problem.kept[problem.probes]
        sizes = Problem.of(
            replace(keys, values=np.abs(residuals)), training.geometry, kept
        )
        window = smoother.window.gaussian()
        search = Search(sizes, window, training.spread, "mean", workers)
        choice = (
            search.per_feature() if training.geometry.per_feature else search.shared()
        )
        window = replace(window, bandwidth=choice.bandwidth)
        local = Smoother(
            replace(keys, values=residuals), window, "mean", smoother.free_algorithm
        )
        n_tuned = sum(np.isfinite(c.bandwidth).sum() for c in (self.choice, choice))
        return Noise(local, sizes.queries, int(n_tuned), workers)

    def _probes(self) -> Problem:
        problem = self.training.problem
        return (
            problem
            if every_row_is_cheap(problem, self.smoother.window)
            else problem.probed(SUBSET)
        )

    def standard_error(
        self, queries: Queries, workers: Workers, smoother: Smoother | None = None
    ) -> Array:
        norms = self.rows.weight_norms(smoother or self.smoother, queries, workers)
        return norms[:, None] * self.noise(workers).deviation(queries, workers)

    def prediction_interval(
        self, queries: Queries, coverage: float, workers: Workers
    ) -> Array:
        centre = self.smoother.predict(queries, workers)
        half = self.noise(workers).half_width(queries, coverage, workers)
        return np.stack([centre - half, centre + half], axis=-1)

    def confidence_interval(
        self, queries: Queries, coverage: float, workers: Workers
    ) -> Array:
        """Bound the mean about a fit with less bias, and stretch to the estimate."""
        estimate, reference = (
            self.smoother.predict(queries, workers),
            self._less_biased(),
        )
        centre = reference.predict(queries, workers)
        half = ndtri((1 + coverage) / 2) * self.standard_error(
            queries, workers, reference
        )
        ends = np.minimum(centre - half, estimate), np.maximum(centre + half, estimate)
        return np.stack(ends, axis=-1)

    def _less_biased(self) -> Smoother:
        smoother, training = replace(self.smoother, on_empty="nearest"), self.training
        used = np.count_nonzero(
            np.isfinite(self.choice.bandwidth) * np.ones(training.n_features)
        )
        if (
            training.geometry.has_slopes
            and training.settings.degree < 2
            and used <= _MOST_QUADRATIC
        ):
            return LocalPolynomial(
                smoother.keys, smoother.window, "nearest", smoother.algorithm, 2
            )
        return replace(smoother, window=smoother.window.widened(_UNDERSMOOTHING))

    def quantiles(self, queries: Queries, levels: Array, workers: Workers) -> Array:
        centre = self.smoother.predict(queries, workers)[:, :, None]
        quantiles = centre + self.noise(workers).quantiles(queries, levels, workers)
        if self.training.settings.degree:
            return quantiles
        values = self.smoother.keys.values  # a weighted mean never leaves their range
        return quantiles.clip(values.min(axis=0)[:, None], values.max(axis=0)[:, None])

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        """Return the search's leave-one-out error at multiples of the bandwidth."""
        smoother, degree = self.smoother, self.training.settings.degree
        error = Scorer(
            self._probes(),
            smoother.window,
            smoother.on_empty,
            workers,
            degree,
            self.choice.alpha,
        )
        return np.array([error(log) for log in np.log(factors)])
