"""A fitted model, with what it learns about its own errors when first asked."""

from __future__ import annotations

from collections.abc import Iterator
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
from .scores import Scorer, scored_fallback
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
        on_empty = scored_fallback(smoother.on_empty)
        if on_empty != smoother.on_empty:  # a copy would build its engines again
            smoother = replace(smoother, on_empty=on_empty)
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

    def standard_error(self, queries: Queries, workers: Workers) -> Array:
        norms = self.rows.weight_norms(self.smoother, queries, workers)
        return norms[:, None] * self.noise(workers).deviation(queries, workers)

    def _leverage(self, queries: Queries, workers: Workers) -> Array:
        """Return how much a polynomial that extrapolates magnifies the noise, or 1."""
        if not self.training.settings.degree:
            return np.ones((len(queries), 1))
        return np.maximum(self.rows.weight_norms(self.smoother, queries, workers), 1.0)[
            :, None
        ]

    def prediction_interval(
        self, queries: Queries, coverage: float, workers: Workers
    ) -> Array:
        centre = self.smoother.predict(queries, workers)
        half = self.noise(workers).half_width(queries, coverage, workers)
        half *= self._leverage(queries, workers)
        return np.stack([centre - half, centre + half], axis=-1)

    def confidence_interval(
        self, queries: Queries, coverage: float, workers: Workers
    ) -> Array:
        """Bound the mean about a fit with less bias, and stretch to the estimate."""
        estimate = self.smoother.predict(queries, workers)
        centre, norms = np.empty_like(estimate), np.full(len(queries), np.inf)
        for reference in self._less_biased():
            # A fit that is noisier than a single row says too little about the bias.
            rest = np.flatnonzero(norms > 1)
            if len(rest):
                centre[rest] = reference.predict(queries.take(rest), workers)
                norms[rest] = self.rows.weight_norms(
                    reference, queries.take(rest), workers
                )
        deviation = self.noise(workers).deviation(queries, workers)
        half = ndtri((1 + coverage) / 2) * norms[:, None] * deviation
        ends = np.minimum(centre - half, estimate), np.maximum(centre + half, estimate)
        return np.stack(ends, axis=-1)

    def _less_biased(self) -> Iterator[Smoother]:
        """Yield fits with less bias than this one, the least biased first."""
        smoother, training = replace(self.smoother, on_empty="nearest"), self.training
        widths = np.broadcast_to(self.choice.bandwidth, training.n_features)
        if (
            training.geometry.has_slopes
            and np.isfinite(widths).sum() <= _MOST_QUADRATIC
        ):
            for degree in range(2, training.settings.degree, -1):
                yield LocalPolynomial(
                    smoother.keys,
                    smoother.window,
                    "nearest",
                    smoother.algorithm,
                    degree,
                )
        yield replace(smoother, window=smoother.window.widened(_UNDERSMOOTHING))

    def quantiles(self, queries: Queries, levels: Array, workers: Workers) -> Array:
        centre = self.smoother.predict(queries, workers)[:, :, None]
        offsets = self.noise(workers).quantiles(queries, levels, workers)
        if self.training.settings.degree:
            return centre + offsets * self._leverage(queries, workers)[:, :, None]
        values = self.smoother.keys.values  # a weighted mean never leaves their range
        return (centre + offsets).clip(
            values.min(axis=0)[:, None], values.max(axis=0)[:, None]
        )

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
