"""The trend's interactions: a kernel on an embedding of its own.

It is the kernel of ``kernel.py`` on √(2δ) e(x). So it tends to exp(-|e(q) - e(x)|²) for
a large δ, and is rougher for a small one. The embedding and δ maximise the marginal
likelihood of batches of rows, under a Gaussian process (Rasmussen and Williams, 2006)
with the covariance

    C = k + additive × (the additive trend's) + subject × [same subject] + noise / w + 1

That likelihood penalises flexibility, so it hardly overfits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._utils.arrays import NEGLIGIBLE, ROUNDING, SMALLEST, Array
from .adam import adam
from .embedding import Embedding
from .kernel import distances, kernel_of, with_norms
from .regression import ridge_factor
from .sample import Sample

_FIRST_BATCH, _LAST_BATCH = 80, 192
"""The rows in a step, which costs their cube. Early steps can be noisy."""

_FIRST_SCALE = 2.0
"""The initial scale: far wider than a head's, so that a batch's rows correlate."""

# Each has δ, then the variances: additive, subject and noise.
_START = np.log([1.0, 0.3, 0.1, 0.1])
_RATES = np.array([0.15, 0.15, 0.2, 0.2], np.float32)
_PENALTIES = np.array([0.3, 0.1, 0.0, 0.0])


class Interactions(NamedTuple):
    """The learned kernel of the smooth trend."""

    matrix: Array
    """Maps the basis to the embedding."""
    smoothing: float
    additive: float
    """The additive trend's variance, over the kernel's."""
    noise: float
    parameters: Array
    """The parameters of the ``Embedding``."""


@dataclass(frozen=True)
class Likelihood:
    """The marginal likelihood of a batch of rows."""

    rows: Sample
    columns: Array
    terms: Array
    """The additive trend's columns, scaled by their priors to a variance of 1."""
    y: Array

    def value_and_slopes(
        self, matrix: Array, logs: Array, batch: Array
    ) -> tuple[float, Array, Array]:
        """Return ``log det C / n + log(yᵀ C⁻¹ y)``, and its slopes by W and ``logs``.

        That is minus twice the log likelihood of a row, at the best scale of C.
        """
        smoothing, additive, subject, noise = np.exp(logs).tolist()
        subject *= not self.rows.exclusion.is_local
        columns, y = self.columns[batch], self.y[batch]
        terms, units = self.terms[batch].astype(float), self.rows.units[batch]
        embedded = (columns @ matrix).astype(float)
        scaled = embedded * (2 * smoothing) ** 0.5
        d = distances(scaled, with_norms(scaled), smoothing)
        k, linear = kernel_of(d, smoothing), terms @ terms.T
        same = np.nonzero(units[:, None] == units)
        per_row = 1 / self.rows.weights[batch].clip(ROUNDING)
        covariance = additive * linear
        covariance += k
        covariance += 1
        covariance[same] += subject
        factor = ridge_factor(
            covariance, noise * per_row + NEGLIGIBLE * covariance.diagonal()
        )
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse = np.add(half, half.T, order="C")
        np.fill_diagonal(inverse, half.diagonal())
        solved = inverse @ y
        fit = np.vdot(solved, y) + SMALLEST
        by_covariance = inverse / len(y) - np.dot(solved, solved.T / fit)
        by_log_k = by_covariance * k
        # d log k / d|e(q) - e(x)|² = -δ / d
        by_squares = by_log_k / d
        by_embedded = by_squares @ embedded - by_squares.sum(axis=1)[:, None] * embedded
        by_logs = [
            smoothing * by_log_k.sum()
            - (np.vdot(by_log_k, d) + smoothing**2 * by_squares.sum()) / 2,
            additive * np.vdot(by_covariance, linear),
            subject * by_covariance[same].sum(),
            noise * by_covariance.diagonal() @ per_row,
        ]
        return (
            log_determinant / len(y) + np.log(fit),
            columns.T @ (4 * smoothing * by_embedded).astype(columns.dtype),
            np.array(by_logs),
        )


def learn_interactions(
    likelihood: Likelihood,
    training_rows: Array,
    embedding: Embedding,
    n_steps: int,
    rng: np.random.Generator,
) -> Interactions:
    """Learn the kernel from some rows, by Adam on batches of them."""
    start = np.r_[np.log(_FIRST_SCALE), embedding.start[1:], _START].astype(np.float32)
    evidence = likelihood.rows.effective_weights[training_rows].sum()
    penalty = 2 * np.r_[1.5 * embedding.penalties, _PENALTIES] / evidence
    columns, places, cut = (
        likelihood.columns[training_rows],
        list[Array](),
        len(embedding.start),
    )
    sizes = iter(np.linspace(_FIRST_BATCH, _LAST_BATCH, n_steps, dtype=int))

    def batch_near_a_row(matrix: Array, size: int) -> Array:
        """Draw from a neighbourhood of random size, to see detail and outline both."""
        if len(training_rows) <= size:
            return training_rows
        if not places or rng.random() < 0.1:  # the embedding moves slowly
            places[:] = [with_norms(columns @ matrix)]
        d = distances(
            places[0][rng.integers(len(training_rows)), None, :-2], places[0]
        )[0]
        n_near = int(size * (len(training_rows) / size) ** rng.random())
        return training_rows[
            rng.permutation(np.argsort(d, kind="stable")[:n_near])[:size]
        ]

    def gradient_at(parameters: Array) -> Array:
        matrix = embedding.head(parameters)[0]
        _, by_matrix, by_logs = likelihood.value_and_slopes(
            matrix, parameters[cut:], batch_near_a_row(matrix, next(sizes))
        )
        by_own = embedding.chain(parameters, matrix, by_matrix, 0.0)
        return np.append(by_own, by_logs) + penalty * (parameters - start)

    last = adam(start, np.append(embedding.rates, _RATES), gradient_at, n_steps)
    smoothing, additive, subject, noise = np.exp(last[cut:]).tolist()
    noise += subject * (not likelihood.rows.exclusion.is_local)
    matrix = embedding.head(last)[0] * (2 * smoothing) ** 0.5
    return Interactions(matrix, smoothing, additive, noise + NEGLIGIBLE, last[:cut])
