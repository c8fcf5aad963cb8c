"""Standard errors, intervals and quantiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._selection.correlated import correlated_norms
from .._smoothers.mean import Attention, Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .lattice import along_lattice
from .noise import Noise
from .training import Training

# Up to this many features, a local parabola is steady enough to measure the bias.
_MOST_QUADRATIC = 3
# Bias goes as h², so this factor on the width leaves about a third of it.
_UNDERSMOOTHING = 0.6


@dataclass(frozen=True)
class Uncertainty:
    """A smoother with its calibrated noise. Results have a target axis, the second."""

    training: Training
    smoother: Smoother
    noise: Noise
    queries: Callable[[Any], Queries]
    correlation: tuple[float, Array] | None

    def _with_norms(
        self, smoother: Smoother, queries: Queries, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the estimates, and their noise over one row's."""
        if not self.correlation:
            return smoother.predict_with_norms(
                queries, self.training.squared_shares, workers
            )
        rho = self.correlation[0]

        def norm(source: Smoother, attention: Attention) -> Array:
            x = source.keys.points[attention.keys, 0]
            return correlated_norms(x, source.key_weights(attention), rho)

        norms = along_lattice(smoother, queries, norm, (), workers)
        return smoother.predict(queries, workers), norms[:, None]

    def standard_error(self, X: Any, workers: Workers) -> Array:
        _, norms = self._with_norms(self.smoother, self.queries(X), workers)
        return norms * self._deviation(self.queries(X), workers)

    def _deviation(self, queries: Queries, workers: Workers) -> Array:
        # Residuals lack the slow part of correlated noise, which the fit has absorbed.
        if self.correlation:
            return np.sqrt(self.correlation[1])
        return self.noise.deviation(queries, workers)

    def _with_leverage(self, queries: Queries, workers: Workers) -> tuple[Array, Array]:
        """Return the estimates, and how much extrapolating magnifies their noise."""
        if not self.training.settings.degree:
            return self.smoother.predict(queries, workers), np.ones((len(queries), 1))
        estimates, norms = self._with_norms(self.smoother, queries, workers)
        return estimates, np.maximum(norms, 1.0)

    def prediction_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        queries = self.queries(X)
        centre, leverage = self._with_leverage(queries, workers)
        half = leverage * self.noise.half_width(queries, coverage, workers)
        return np.stack([centre - half, centre + half], axis=-1)

    def confidence_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        """Bound the mean about a fit with less bias, and stretch to the estimate.

        This is robust bias correction (Calonico, Cattaneo and Farrell, 2018).
        """
        queries = self.queries(X)
        estimate = self.smoother.predict(queries, workers)
        centre, norms = np.empty_like(estimate), np.full((len(queries), 1), np.inf)
        for reference in self._less_biased():
            # A fit that is noisier than a single row says too little about the bias.
            rest = np.flatnonzero(norms > 1)
            if len(rest):
                centre[rest], norms[rest] = self._with_norms(
                    reference, queries.take(rest), workers
                )
        deviation = self._deviation(queries, workers)
        half = ndtri((1 + coverage) / 2) * norms * deviation
        ends = np.minimum(centre - half, estimate), np.maximum(centre + half, estimate)
        return np.stack(ends, axis=-1)

    def _less_biased(self) -> Iterator[Smoother]:
        """Yield fits with less bias than this one, the least biased first."""
        smoother, training = replace(self.smoother, on_empty="nearest"), self.training
        keys, window = smoother.keys, smoother.window
        widths = np.broadcast_to(window.bandwidth, training.n_features)
        if training.metric.has_slopes and np.isfinite(widths).sum() <= _MOST_QUADRATIC:
            for degree in range(2, training.settings.degree, -1):
                yield LocalPolynomial(
                    keys, window, "nearest", smoother.algorithm, degree
                )
        yield replace(smoother, window=window.widened(_UNDERSMOOTHING))

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array:
        queries = self.queries(X)
        centre, leverage = (
            part[:, :, None] for part in self._with_leverage(queries, workers)
        )
        offsets = self.noise.quantiles(queries, levels, workers)
        if self.training.settings.degree:
            return centre + offsets * leverage
        values = self.smoother.keys.values.T  # a weighted mean never leaves their range
        low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        return (centre + offsets).clip(low, high)
