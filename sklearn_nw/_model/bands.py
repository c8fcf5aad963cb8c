"""How far the estimate may be from the true mean: standard errors and bands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from .._selection.correlated import correlated_norms
from .._smoothers.mean import Attention, Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .lattice import along_lattice

if TYPE_CHECKING:
    from .window_model import WindowModel

# Up to this many features, a local parabola is steady enough to measure the bias.
_MOST_QUADRATIC = 3
# Bias goes as h², so this factor on the width leaves about a third of it.
_UNDERSMOOTHING = 0.6


@dataclass(frozen=True)
class Bands:
    """Results have a target axis, the second."""

    model: WindowModel
    workers: Workers

    def with_norms(self, smoother: Smoother, queries: Queries) -> tuple[Array, Array]:
        """Return the estimates, and their noise over one row's."""
        if not (correlation := self.model.choice.correlation):
            shares = self.model.training.squared_shares
            return smoother.predict_with_norms(queries, shares, self.workers)

        def norm(source: Smoother, attention: Attention) -> Array:
            x = source.keys.points[attention.keys, 0]
            return correlated_norms(x, source.key_weights(attention), correlation[0])

        norms = along_lattice(smoother, queries, norm, (), self.workers)
        return smoother.predict(queries, self.workers), norms[:, None]

    def _deviation(self, queries: Queries) -> Array:
        """Return the standard deviation of one row's noise at each query."""
        intervals = self.model.intervals(self.workers)
        # Residuals lack the slow part of correlated noise, which the fit has absorbed.
        if correlation := self.model.choice.correlation:
            deviation = np.tile(np.sqrt(correlation[1]), (len(queries), 1))
        else:
            deviation = intervals.noise.deviation(queries, self.workers)
        for rows, _, growth in intervals.costly_gaps(queries, self.workers):
            deviation[rows] *= growth
        return deviation

    def standard_error(self, X: Any) -> Array:
        queries = self.model.queries(X)
        deviation = self._deviation(queries)
        return deviation * self.with_norms(self.model.smoother, queries)[1]

    def confidence_interval(self, X: Any, coverage: float) -> Array:
        """Bound the mean about a fit with less bias, and stretch to the estimate.

        This is robust bias correction (Calonico, Cattaneo and Farrell, 2018).
        """
        queries = self.model.queries(X)
        deviation = self._deviation(queries)
        estimate = self.model.estimate(queries, self.workers)
        centre, norms = np.empty_like(estimate), np.full((len(queries), 1), np.inf)
        for fit in self._less_biased():
            # A fit that is noisier than a single row says too little about the bias.
            rest = np.flatnonzero(norms > 1)
            if len(rest):
                centre[rest], norms[rest] = self.with_norms(fit, queries.take(rest))
        half = ndtri((1 + coverage) / 2) * norms * deviation
        ends = np.minimum(centre - half, estimate), np.maximum(centre + half, estimate)
        return np.stack(ends, axis=-1)

    def _less_biased(self) -> Iterator[Smoother]:
        """Yield fits with less bias than this one, the least biased first."""
        smoother = replace(self.model.smoother, on_empty="nearest")
        training, keys, window = self.model.training, smoother.keys, smoother.window
        widths = np.broadcast_to(window.bandwidth, training.n_features)
        if training.metric.has_slopes and np.isfinite(widths).sum() <= _MOST_QUADRATIC:
            for degree in range(2, training.settings.degree, -1):
                yield LocalPolynomial(
                    keys, window, "nearest", smoother.algorithm, degree
                )
        yield replace(smoother, window=window.widened(_UNDERSMOOTHING))
