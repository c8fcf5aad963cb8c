"""The derivative of the estimate by the query.

    df/dq_j = Σ_i s_i d log K_i / dq_j  +  the local polynomial's own slope

The sensitivity s_i is how far the estimate moves as key i's log weight rises by 1. For
the mean it is ``a_i (y_i - f)``. For a polynomial it is the key's weight in the
estimate times its residual, less its effect on the ridge.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .mean import Attention, Smoother
from .polynomial import LocalPolynomial


def gradient(smoother: Smoother, queries: Queries, workers: Workers) -> Array:
    """Return the derivatives, of shape (queries, targets, features)."""
    reason = _obstacle(smoother.window, queries)
    if reason:
        raise ValueError(f"predict_gradient has no derivative to give {reason}")
    shape = smoother.keys.values.shape[1], smoother.keys.points.shape[1]
    return smoother.per_query(queries, _of_block, shape, workers)


def _obstacle(window: Window, queries: Queries) -> str | None:
    if window.n_neighbors:
        return "with n_neighbors, whose window changes in steps. Use span."
    if window.kernel.log_slope is None:
        return "for the boxcar, which jumps, or a callable. Use kernel='gaussian'."
    reason = window.metric.gradient_obstacle()
    if not reason and np.isnan(queries.points).any():
        return "at a gap in X. Fill the gaps in the queries."
    return reason


def _of_block(smoother: Smoother, attention: Attention) -> Array:
    """Differentiate through the weights, and for a polynomial through its terms too."""
    a, keys = attention.weights, smoother.keys
    result = np.zeros((len(a), keys.values.shape[1], keys.points.shape[1]))
    # One array of shape (queries, keys) for each target.
    sensitivities: Iterator[Array]
    if isinstance(smoother, LocalPolynomial):
        sensitivities = _polynomial_sensitivities(smoother, attention, result)
    else:
        values = keys.values[attention.keys] - smoother.y_offset
        sensitivities = (a * (y - (a @ y)[:, None]) for y in values.T)
    for target, sensitivity in enumerate(sensitivities):
        if smoother.window.kernel is not CONSTANT:
            for j, slopes, _ in _distance_slopes(smoother, attention):
                result[:, target, j] += np.einsum("qk,qk->q", sensitivity, slopes)
    return result


def _distance_slopes(
    smoother: Smoother, attention: Attention
) -> Iterator[tuple[int, Array, Array]]:
    """Yield each feature j with ``d log K / dq_j``, and the slope of the log radius.

    With ``span``, u = d / r, where r is the distance to the key at the window's edge:

        du/dq = (dd/dq) / r - u (d log r / dq)
    """
    window, queries = smoother.window, attention.queries
    assert window.kernel.log_slope is not None
    d = window.distances(queries, smoother.keys, attention.keys)
    used = attention.weights > 0
    radius, edge = np.ones((len(d), 1)), np.zeros_like(used)
    if attention.radius is not None:
        radius = attention.radius[:, None]
        edge = d * window.span_stretch == radius
    d[~(used | edge)] = 0.0
    u, keys = ratio(d * used, radius), smoother.keys.points[attention.keys]
    by_distance = window.kernel.log_slope(u)
    for j, slopes in window.metric.distance_slopes(
        queries.points, keys, d, window.bandwidth
    ):
        # Where keys tie at the edge, the radius has a kink; take their mean slope.
        at_edge = (edge * slopes).sum(axis=1, keepdims=True)
        log_radius_slope = ratio(at_edge, (edge * d).sum(axis=1, keepdims=True))
        by_query = ratio(slopes, radius) - u * log_radius_slope
        yield j, by_distance * by_query, log_radius_slope


def _polynomial_sensitivities(
    smoother: LocalPolynomial, attention: Attention, result: Array
) -> Iterator[Array]:
    """Yield each target's sensitivities, and add the own slope to ``result``."""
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
    if attention.radius is not None:
        along = ratio(along, attention.radius[:, None, None])
        # The terms are in units of the radius r, so the ridge on a term of order k
        # goes as r^2k.
        orders = np.where(np.arange(terms.size) < terms.n_axes, 2.0, 4.0)
        ridge = smoother.alpha * moments.squares[:, None] * orders
        by_log_radius = -np.einsum("qi,qic->qc", ridge * lever, slopes)
        for j, _, log_radius_slope in _distance_slopes(smoother, attention):
            result[:, :, j] += by_log_radius * log_radius_slope
    result[:, :, terms.local_coordinates.features] += (
        along.swapaxes(1, 2) / terms.local_coordinates.widths
    )
    key_weights = near.key_weights(lever)
    # The ridge is alpha Σ a², and d(Σ a²) / d log K_i = a_i (2 a_i - 2 Σ a²). Rescaling
    # the covariances gives one Σ a² back.
    through_ridge = smoother.alpha * a * (2 * a - moments.squares[:, None])
    for y, mean, slope in zip(near.values.T, moments.y.T, np.moveaxis(slopes, 2, 0)):
        residuals = y - mean[:, None] - np.einsum("qki,qi->qk", near.centred, slope)
        sensitivity = np.zeros_like(attention.weights)
        ridge = (lever * slope).sum(axis=1, keepdims=True)
        sensitivity[:, near.columns] = key_weights * residuals - ridge * through_ridge
        yield sensitivity
