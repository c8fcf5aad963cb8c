"""The derivative of the estimate by the query, as weights on the keys' values.

With D_i = d log K_i / dq_j, and l_i as key i's weight in the estimate,

    df/dq_j = Σ_i l_i D_i r_i  +  the local polynomial's own slope

where r_i is the key's residual from the local fit. A ridge adds a term, since it moves
with the weights. All of these are linear in y, so a slope is a weighted sum as the
estimate is, and gets its standard error in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._utils.arrays import Array, ratio
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .mean import Attention, Smoother
from .moments import Moments
from .polynomial import LocalPolynomial


def check_slopes(window: Window, queries: Queries) -> Array:
    """Return which features have a slope. A parametric one needs no smooth window."""
    reason, known = _obstacle(window), np.ones(queries.points.shape[1], dtype=bool)
    if reason and window.parametric is not None:
        reason, known = None, window.parametric > 0
    if not reason and np.isnan(queries.points).any():
        reason = "at a gap in X. Fill the gaps in the queries."
    if reason:
        raise ValueError(f"predict_gradient has no derivative to give {reason}")
    return known


def _obstacle(window: Window) -> str | None:
    if window.n_neighbors:
        return "with n_neighbors, whose window changes in steps. Use span."
    if window.kernel.log_slope is None:
        return "for the boxcar, which jumps, or a callable. Use kernel='gaussian'."
    return window.metric.gradient_obstacle()


def slope_weights(smoother: Smoother, attention: Attention) -> Iterator[Array]:
    """Yield for each feature the (queries, keys) weights whose sum is its slope."""
    if isinstance(smoother, LocalPolynomial):
        yield from _polynomial_slope_weights(smoother, attention)
        return
    for log_slopes, _ in _distance_slopes(smoother, attention):
        weights = attention.weights * log_slopes
        yield weights - weights.sum(axis=1, keepdims=True) * attention.weights


def _distance_slopes(
    smoother: Smoother, attention: Attention
) -> Iterator[tuple[Array, Array]]:
    """Yield for each feature ``d log K / dq_j``, and the slope of the log radius.

    With ``span``, u = d / r, where r is the distance to the key at the window's edge:

        du/dq = (dd/dq) / r - u (d log r / dq)
    """
    window, queries = smoother.window, attention.queries
    if window.kernel is CONSTANT or _obstacle(window):
        flat = np.zeros_like(attention.weights), np.zeros((len(queries), 1))
        yield from [flat] * queries.points.shape[1]
        return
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
    for slopes in window.metric.distance_slopes(
        queries.points, keys, d, window.bandwidth
    ):
        # Where keys tie at the edge, the radius has a kink; take their mean slope.
        at_edge = (edge * slopes).sum(axis=1, keepdims=True)
        log_radius_slope = ratio(at_edge, (edge * d).sum(axis=1, keepdims=True))
        by_query = ratio(slopes, radius) - u * log_radius_slope
        yield by_distance * by_query, log_radius_slope


def _polynomial_slope_weights(
    smoother: LocalPolynomial, attention: Attention
) -> Iterator[Array]:
    """The local slopes are ``inverse @ cov(z, y)``. Collect the factors on those."""
    near = smoother.neighbourhood(attention)
    moments, a = near.moments, near.weights
    inverse, _ = smoother.invert(moments)
    lever, own = (
        moments.lever(inverse),
        _own_slopes(smoother, attention, moments, inverse),
    )
    key_weights, ridge = (
        near.key_weights(lever),
        smoother.alpha * moments.squares[:, None],
    )
    # The ridge is alpha Σ a², and d(Σ a²) / d log K_i = a_i (2 a_i - 2 Σ a²). Rescaling
    # the covariances gives one Σ a² back.
    through_ridge = smoother.alpha * a * (2 * a - moments.squares[:, None])
    # Under a span the terms are in units of the radius r, so the ridge on a term of
    # order k goes as r^2k.
    powers = np.log2(smoother.terms.expand(np.where(smoother.follows_radius, 4.0, 1.0)))
    for j, (log_slopes, log_radius) in enumerate(_distance_slopes(smoother, attention)):
        log_slopes = log_slopes[:, near.columns]
        direct = key_weights * log_slopes
        by_ridge = (through_ridge * log_slopes).sum(axis=1, keepdims=True)
        on_slopes = (direct[:, None] @ near.centred)[:, 0]
        on_slopes += lever * (by_ridge + ridge * powers * log_radius)
        on_covariance = own[:, j] - np.einsum("qi,qij->qj", on_slopes, inverse)
        indirect = (near.centred @ on_covariance[:, :, None])[..., 0]
        weights = direct + a * indirect
        # The residuals are about the window's mean, so the weights sum to 0.
        weights -= a * weights.sum(axis=1, keepdims=True)
        on_all_keys = np.zeros_like(attention.weights)
        on_all_keys[:, near.columns] = weights
        yield on_all_keys


def _own_slopes(
    smoother: LocalPolynomial, attention: Attention, moments: Moments, inverse: Array
) -> Array:
    """Return the (queries, features, terms) map from cov(z, y) to the fit's slopes."""
    terms, space = smoother.terms, smoother.terms.local_coordinates
    along = inverse[:, : terms.n_axes]
    if terms.degree == 2:  # the quadratic terms, and so the ridge, move with the query
        lever, table = moments.lever(inverse), terms.derivatives
        reproduced = moments.z + np.einsum("qij,qj->qi", moments.zz, lever)
        unexplained = np.eye(terms.size) - moments.zz @ inverse
        along = along + np.einsum(
            "qic,kij,qj->qkc", inverse, table, reproduced, optimize=True
        )
        along -= np.einsum("qi,kij,qjc->qkc", lever, table, unexplained, optimize=True)
    if attention.radius is not None:
        along = ratio(along, smoother.radii(attention.radius)[:, :, None])
    if terms.basis is not None:
        along = terms.basis @ along
    result = np.zeros((len(along), smoother.keys.points.shape[1], terms.size))
    result[:, space.features] = along / space.widths[:, None]
    return result
