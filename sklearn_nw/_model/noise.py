"""The size and shape of the noise near a query, from leave-one-out residuals."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._engines.columns import WeightedColumns
from .._selection.search import search_widths
from .._selection.validation_set import ValidationSet, capped
from .._selection.width_error import WidthError
from .._smoothers.mean import Attention, Smoother
from .._utils.arrays import Array, Bandwidth, ratio, weighted_quantiles
from .._utils.threads import Workers
from .._utils.validation import warn_unreliable
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .lattice import along_lattice

# How many rows' worth of trust goes to the global size, and to the global shape. A few
# residuals tell a size, while a tail takes dozens.
_SIZE_PRIOR, _SHAPE_PRIOR = 3.0, 20.0
# The global shape is kept as this many quantiles, which resolves half a percent.
_SHAPE_POINTS = 200

_PILOT = 1500
"""The rows that choose the widths for the size, which needs less detail than a mean."""


class Noise:
    """A smoother whose values are the sizes of leave-one-out residuals."""

    def __init__(
        self,
        window: Window,
        algorithm: str,
        points: Array,
        sizes: Array,
        weights: Array,
        bandwidth: Bandwidth,
        n_scores: int,
        scores: Array,
        shape: Array,
        draws: Array | None = None,
        bands: ArrayLike = (0.0,),
    ) -> None:
        """Take a calibration. Its names are part of the pickle format."""
        keys = Keys(points, sizes, weights, np.ones(len(weights), dtype=np.intp))
        window = replace(window.gaussian(), bandwidth=bandwidth)
        self.smoother = Smoother(keys, window, "mean", algorithm)
        self._unit = sizes.max(axis=0)
        sizes = ratio(sizes, self._unit)
        self._columns = WeightedColumns(
            weights, np.hstack([sizes, sizes**2]), squares=True
        )
        self._draws = np.ones(len(weights)) if draws is None else draws
        # A key's weight is spread over its draws, so their squares sum to this.
        self._columns.squared_weights = weights**2 / self._draws
        self._mean_size = np.average(sizes, axis=0, weights=weights)
        self._bands = np.asarray(bands)
        self._shape = shape
        """The mean square of a size over its local mean."""
        self._n_scores, self.scores = n_scores, scores
        """Each residual over the scale that the other rows give it."""
        self._multiples: dict[float, Array] = {}

    def _local(self, queries: Queries, workers: Workers) -> tuple[Array, Array, Array]:
        """Return the local size, the local mean square, and the trust in the latter."""

        def compute(smoother: Smoother, part: Queries) -> tuple[Array, Array]:
            sums = smoother.engines.sums(part, self._columns, workers).sums
            assert sums.squares is not None
            count = ratio(sums.totals[:, 0] ** 2, sums.squares)
            nowhere = np.zeros(len(part), dtype=bool)
            return np.column_stack([count, sums.means()]), nowhere

        local = self.smoother.with_fallback(queries, compute)
        trust = local[:, :1] / (local[:, :1] + _SIZE_PRIOR)
        sizes, squares = np.hsplit(local[:, 1:].clip(0), 2)
        return trust * sizes + (1 - trust) * self._mean_size, squares, trust

    def scale(self, queries: Queries, workers: Workers) -> Array:
        """Return the mean absolute residual near each query."""
        return self._unit * self._local(queries, workers)[0]

    def deviation(self, queries: Queries, workers: Workers) -> tuple[Array, Array]:
        """Return the root mean square residual near each query, and its rows."""
        sizes, squares, trust = self._local(queries, workers)
        squares = trust * squares + (1 - trust) * self._shape * sizes**2
        return self._unit * np.sqrt(squares), _SIZE_PRIOR / (1 - trust)

    def ends(self, queries: Queries, coverage: float, workers: Workers) -> Array:
        """Return (queries, targets, 2) offsets that held this share of left-out rows.

        This is locally weighted conformal prediction (Lei et al., 2018).
        """
        level = self._conformal_level(coverage)
        if level not in self._multiples:
            half = self._global_quantiles(np.abs(self.scores), np.array([level]))
            self._multiples[level] = half * [-1, 1]
        return self.scale(queries, workers)[:, :, None] * self._multiples[level]

    def skewed_ends(self, queries: Queries, coverage: float, workers: Workers) -> Array:
        """Return (queries, 1, 2) offsets, with equal shares below and above.

        The tails are taken in overlapping bands of the first feature, and interpolated.
        """
        keys, knots = self.smoother.keys, self._bands
        level = self._conformal_level(coverage, len(knots))
        along, tails = keys.points[:, 0], np.array([1 - level, 1 + level]) / 2
        bands = np.array([np.interp(along, knots, hat) for hat in np.eye(len(knots))])
        multiples = weighted_quantiles(self.scores[:, 0], bands * keys.weights, tails)
        ends = [np.interp(queries.points[:, :1], knots, end) for end in multiples.T]
        return self.scale(queries, workers)[:, :, None] * np.dstack(ends)

    def _conformal_level(self, coverage: float, n_bands: int = 1) -> float:
        """Return the share of the scores to hold, with one more row in each band."""
        n = self._n_scores
        if coverage * (1 + 1 / n) > 1 + 1e-12:
            warn_unreliable(
                f"{n} rows cannot calibrate coverage={coverage}, so the interval holds "
                f"about {n / (n + 1):.3f}. Ask for less."
            )
        return min(coverage * (1 + n_bands / n), 1.0)

    def _global_quantiles(self, columns: Array, levels: Array) -> Array:
        weights = self.smoother.keys.weights
        return np.array([weighted_quantiles(c, weights, levels) for c in columns.T])

    @cached_property
    def _global_shape(self) -> Array:
        levels = (np.arange(_SHAPE_POINTS) + 0.5) / _SHAPE_POINTS
        return self._global_quantiles(self.scores, levels)

    def quantiles(self, queries: Queries, levels: Array, workers: Workers) -> Array:
        """Return the residuals' quantiles, of shape (queries, targets, levels)."""
        shapes = self._global_shape

        def of_scores(_: Smoother, attention: Attention) -> Array:
            a = attention.weights
            squares = a**2 / self._draws[attention.keys]
            counts = ratio(a, squares.sum(axis=1, keepdims=True))
            prior = np.full((len(a), _SHAPE_POINTS), _SHAPE_PRIOR / _SHAPE_POINTS)
            weights = np.hstack([counts, prior])
            pools = np.hstack([self.scores[attention.keys].T, shapes])
            return np.stack(
                [weighted_quantiles(p, weights, levels) for p in pools], axis=1
            )

        scores = along_lattice(
            self.smoother, queries, of_scores, (len(shapes), len(levels)), workers
        )
        return self.scale(queries, workers)[:, :, None] * scores


class Residuals(NamedTuple):
    """What left-out keys missed by."""

    keys: Keys
    """Their values are the residuals."""
    exclusion: Exclusion
    n_subjects: int | None


def calibrate(
    residuals: Residuals,
    window: Window,
    spread: Array,
    n_tuned: int,
    workers: Workers,
    largest_size: Array | float = np.inf,
    least_width: Bandwidth = 0.0,
) -> dict[str, Any]:
    """Return the arguments of ``Noise``, for a fit that tuned ``n_tuned`` parameters.

    The residuals' size gets its own bandwidth, since it varies unlike the mean.
    """
    (keys, exclusion, n_subjects), window = residuals, window.gaussian()
    sizes = np.minimum(np.abs(keys.values), largest_size)
    weights = capped(keys.weights, exclusion)
    validation = ValidationSet.of(
        replace(keys, values=sizes, weights=weights), window.metric, exclusion
    )
    error = WidthError(validation, window, "mean", workers)
    bandwidth = search_widths(error, spread, n_keys=_PILOT).bandwidth
    draws = np.minimum(exclusion.draws.round(), keys.counts)
    n_scores = int(draws.sum())
    calibration: dict[str, Any] = {
        "points": keys.points,
        "sizes": sizes,
        "weights": weights,
        "bandwidth": np.maximum(bandwidth, least_width),
        "n_scores": n_scores,
        "scores": keys.values,
        "shape": None,
        "draws": draws,
    }
    # The bandwidths were tuned on these rows, so new rows miss by more: by the root of
    # Akaike's final prediction error, (n + p) / (n - p).
    n_tuned += int(np.isfinite(bandwidth).sum())
    tuned = min(n_tuned / (n_subjects or n_scores), 0.5)
    scale = Noise(window, "auto", **calibration).scale(validation.queries, workers)
    scale /= np.sqrt((1 + tuned) / (1 - tuned))
    shape = np.average(ratio(sizes, scale) ** 2, axis=0, weights=weights)
    return {**calibration, "scores": ratio(keys.values, scale), "shape": shape}
