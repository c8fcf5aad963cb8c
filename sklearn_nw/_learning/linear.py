"""Bandwidths and ridge together, by descent on the local linear error itself."""

from __future__ import annotations

import numpy as np

from .._engines.brute import Block
from .._engines.matmul import Matmul
from .._ground.arrays import Array, ratio
from .._ground.profiles import GAUSSIAN
from .._ground.sums import Sums, Tile
from .._ground.terms import Products, Terms
from .._ground.threads import Workers
from .._ground.window import Window
from .._statistics.moments import Moments
from .descent import descend
from .problem import Problem
from .ratios import FeatureChain, pull_together


class LinearError:
    """The Gaussian local linear leave-one-out error, with its gradient."""

    def __init__(self, problem: Problem, start: Array, workers: Workers) -> None:
        self.problem, self.start, self.workers = problem, start, workers.quiet()
        keys = problem.keys
        terms = Terms(keys.points, problem.geometry, start, 1)
        centre = np.median(terms.keys, axis=0)
        self.features = terms.chart.features
        self.products = Products(terms, keys.weights, keys.values, squares=True)
        self.columns = self.products.columns_about(centre, slice(None))
        self.z = terms.offsets(terms.keys, centre)
        self.right = np.column_stack([np.ones(len(keys)), self.z, keys.values])
        self.chain = FeatureChain(problem, start)

    def __call__(self, logs: Array, alpha: float) -> tuple[float, Array, float]:
        """Return the error, and its derivatives by ``logs`` and by log alpha."""
        problem, weights = self.problem, self.problem.keys.weights
        shrink = np.exp(-logs[self.features])
        size, probes = len(shrink), self.z[problem.probes]

        def visit(block: Block, tile: Tile) -> tuple[float, Array, Array]:
            totals = tile.weights @ self.columns
            a = tile.weights
            a *= weights
            a *= ratio(np.ones(1), totals[:, :1])
            means = self.products.unpack(ratio(totals, totals[:, :1]))
            about = Moments.of_products(
                Sums(0.0, totals), means, np.einsum("qk,qk->q", a, a)
            )
            moments = about._replace(
                z=(about.z - probes[block.rows]) * shrink,
                zz=about.zz * np.outer(shrink, shrink),
                zy=about.zy * shrink[:, None],
            )
            inverse, _ = moments.inverse(alpha)
            misses = moments.estimate(inverse) - problem.targets[block.rows]
            pulls = 2 * problem.shares[block.rows, None] * misses
            lever = moments.lever(inverse) * shrink
            slope = (
                np.einsum(
                    "qij,qj->qi", inverse, np.einsum("qic,qc->qi", moments.zy, pulls)
                )
                * shrink
            )
            # Raising a key's log weight moves the estimate by the key's weight in it
            # times its residual, and by its effect on the ridge.
            lift = np.column_stack([1 - (lever * about.z).sum(axis=1), lever])
            level = (slope * about.z).sum(axis=1) - (pulls * about.y).sum(axis=1)
            by_ridge = -alpha * lever * slope / shrink**2
            through_ridge = by_ridge.sum(axis=1, keepdims=True)
            slopes = np.column_stack([level, -slope, pulls]) @ self.right.T
            scratch = lift @ self.right[:, : size + 1].T
            slopes *= scratch
            slopes += np.multiply(a, 2 * through_ridge, out=scratch)
            slopes -= through_ridge * about.squares[:, None]
            slopes *= a
            return (
                (pulls * misses).sum() / 2,
                self.chain(block, slopes),
                about.squares @ by_ridge,
            )

        window = Window(problem.geometry, GAUSSIAN, self.start * np.exp(logs))
        parts = Matmul(problem.keys, window).scan(problem.queries, visit, self.workers)
        error, by_weight, by_ridge = (np.sum(part, axis=0) for part in zip(*parts))
        gradient = by_weight * np.exp(-2 * logs)
        np.add.at(gradient, self.features, 2 * by_ridge)
        return float(error), gradient, by_ridge.sum()


def learn_linear(
    problem: Problem, start: Array, alpha: float, spread: Array, workers: Workers
) -> tuple[Array, float]:
    """Improve on bandwidths and a ridge that were learned apart."""
    error_at = LinearError(problem, start, workers)

    def objective(point: Array) -> tuple[float, Array]:
        logs = point[:-1]
        error, by_logs, by_alpha = error_at(logs, alpha * np.exp(point[-1]))
        workers.say(f"local linear bandwidths: leave-one-out error {error:.5f}")
        cost, by_pull = pull_together(
            spread / start / np.exp(logs), len(problem.queries)
        )
        gradient = np.append(by_logs, by_alpha) / (error + problem.floor)
        gradient[:-1] += by_pull
        return np.log(error + problem.floor) + cost, gradient

    point, _ = descend(objective, np.zeros(len(start) + 1), 12, 1e-3, reach=5.0)
    return start * np.exp(point[:-1]), alpha * float(np.exp(point[-1]))
