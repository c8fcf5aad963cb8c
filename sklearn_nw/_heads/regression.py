"""Penalised regression under any loss, for several sets of rows at once.

Each refit j minimises ``Σ_i w_ij loss(offset + x_i · b, y_i) + penalty |b|²``, over all
b or over those in a cone.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

from .._selection.losses import Loss, SquaredError
from .._utils.arrays import Array
from .monotone import Cone

_MOST_TRIES = 20
"""The times that a ridge is raised, or a step halved, before giving up."""

_ROUNDING = 16
"""A Gram matrix's relative error, in units of the float type's precision."""


def gram_of(columns: Array, weights: Array) -> Array:
    """Return ``Xᵀ W X``, in the columns' precision."""
    scaled = columns * np.sqrt(weights).astype(columns.dtype)[:, None]
    return scaled.T @ scaled


def ridge_factor(gram: Array, penalty: Array | float) -> Array:
    """Return the lower Cholesky factor of ``gram + penalty``, in the gram's precision.

    Rounding in float32 can leave a Gram matrix indefinite. The ridge grows to cover it.
    """
    ridge = penalty + _ROUNDING * np.finfo(gram.dtype).eps * np.abs(gram.diagonal())
    potrf = lapack.get_lapack_funcs("potrf", [gram])
    for growth in 4.0 ** np.arange(_MOST_TRIES):
        ridged = gram.copy()
        ridged.flat[:: len(gram) + 1] += growth * ridge
        factor, failed = potrf(ridged.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
    raise ValueError("The trend cannot be solved. Are some weights extremely uneven?")


def inverse_of(factor: Array) -> Array:
    """Invert a lower triangular matrix."""
    return lapack.get_lapack_funcs("trtri", [factor])(factor, lower=True)[0]


def on_columns(matrix: Any, array: Array) -> Array:
    """Return ``matrix @ array`` over the array's first axis, for a sparse one too."""
    return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])


class PenalisedRegression:
    """All the refits. Coefficients have shape (columns, refits, value columns)."""

    def __init__(
        self,
        columns: Array,
        y: Array,
        weights: Array,
        kept: Array,
        loss: Loss,
        cone: Cone | None = None,
    ) -> None:
        """``kept`` is the (rows, refits) mask of the rows that each refit sees."""
        # The coefficients lie in the span of the rows and the cone's normals, and a
        # rotation keeps the penalty. So very many columns are rotated into that span.
        self._axes, self._cone = None, cone
        normals = cone.normals if cone else columns[:0]
        if columns.shape[1] > 2 * (len(columns) + len(normals)):
            span = np.vstack([columns, normals], dtype=columns.dtype)
            self._axes, triangle = np.linalg.qr(span.T)
            columns = triangle.T[: len(columns)]
            self._cone = cone and cone._replace(normals=normals @ self._axes)
        self.columns, self.y, self.loss = columns, y[:, None], loss
        self.weights, self._kept = weights[:, None] * kept, kept
        self._row_weights = weights
        # Each refit starts from the mean y of its own rows. The mean of all the rows
        # holds those that it leaves out, and a close fit would recover their y from it.
        means = self.weights.T @ y / self.weights.sum(axis=0)[:, None]
        if type(loss) is not SquaredError:  # a class that is left out stays possible
            means = np.maximum(means, np.average(y, axis=0, weights=weights) / 2)
        self.offset = loss.link(means)

    @cached_property
    def _gram(self) -> Array:
        return gram_of(self.columns, self._row_weights)

    @cached_property
    def _refit_grams(self) -> list[Array]:
        return [
            self._gram - gram_of(self.columns[out], self._row_weights[out])
            for out in ~self._kept.T
        ]

    def scores(self, coefficients: Array) -> Array:
        """Return the linear predictors, of shape (rows, refits, value columns)."""
        rounded = coefficients.astype(self.columns.dtype)
        return self.offset + on_columns(self.columns, rounded)

    def on_given_columns(self, coefficients: Array) -> Array:
        """Return coefficients for the columns as given, before any rotation."""
        return (
            coefficients if self._axes is None else on_columns(self._axes, coefficients)
        )

    def _summed(self, by_scores: Array) -> Array:
        """Return the weighted sums over the rows, against each column."""
        flat = (self.weights[..., None] * by_scores).reshape(len(self.y), -1)
        sums = (flat.T.astype(self.columns.dtype) @ self.columns).T
        return sums.reshape(-1, self.weights.shape[1], self.y.shape[2]).astype(float)

    def solve(self, penalty: float, start: Array | None = None) -> Array:
        """Return the coefficients. An iterative solver begins at ``start``."""
        if type(self.loss) is SquaredError:
            moments = self._summed(self.y - self.offset)
            solved = [
                self._quadratic_minimum(ridge_factor(gram, penalty), moments[:, [j]])
                for j, gram in enumerate(self._refit_grams)
            ]
            return np.concatenate(solved, axis=1)
        shape = self.columns.shape[1], self.weights.shape[1], self.y.shape[2]
        start = np.zeros(shape) if start is None else start
        return (self._newton if self._cone else self._descend)(penalty, start)

    def _quadratic_minimum(self, factor: Array, moments: Array) -> Array:
        """Minimise ``bᵀ L Lᵀ b / 2 - b · moments``, where L is the ``factor``."""
        flat = moments.reshape(len(factor), -1).astype(factor.dtype)
        free = cho_solve((factor, True), flat, check_finite=False)
        free = free.reshape(moments.shape).astype(float)
        return self._cone.nearest(free, factor) if self._cone else free

    def _objective(self, coefficients: Array, penalty: float) -> tuple[float, Array]:
        """Return half the sum over the refits, and its slopes."""
        means = self.loss.mean(self.scores(coefficients))
        value = np.einsum("ir,irv->", self.weights, self.loss.deviance(means, self.y))
        value += penalty * np.vdot(coefficients, coefficients)
        slopes = self._summed(means - self.y)
        return value / 2, slopes + penalty * coefficients

    def _newton(self, penalty: float, now: Array) -> Array:
        """Run Newton's method within the cone, with step halving."""
        value, slopes = self._objective(now, penalty)
        max_steps, tolerance = self.loss.stopping
        for _ in range(max_steps):
            # The refits share a Hessian. Two classes' scores move apart, so they count
            # twice.
            variances = self.loss.variance(self.loss.mean(self.scores(now)))
            curvature = self._row_weights * variances.sum(axis=2).mean(axis=1)
            factor = ridge_factor(gram_of(self.columns, curvature), penalty)
            moments = on_columns(factor, on_columns(factor.T, now)) - slopes
            step, before = self._quadratic_minimum(factor, moments) - now, value
            for length in 0.5 ** np.arange(_MOST_TRIES):
                value, slopes = self._objective(now + length * step, penalty)
                if value <= before:
                    break
            now = now + length * step
            # Newton's error falls as its square, so the next gain would be negligible.
            if before - value <= tolerance**0.5 * value:
                break
        return now

    def _descend(self, penalty: float, start: Array) -> Array:
        """Run L-BFGS, in coordinates where the Hessian is near I."""
        shape = start.shape
        curvature = self.loss.variance(self.loss.mean(self.scores(start))).mean()
        root = inverse_of(ridge_factor(float(curvature) * self._gram, penalty))

        def moved(move: Array) -> Array:
            return start + on_columns(root.T, move.reshape(shape).astype(root.dtype))

        def objective(move: Array) -> tuple[float, Array]:
            value, slopes = self._objective(moved(move), penalty)
            return value, on_columns(root, slopes.astype(root.dtype)).ravel()

        max_steps, tolerance = self.loss.stopping
        options = {"maxiter": max_steps, "maxcor": 5, "ftol": tolerance}
        result = minimize(
            objective,
            np.zeros(start.size),
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        return moved(result.x)
