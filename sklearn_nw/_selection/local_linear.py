"""Bandwidths and ridge together, by descent on the local linear error itself."""

from __future__ import annotations

import numpy as np

from .._engines.matmul import Matmul
from .._engines.polynomial_columns import PolynomialColumns, Terms
from .._smoothers.moments import SAFEGUARDS, Moments
from .._utils.arrays import CACHE_CELLS, Array, Index, ratio
from .._utils.sums import Sums
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
from .._weights.window import Window
from .descent import descend
from .per_feature import BandwidthChainRule, equal_relevance_penalty
from .validation_set import ValidationSet


class LinearError:
    """The Gaussian local linear leave-one-out error, with its gradient.

    For one query, let m and C be the weighted mean and ridged covariance of z, let
    l = -C⁻¹ (m - z_query) be the equivalent kernel's coefficients, and b the slopes of
    the target ``Σ_c g_c y_c``, where g = dE/df. With r_i that target's residual from
    the local line, and s = Σ a²:

        dE/d log K_i = a_i (1 + l·(z_i - m)) r_i  -  alpha (l·b) a_i (2 a_i - s)

    Both brackets of the first term are linear in (1, z_i, y_i), so each is one product
    of a (queries, columns) matrix with a (columns, keys) one. The columns are built
    once, at the starting widths; other widths only rescale the moments.
    """

    def __init__(self, validation: ValidationSet, start: Array) -> None:
        self.validation, self.start = validation, start
        keys = validation.keys
        terms = Terms(keys.points, validation.metric, start, 1, SAFEGUARDS.most_levels)
        centre = np.median(terms.keys, axis=0)
        self.features = terms.local_coordinates.features
        self.products = PolynomialColumns(terms, keys.weights, keys.values)
        self.columns = self.products.columns_about(centre, slice(None))
        self.z = terms.offsets(terms.keys, centre)
        self.observed = terms.observed(validation.queries.points)
        self.right = np.column_stack([np.ones(len(keys)), self.z, keys.values])
        self.chain_rule = BandwidthChainRule(validation, start)

    def __call__(self, logs: Array, alpha: float) -> tuple[float, Array, float]:
        """Return the error, and its derivatives by ``logs`` and by log alpha."""
        validation, weights = self.validation, self.validation.keys.weights
        shrink = np.exp(-logs[self.features])
        size, query_z = len(shrink), self.z[validation.held_out]

        extent = self.products.terms.extent * shrink

        def visit(
            rows: Index, part: Queries, keys: Index
        ) -> tuple[float, Array, Array]:
            tile = engine.weigher(part)(keys)
            totals = tile.weights @ self.columns
            a = tile.weights
            a *= weights
            a *= ratio(np.ones(1), totals[:, :1])
            means = self.products.unpack(ratio(totals, totals[:, :1]))
            squares = np.einsum("qk,qk->q", a, a)
            centred = Moments.of_products(Sums(0.0, totals), means, squares, extent)
            moments = centred.moved(
                (centred.z - query_z[rows]) * shrink,
                centred.zz * np.outer(shrink, shrink),
                centred.zy * shrink[:, None],
            ).only(None if self.observed is None else self.observed[rows])
            inverse, _ = moments.inverse(alpha, SAFEGUARDS)
            fitted = moments.estimate(inverse)
            error_gradient = validation.error_gradient(fitted, rows)
            coefficients = moments.kernel_coefficients(inverse) * shrink
            target_zy = np.einsum("qic,qc->qi", moments.zy, error_gradient)
            target_mean = (error_gradient * centred.y).sum(axis=1)
            slope = np.einsum("qij,qj->qi", inverse, target_zy) * shrink
            equivalent_kernel = np.column_stack(
                [1 - (coefficients * centred.z).sum(axis=1), coefficients]
            )
            intercept = (slope * centred.z).sum(axis=1) - target_mean
            by_ridge = -alpha * coefficients * slope / shrink**2
            through_ridge = by_ridge.sum(axis=1, keepdims=True)
            residual_line = np.column_stack([intercept, -slope, error_gradient])
            slopes = residual_line @ self.right.T
            scratch = equivalent_kernel @ self.right[:, : size + 1].T
            slopes *= scratch
            slopes += np.multiply(a, 2 * through_ridge, out=scratch)
            slopes -= through_ridge * centred.squares[:, None]
            slopes *= a
            error = validation.error(fitted, rows)
            return error, self.chain_rule(rows, slopes), centred.squares @ by_ridge

        window = Window(validation.metric, GAUSSIAN, self.start * np.exp(logs))
        engine = Matmul(validation.keys, window)
        parts = engine.for_each_block(validation.queries, visit, 2 * CACHE_CELLS)
        error, by_weight, by_ridge = (np.sum(part, axis=0) for part in zip(*parts))
        gradient = by_weight * np.exp(-2 * logs)
        np.add.at(gradient, self.features, 2 * by_ridge)
        return float(error), gradient, by_ridge.sum()


def learn_linear(
    validation: ValidationSet, start: Array, alpha: float, spread: Array
) -> tuple[Array, float]:
    """Return the bandwidths and the ridge after a joint descent from these."""
    error_at = LinearError(validation, start)

    def objective(point: Array) -> tuple[float, Array]:
        logs = point[:-1]
        error, by_logs, by_alpha = error_at(logs, alpha * np.exp(point[-1]))
        cost, by_penalty = equal_relevance_penalty(
            spread / start / np.exp(logs), validation.n_draws
        )
        gradient = np.append(by_logs, by_alpha) / (error + validation.floor)
        gradient[:-1] += by_penalty
        return np.log(error + validation.floor) + cost, gradient

    # The start is good and a step costs several of the mean's, so a dozen suffice.
    point = descend(objective, np.zeros(len(start) + 1), 12, 1e-3, reach=5.0)
    return start * np.exp(point[:-1]), alpha * float(np.exp(point[-1]))
