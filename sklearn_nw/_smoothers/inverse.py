"""Inverting a window's covariance on the directions that its keys determine."""

from __future__ import annotations

import numpy as np

from .._utils.arrays import Array, ratio


def determined_inverse(
    matrix: Array, scale: Array, n_linear: int, tolerance: float
) -> tuple[Array, Array]:
    """Invert each matrix, leaving out directions of variance below ``tolerance``.

    ``matrix`` is (queries, terms, terms), and ``scale`` (queries, terms) holds the
    squared sizes against which variances are judged. The terms after the first
    ``n_linear`` are quadratic. Also returns which matrices lost a direction.
    """
    unit = 1 / np.sqrt(scale)
    units = unit[:, :, None] * unit[:, None, :]
    scaled = matrix * units
    invert = _pair_inverse if matrix.shape[1] == 2 else _eigen_inverse
    inverse, singular = invert(scaled, tolerance)
    if singular.any():
        inverse[singular] = _line_first(
            scaled[singular], unit[singular], n_linear, tolerance
        )
    return inverse * units, singular


def _pair_inverse(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """Invert 2 × 2 matrices in closed form, which is ten times as fast."""
    a, b, c = matrix[:, 0, 0], matrix[:, 1, 0], matrix[:, 1, 1]
    singular = ~((a + c) / 2 - np.hypot((a - c) / 2, b) > tolerance)
    determinant = np.where(singular, np.inf, a * c - b * b)
    return (np.array([[c, -b], [-b, a]]) / determinant).T, singular


def _eigen_inverse(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the pseudo-inverses, and which matrices have lost an eigenvalue."""
    variances, vectors = np.linalg.eigh(matrix)
    kept = variances > tolerance
    inverse = ratio(vectors, (variances * kept)[:, None]) @ vectors.swapaxes(1, 2)
    return inverse, ~kept[:, 0]


def _line_first(matrix: Array, unit: Array, n_linear: int, tolerance: float) -> Array:
    """Fit the linear terms, then the quadratic ones to their residuals.

    So a window that determines only a line gets one. With some directions as the
    columns of V, least squares along them has the inverse ``V (Vᵀ C V)⁻¹ Vᵀ``.
    """

    def along(V: Array, least: float) -> Array:
        Vt = V.swapaxes(1, 2)
        return V @ _eigen_inverse(Vt @ matrix @ V, least)[0] @ Vt

    linear, identity = slice(0, n_linear), np.eye(matrix.shape[1])
    variances, vectors = np.linalg.eigh(matrix[:, linear, linear])
    # The slopes, in bandwidth units, are 0 along the lost directions. Those come first,
    # so QR makes the others orthogonal to them.
    to_widths = unit[:, linear, None]
    rest = np.linalg.qr(vectors * to_widths)[0] / to_widths
    kept = np.linalg.qr(rest[:, :, ::-1])[0] * (variances > tolerance)[:, None, ::-1]
    inverse = along(identity[:, linear] @ kept, 0.1 * tolerance)
    if n_linear < len(identity):
        unexplained = identity[:, n_linear:] - inverse @ matrix[:, :, n_linear:]
        unexplained -= inverse @ (matrix @ unexplained)  # again, to remove the rounding
        inverse += along(np.linalg.qr(unexplained)[0], tolerance)
    return inverse
