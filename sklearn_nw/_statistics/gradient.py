"""The derivative of the estimate by the query."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._ground.arrays import Array, ratio
from .._ground.features import Category, wrapped
from .._ground.geometry import Minkowski
from .._ground.keys import Queries
from .._ground.profiles import CONSTANT
from .._ground.similarity import Likeness
from .._ground.threads import Workers
from .._ground.window import Window
from .polynomial import LocalPolynomial
from .smoother import Attention, Smoother


def gradient(smoother: Smoother, queries: Queries, workers: Workers) -> Array:
    """Return the derivatives, of shape (queries, targets, features)."""
    reason = _obstacle(smoother.window, queries)
    if reason:
        raise ValueError(f"predict_gradient has no derivative to give {reason}")
    shape = smoother.keys.values.shape[1], smoother.keys.points.shape[1]
    return smoother.rowwise(queries, _of_block, shape, workers)


def _obstacle(window: Window, queries: Queries) -> str | None:
    geometry = window.geometry
    if window.ranked:
        return (
            "with n_neighbors or span, whose windows change in steps. Leave them out."
        )
    if window.kernel.log_slope is None:
        return "for the boxcar, which jumps, or a callable. Use kernel='gaussian'."
    if isinstance(geometry, Likeness):
        return (
            None
            if geometry.function is None
            else "for a Similarity. Use 'dot_product'."
        )
    if not (
        isinstance(geometry, Minkowski)
        and 1 <= geometry.p < np.inf
        and geometry.always_finite
    ):
        return (
            "under this metric or for wide sparse X. Use metric='euclidean' on dense X."
        )
    for j, feature in geometry.special.items():
        if isinstance(feature, Category) or feature.has_gaps:
            return f"along column {j}: a category, or a cycle with gaps. Recode it."
    if np.isnan(queries.points).any():
        return "at a gap in X. Fill the gaps in the queries."
    return None


def _of_block(smoother: Smoother, attention: Attention) -> Array:
    """Differentiate through the weights, and for a polynomial through its terms too."""
    a, keys = attention.weights, smoother.keys
    result = np.zeros((len(a), keys.values.shape[1], keys.points.shape[1]))
    # Raising key j's log weight by 1 moves target c's estimate by pulls[c][:, j].
    pulls: Iterator[Array]
    if isinstance(smoother, LocalPolynomial):
        pulls = _polynomial_pulls(smoother, attention, result)
    else:
        values = keys.values[attention.keys] - smoother.level
        pulls = (a * (y - (a @ y)[:, None]) for y in values.T)
    for target, pull in enumerate(pulls):
        if smoother.window.kernel is not CONSTANT:
            for j, slopes in _log_weight_slopes(smoother, attention):
                result[:, target, j] += np.einsum("qk,qk->q", pull, slopes)
    return result


def _log_weight_slopes(
    smoother: Smoother, attention: Attention
) -> Iterator[tuple[int, Array]]:
    """Yield each feature with the derivative of every log weight along it."""
    window, queries = smoother.window, attention.queries
    geometry, points = window.geometry, smoother.keys.points[attention.keys]
    if isinstance(geometry, Likeness):
        for j, column in enumerate((points - points[0]).T / window.bandwidth**2):
            yield j, np.broadcast_to(column, attention.weights.shape)
        return
    assert isinstance(geometry, Minkowski) and window.kernel.log_slope is not None
    u = window.distances(queries, smoother.keys, attention.keys)
    u[attention.weights == 0] = 0.0
    by_distance = window.kernel.log_slope(u)
    left, right = geometry.filled(queries.points), geometry.filled(points)
    for j, width in enumerate(np.broadcast_to(window.bandwidth, points.shape[1])):
        difference = left[:, j, None] - right[:, j]
        if j in geometry.special:
            difference = wrapped(
                queries.points[:, j, None] - points[:, j], geometry.special[j].period
            )
        direction = ratio(difference / width, u)
        if geometry.p != 2:
            direction = np.sign(direction) * np.abs(direction) ** (geometry.p - 1)
        yield j, by_distance * direction / width


def _polynomial_pulls(
    smoother: LocalPolynomial, attention: Attention, result: Array
) -> Iterator[Array]:
    """Yield each target's pulls, and add the polynomial's own slope to ``result``."""
    near, terms = smoother.neighbourhood(attention), smoother.terms
    moments, a = near.moments, near.weights
    inverse, _ = smoother.invert(moments)
    lever, slopes = moments.lever(inverse), inverse @ moments.zy
    along = slopes[:, : terms.n_axes]
    if terms.degree == 2:  # the quadratic terms, and so the ridge, move with the query
        reproduced = moments.z + np.einsum("qij,qj->qi", moments.zz, lever)
        unexplained = moments.zy - moments.zz @ slopes
        along = along + np.einsum(
            "qic,kij,qj->qkc", slopes, terms.derivatives, reproduced, optimize=True
        )
        along -= np.einsum(
            "qi,kij,qjc->qkc", lever, terms.derivatives, unexplained, optimize=True
        )
    if terms.basis is not None:
        along = terms.basis @ along
    result[:, :, terms.chart.features] += along.swapaxes(1, 2) / terms.chart.widths
    key_weights = near.key_weights(lever)
    through_ridge = smoother.alpha * a * (2 * a - moments.squares[:, None])
    for y, mean, slope in zip(near.values.T, moments.y.T, np.moveaxis(slopes, 2, 0)):
        residuals = y - mean[:, None] - np.einsum("qki,qi->qk", near.centred, slope)
        pull = np.zeros_like(attention.weights)
        ridge = (lever * slope).sum(axis=1, keepdims=True)
        pull[:, near.columns] = key_weights * residuals - ridge * through_ridge
        yield pull
