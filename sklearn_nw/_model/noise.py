"""The size and shape of the noise near a query, from leave-one-out residuals."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._engines.columns import WeightedColumns
from .._selection.search import Search
from .._selection.validation_set import ValidationSet, capped
from .._selection.width_error import scored_fallback
from .._smoothers.mean import Attention, Smoother
from .._smoothers.robust import CUT_OFF, weighted_median
from .._utils.arrays import Array, Bandwidth, ratio
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .lattice import along_lattice
from .training import Training

# How many rows' worth of trust goes to the global size, and to the global shape. A few
# residuals tell a size, while a tail takes dozens.
_SIZE_PRIOR, _SHAPE_PRIOR = 3.0, 20.0
# The global shape is kept as this many quantiles, which resolves half a percent.
_SHAPE_POINTS = 200


_PILOT = 1500
"""The rows that choose the widths for the size, which needs less detail than a mean."""


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return, for each row of weights, the least value that reaches each level."""
    order = np.argsort(values)
    reached = weights.take(order, axis=1).cumsum(axis=1)
    return values[order[[row.searchsorted(levels * row[-1]) for row in reached]]]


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
        self._multiples: dict[float, Array] = {}
        self._bands, self._shape = np.asarray(bands), shape
        """The mean square of a size over its local mean."""
        self._n_scores, self.scores = n_scores, scores
        """Each residual over the scale that the other rows give it."""

    def _local(self, queries: Queries, workers: Workers) -> tuple[Array, Array, Array]:
        """Return the local size, the local mean square, and the trust in the latter."""

        def compute(smoother: Smoother, part: Queries) -> tuple[Array, Array]:
            sums = smoother.engines.sums(part, self._columns, workers).sums
            assert sums.squares is not None
            count = ratio(sums.totals[:, 0] ** 2, sums.squares)
            return np.column_stack([count, sums.means()]), np.zeros(
                len(part), dtype=bool
            )

        local = self.smoother.with_fallback(queries, compute)
        trust = local[:, :1] / (local[:, :1] + _SIZE_PRIOR)
        sizes, squares = np.hsplit(local[:, 1:].clip(0), 2)
        return trust * sizes + (1 - trust) * self._mean_size, squares, trust

    def scale(self, queries: Queries, workers: Workers) -> Array:
        """Return the mean absolute residual near each query."""
        return self._unit * self._local(queries, workers)[0]

    def deviation(self, queries: Queries, workers: Workers) -> Array:
        """Return the root mean square residual near each query."""
        sizes, squares, trust = self._local(queries, workers)
        shape = self._shape
        return self._unit * np.sqrt(trust * squares + (1 - trust) * shape * sizes**2)

    def half_width(self, queries: Queries, coverage: float, workers: Workers) -> Array:
        """Return the half width that held this share of the left-out rows.

        This is locally weighted conformal prediction (Lei et al., 2018).
        """
        level = self._conformal_level(coverage)
        if level not in self._multiples:
            levels = np.array([min(level, 1)])
            self._multiples[level] = self._global_quantiles(
                np.abs(self.scores), levels
            )[:, 0]
        return self.scale(queries, workers) * self._multiples[level]

    def ends(self, queries: Queries, coverage: float, workers: Workers) -> Array:
        """Return (queries, 1, 2) offsets, with equal shares below and above.

        The tails are taken in overlapping bands of the first feature, and interpolated.
        """
        keys, knots = self.smoother.keys, self._bands
        allowance = len(knots) * (self._conformal_level(coverage) - coverage)
        level, along = min(coverage + allowance, 1), keys.points[:, 0]
        bands = np.array([np.interp(along, knots, hat) for hat in np.eye(len(knots))])
        multiples = weighted_quantiles(
            self.scores[:, 0],
            bands * keys.weights,
            np.array([1 - level, 1 + level]) / 2,
        )
        ends = [np.interp(queries.points[:, :1], knots, end) for end in multiples.T]
        return self.scale(queries, workers)[:, :, None] * np.dstack(ends)

    def _conformal_level(self, coverage: float) -> float:
        level = coverage * (1 + 1 / self._n_scores)
        if level > 1 + 1e-12:
            warnings.warn(
                f"{self._n_scores} rows cannot calibrate coverage={coverage}, so the "
                f"interval holds about {1 - 1 / (self._n_scores + 1):.3f}. "
                "Ask for less.",
                stacklevel=5,
            )
        return level

    def _global_quantiles(self, columns: Array, levels: Array) -> Array:
        weights = self.smoother.keys.weights[None]
        return np.vstack([weighted_quantiles(c, weights, levels) for c in columns.T])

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


def calibrate(
    training: Training, smoother: Smoother, validation: ValidationSet, workers: Workers
) -> dict[str, Any]:
    """Return the arguments of ``Noise``.

    The residuals' size gets its own bandwidth, since it varies unlike the mean.
    """
    if len(validation.keys) < 2 and not validation.exclusion.self_weight_fraction.any():
        raise ValueError(
            "The noise cannot be estimated from one distinct training row."
        )
    on_empty = scored_fallback(smoother.on_empty)
    if on_empty != smoother.on_empty:  # a copy would build its engines again
        smoother = replace(smoother, on_empty=on_empty)
    keys, source, _ = training.validation_keys
    if keys is not training.keys:
        robustness = (smoother.keys.weights / training.keys.weights)[source]
        smoother = replace(
            smoother, keys=replace(keys, weights=keys.weights * robustness)
        )
    keys = keys.take(validation.held_out)
    residuals = keys.values - smoother.predict(validation.queries, workers)
    exclusion = validation.exclusion.among(validation.held_out)
    # Outliers keep their scores, so intervals cover them, but must not set the scale.
    cap = np.full(residuals.shape[1], np.inf)
    if training.settings.robust_steps:
        usual = weighted_median(np.abs(residuals), keys.weights)
        cap[usual > 0] = CUT_OFF * usual[usual > 0]
    clipped = np.minimum(np.abs(residuals), cap)
    n_tuned = int(np.isfinite(smoother.window.bandwidth).sum())
    n_subjects = None if training.groups is None else len(np.unique(training.groups))
    keys = replace(keys, values=clipped)
    return calibrate_sizes(
        keys,
        residuals,
        exclusion,
        smoother.window,
        training.spread,
        n_tuned,
        n_subjects,
        workers,
    )


def calibrate_sizes(
    keys: Keys,
    residuals: Array,
    exclusion: Exclusion,
    window: Window,
    spread: Array,
    n_tuned: int,
    n_subjects: int | None,
    workers: Workers,
    least_width: Bandwidth = 0.0,
) -> dict[str, Any]:
    """Smooth the residuals' sizes, which the keys hold, and score the residuals."""
    clipped, window = keys.values, window.gaussian()
    keys = replace(keys, weights=capped(keys.weights, exclusion))
    sizes = ValidationSet.of(keys, window.metric, exclusion)
    search = Search(
        sizes.without_strays(), window, spread, "mean", workers, pilot_size=_PILOT
    )
    choice = search.per_feature() if window.metric.per_feature else search.shared()
    draws = np.minimum(exclusion.draws.round(), keys.counts)
    n_scores = int(draws.sum())
    calibration: dict[str, Any] = {
        "points": keys.points,
        "sizes": clipped,
        "weights": keys.weights,
        "bandwidth": np.maximum(choice.bandwidth, least_width),
        "n_scores": n_scores,
        "scores": residuals,
        "shape": None,
        "draws": draws,
    }
    # The bandwidths were tuned on these rows, so new rows miss by more: by the root of
    # Akaike's final prediction error, (n + p) / (n - p).
    n_tuned += int(np.isfinite(choice.bandwidth).sum())
    tuned = min(n_tuned / (n_subjects or n_scores), 0.5)
    scale = Noise(window, "auto", **calibration).scale(sizes.queries, workers)
    optimism = np.sqrt((1 + tuned) / (1 - tuned))
    shape = np.average(
        (optimism * ratio(clipped, scale)) ** 2, axis=0, weights=keys.weights
    )
    return {**calibration, "scores": optimism * ratio(residuals, scale), "shape": shape}
