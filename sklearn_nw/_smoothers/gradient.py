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

from .._utils.arrays import Array, Index, even_slices, ratio
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .mean import AttentionBlock, Smoother
from .moments import Moments
from .polynomial import ROUGH_MOMENTS, LocalPolynomial, Neighbourhood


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
    """Return the reason why the window has no derivative, or None."""
    if window.n_neighbors:
        return "with n_neighbors, whose window changes in steps. Use span."
    if window.kernel.log_slope is None:
        return "for the boxcar, which jumps, or a callable. Use kernel='gaussian'."
    return window.metric.gradient_obstacle()


def slopes(smoother: Smoother, attention: AttentionBlock) -> Array:
    """Return the slopes, of shape (queries, targets, features)."""
    if not isinstance(smoother, LocalPolynomial):
        values = smoother.keys.values[attention.keys] - smoother.y_offset
        return np.dstack([w @ values for w in slope_weights(smoother, attention)])
    # This is slope_weights times the values, multiplied in a cheaper order.
    near, result = smoother.neighbourhood(attention), []
    for direct, on_covariance in _slope_factors(smoother, attention, near):
        result.append(np.einsum("qi,qic->qc", on_covariance, near.moments.zy))
        if direct is not None:
            total = direct.sum(axis=1, keepdims=True)
            result[-1] += direct @ near.values - total * near.moments.y
    return np.dstack(result)


def slope_weights(smoother: Smoother, attention: AttentionBlock) -> Iterator[Array]:
    """Yield each feature's (queries, keys) weights l, with slope = Σ l y."""
    a = attention.weights

    def about_mean(weights: Array) -> Array:
        return weights - a * weights.sum(axis=1, keepdims=True)

    if not isinstance(smoother, LocalPolynomial):
        for derivatives in _distance_slopes(smoother, attention, slice(None)):
            yield about_mean(a * derivatives[0]) if derivatives else np.zeros_like(a)
        return
    near = smoother.neighbourhood(attention)
    for direct, on_covariance in _slope_factors(smoother, attention, near):
        indirect = near.weights * (near.centred @ on_covariance[:, :, None])[..., 0]
        weights = np.zeros_like(a)
        weights[:, near.columns] = indirect if direct is None else direct + indirect
        yield about_mean(weights)


def coefficient_shares(smoother: LocalPolynomial, queries: Queries) -> Array:
    """Return the share of each feature's true slope that the local line retains.

    It is the diagonal of ``inverse @ cov(z, z)``, which is below 1 under a ridge. It is
    taken as 0 below a tenth, and where the slope is not identified without a ridge.
    """
    terms, result = smoother.terms, np.zeros(queries.points.shape)
    if terms.basis is not None:  # the features outnumber the keys
        return result
    for rows in even_slices(len(queries), smoother.batch_size):
        moments, inverse = smoother.solve(queries.take(rows), tolerance=ROUGH_MOMENTS)
        retained, determined = (
            np.einsum("qij,qji->qi", matrix, moments.zz)
            for matrix in (inverse, moments.inverse(0.0, smoother.safeguards)[0])
        )
        identified = (determined > 0.99) & (retained > 0.1)
        result[rows, terms.local_coordinates.features] = retained * identified
    return result


def _distance_slopes(
    smoother: Smoother, attention: AttentionBlock, columns: Index
) -> Iterator[tuple[Array, Array] | None]:
    """Yield for each feature ``d log K / dq_j``, and the slope of the log radius.

    It is None if the weights do not move with the feature. With ``span``, u = d / r,
    where r is the distance to the key at the window's edge:

        du/dq = (dd/dq) / r - u (d log r / dq)
    """
    window, queries = smoother.window, attention.queries
    if window.kernel is CONSTANT or _obstacle(window):
        yield from [None] * queries.points.shape[1]
        return
    assert window.kernel.log_slope is not None
    d = window.distances(queries, smoother.keys, attention.keys)
    keys = smoother.keys.points[attention.keys]

    def by_feature(chosen: Index, d: Array) -> Iterator[Array | None]:
        points = queries.points, keys[chosen]
        return window.metric.distance_slopes(*points, d, window.bandwidth)

    used = np.where(attention.weights[:, columns] > 0, d[:, columns], 0.0)
    if attention.radius is None:
        by_distance, zeros = window.kernel.log_slope(used), np.zeros((len(d), 1))
        for slope in by_feature(columns, used):
            yield None if slope is None else (by_distance * slope, zeros)
        return
    radius = attention.radius[:, None]
    edge = d * window.span_stretch == radius
    rim, u = edge.any(axis=0), ratio(used, radius)
    edge, by_distance = edge[:, rim], window.kernel.log_slope(u)
    d = np.where(edge, d[:, rim], 0.0)
    for slope, at_edge in zip(by_feature(columns, used), by_feature(rim, d)):
        if slope is None:
            yield None
            continue
        # Where keys tie at the edge, the radius has a kink; take their mean slope.
        log_radius = ratio((edge * at_edge).sum(axis=1), d.sum(axis=1))[:, None]
        yield by_distance * (ratio(slope, radius) - u * log_radius), log_radius


def _slope_factors(
    smoother: LocalPolynomial, attention: AttentionBlock, near: Neighbourhood
) -> Iterator[tuple[Array | None, Array]]:
    """Yield each slope's weights on y - mean(y), if any, and its factors on cov(z, y).

    The local polynomial's own slopes are ``inverse @ cov(z, y)``.
    """
    moments, a = near.moments, near.weights
    inverse, _ = smoother.invert(moments)
    g, squares = moments.kernel_coefficients(inverse), moments.squares[:, None]
    fitted_slopes = _polynomial_slopes(smoother, attention, moments, inverse)
    key_weights = near.key_weights(g)
    # The ridge is alpha Σ a², and d(Σ a²) / d log K_i = a_i (2 a_i - 2 Σ a²). Rescaling
    # the covariances gives one Σ a² back.
    through_ridge = a * (2 * a - squares)
    # Under a span the terms are in units of the radius r, so the ridge on a term of
    # order k goes as r^2k.
    powers = np.log2(smoother.terms.expand(np.where(smoother.follows_radius, 4.0, 1.0)))
    for j, derivatives in enumerate(
        _distance_slopes(smoother, attention, near.columns)
    ):
        if derivatives is None:
            yield None, fitted_slopes[:, j]
            continue
        log_slopes, log_radius = derivatives
        direct = key_weights * log_slopes
        by_ridge = np.einsum("qk,qk->q", through_ridge, log_slopes)[:, None]
        on_slopes = (direct[:, None] @ near.centred)[:, 0]
        on_slopes += smoother.alpha * g * (by_ridge + squares * powers * log_radius)
        yield direct, fitted_slopes[:, j] - np.einsum("qi,qij->qj", on_slopes, inverse)


def _polynomial_slopes(
    smoother: LocalPolynomial,
    attention: AttentionBlock,
    moments: Moments,
    inverse: Array,
) -> Array:
    """Return the (queries, features, terms) map from cov(z, y) to the slopes."""
    terms, space = smoother.terms, smoother.terms.local_coordinates
    along = inverse[:, : terms.n_axes]
    if terms.degree == 2:  # the quadratic terms, and so the ridge, move with the query
        g, table = moments.kernel_coefficients(inverse), terms.derivatives
        reproduced = moments.z + np.einsum("qij,qj->qi", moments.zz, g)
        unexplained = np.eye(terms.size) - moments.zz @ inverse
        along = along + np.einsum(
            "qic,kij,qj->qkc", inverse, table, reproduced, optimize=True
        )
        along -= np.einsum("qi,kij,qjc->qkc", g, table, unexplained, optimize=True)
    if attention.radius is not None:
        along = ratio(along, smoother.radii(attention.radius)[:, :, None])
    if terms.basis is not None:
        along = terms.basis @ along
    result = np.zeros((len(along), smoother.keys.points.shape[1], terms.size))
    result[:, space.features] = along / space.widths[:, None]
    return result
