"""The trend's interactions: a kernel on an embedding of its own.

    k(q, x) = exp(a (1 - √(1 + 2 |e(q) - e(x)|² / a)))

It is the Gaussian for a large smoothness a, and the exponential for a small one. The
embedding and a maximise the marginal likelihood of batches of rows, under a Gaussian
process (Rasmussen and Williams, 2006) with the covariance

    C = k + additive × (the additive trend's) + subject × [same subject] + noise / w + 1

That likelihood charges for flexibility, so it hardly overfits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._softmax.contract import weighted_sums
from .._softmax.scores import Scores
from .._utils.arrays import Array
from .._utils.threads import Workers
from .attention import for_products, squared_distances, unscaled, with_norms
from .descent import adam
from .embedding import Embedding
from .sample import Sample

_BATCH = 176
"""The rows in a step, which costs their number cubed."""

_FIRST_SCALE = 2.0
"""Far wider than a head's, so that the rows of a batch see each other."""

# Each has the smoothness, then the variances: additive, subject and noise.
_START = np.log([1.0, 0.3, 0.1, 0.1])
_RATES = np.array([0.15, 0.15, 0.2, 0.2])
_PULL = np.array([0.3, 0.1, 0.0, 0.0])

LEAST_NOISE = 1e-6


class Interactions(NamedTuple):
    matrix: Array
    """Maps the basis to the embedding."""
    smoothness: float
    additive: float
    """The additive trend's variance, over the kernel's."""
    noise: float


class Kernel:
    """k between some embedded keys and any embedded queries."""

    def __init__(self, keys: Array, smoothness: float) -> None:
        self._smoothness, self._factor = smoothness, (2 / smoothness) ** 0.5
        self._table = with_norms(keys * self._factor)

    def __call__(self, queries: Array) -> tuple[Array, Array]:
        """Return k for all pairs, and the root in it."""
        roots = squared_distances(queries * self._factor, self._table, 1.0)
        np.sqrt(roots.clip(1.0, (1 + 40 / self._smoothness) ** 2, out=roots), out=roots)
        logs = 1 - roots
        logs *= self._smoothness
        return np.exp(logs, out=logs), roots

    def times(self, queries: Array, values: Array, workers: Workers) -> Array:
        """Return ``k @ values``, with ``k = exp(a - √(a² root²))`` as a softmax sum."""
        a = self._smoothness
        left = a**2 * for_products(queries.astype(float) * self._factor, 1.0)
        left = left.astype(self._table.dtype, copy=False)
        flat = values.reshape(len(values), -1)
        sums = weighted_sums(Scores(left, self._table, None, a), flat, workers)
        totals = unscaled(sums._replace(log_scale=sums.log_scale + a))
        return totals.reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class Likelihood:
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
        smoothness, additive, subject, noise = np.exp(logs).tolist()
        columns, y = self.columns[batch], self.y[batch]
        terms = self.terms[batch].astype(float)  # in float32, C may turn indefinite
        embedded, units = (columns @ matrix).astype(float), self.rows.units[batch]
        k, roots = Kernel(embedded, smoothness)(embedded)
        linear, same = terms @ terms.T, np.nonzero(units[:, None] == units)
        subject *= not self.rows.exclusion.is_local
        per_row = 1 / self.rows.weights[batch].clip(1e-9)
        covariance = additive * linear
        covariance += k
        covariance += 1
        covariance[same] += subject
        diagonal = np.diag_indices(len(y))
        covariance[diagonal] += noise * per_row + LEAST_NOISE * covariance[diagonal]
        factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse = np.add(half, half.T, order="C")
        inverse[diagonal] /= 2
        solved = inverse @ y
        fit = np.vdot(solved, y) + 1e-30
        by_covariance = inverse / len(y) - np.dot(solved, solved.T / fit)
        by_log_k = by_covariance * k
        # d log k / d|e(q) - e(x)|² = -1 / root
        by_squares = by_log_k / roots
        by_embedded = by_squares @ embedded - by_squares.sum(axis=1)[:, None] * embedded
        by_logs = [
            smoothness
            * (by_log_k.sum() - (np.vdot(by_log_k, roots) + by_squares.sum()) / 2),
            additive * np.vdot(by_covariance, linear),
            subject * by_covariance[same].sum(),
            noise * by_covariance.diagonal() @ per_row,
        ]
        return (
            log_determinant / len(y) + np.log(fit),
            columns.T @ (4 * by_embedded).astype(columns.dtype),
            np.array(by_logs),
        )


def learn_interactions(
    likelihood: Likelihood,
    own: Array,
    embedding: Embedding,
    n_steps: int,
    rng: np.random.Generator,
) -> Interactions:
    """Learn from the rows ``own``."""
    start = np.r_[np.log(_FIRST_SCALE), embedding.start[1:], _START].astype(np.float32)
    evidence = likelihood.rows.evidence[own].sum()
    pull = 2 * np.r_[1.5 * embedding.pull, _PULL] / evidence
    columns, places = likelihood.columns[own], list[Array]()

    def batch_near_a_row(matrix: Array) -> Array:
        """Draw from a neighbourhood of random size, to see detail and outline both."""
        if len(own) <= _BATCH:
            return own
        if not places or rng.random() < 0.1:  # the embedding moves slowly
            places[:] = [with_norms(columns @ matrix)]
        centre = places[0][rng.integers(len(own)), None, :-2]
        size = int(_BATCH * (len(own) / _BATCH) ** rng.random())
        near = np.argsort(squared_distances(centre, places[0])[0], kind="stable")[:size]
        return own[rng.permutation(near)[:_BATCH]]

    def gradient_at(parameters: Array) -> Array:
        own_parameters, logs = np.split(parameters, [-len(_START)])
        matrix = embedding.head(own_parameters)[0]
        _, by_matrix, by_logs = likelihood.value_and_slopes(
            matrix, logs, batch_near_a_row(matrix)
        )
        by_own = embedding.chain(own_parameters, matrix, by_matrix, 0.0)
        return np.r_[by_own, by_logs] + pull * (parameters - start)

    rates = np.r_[embedding.rates, _RATES].astype(np.float32)
    *_, last = adam(start, rates, gradient_at, n_steps)
    smoothness, additive, subject, noise = np.exp(last[-len(_START) :]).tolist()
    noise += subject * (not likelihood.rows.exclusion.is_local)
    matrix = embedding.head(last[: -len(_START)])[0]
    return Interactions(matrix, smoothness, additive, noise + LEAST_NOISE)
