"""The covariance of the rows' noise, and the variance of a weighted sum of rows.

An estimate, a slope and a class's share are all Σ l_i y_i. Its variance is

    s² lᵀ C l

where C is the noise's covariance, which all targets share, and s is a target's level.
Each class here is one form of C. It reduces a query's weights l to a few sums, so that
no matrix of queries by keys is kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.signal import lfilter

from .._local.model import WindowModel
from .._selection.autoregression import autoregressive_noise
from .._smoothers.mean import AttentionBlock, Smoother
from .._training.draws import within_subject_correlation
from .._training.model import cached
from .._utils.arrays import Array, Index, blocks, ratio
from .._weights.exclusion import LeaveGroupOut
from .._weights.keys import Queries
from .lattice import along_lattice
from .row_noise import NoiseLevel, RowNoise

_POOLED = 6.0
"""The weight of the pooled covariance beside the sandwich, in subjects."""


class Deviation(NamedTuple):
    """A standard deviation for each query and target."""

    value: Array
    freedom: Array
    """The degrees of freedom with which it is known, for Student's t."""


@cached
def covariance_of(model: WindowModel) -> Independent:
    """Return the form of C that suits the model's rows."""
    if model.choice.correlation:
        return Autoregressive(model)
    grouped = isinstance(model.training.validation_keys.exclusion, LeaveGroupOut)
    return (WithinSubjects if grouped else Independent)(model)


class Independent:
    """C is diagonal."""

    n_sums = 1

    def __init__(self, model: WindowModel) -> None:
        self.rows = RowNoise(model)
        self.diagonal = self.rows.on_model_keys(self.rows.variances)

    def sums(self, weights: Array, keys: Index) -> Array:
        """Reduce (queries, keys) weights to the ``n_sums`` terms of a variance."""
        return (weights**2 @ self.diagonal[keys])[:, None]

    def estimates_and_sums(
        self, fit: Smoother, queries: Queries
    ) -> tuple[Array, Array]:
        """Return a smoother's estimates, and the ``sums`` of its weights."""
        estimates, norms = fit.predict_with_norms(queries, self.diagonal)
        return estimates, norms**2

    def variance(self, sums: Array) -> Array:
        """Return lᵀ C l, as one column for all targets."""
        return sums[:, :1]

    def level(self, queries: Queries) -> NoiseLevel:
        """Return s at each query."""
        return self.rows.level(queries)

    def error(self, sums: Array, level: NoiseLevel) -> Deviation:
        """Return the standard error of the weighted sums."""
        return Deviation(level.value * np.sqrt(self.variance(sums)), level.freedom)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Return (keys, size) normal values with the covariance C."""
        white = rng.standard_normal((size, len(self.diagonal)))
        return (white * np.sqrt(self.diagonal)).T


class _Correlated(Independent):
    """A C that is not diagonal. No engine sums it, so it needs explicit weights."""

    def estimates_and_sums(
        self, fit: Smoother, queries: Queries
    ) -> tuple[Array, Array]:
        def of_weights(source: Smoother, attention: AttentionBlock) -> Array:
            return self.sums(source.key_weights(attention), attention.keys)

        sums = along_lattice(fit, queries, of_weights, self.n_sums)
        return fit.predict(queries), sums


class Autoregressive(_Correlated):
    """C_ij = ρ^|i - j| between the i-th and j-th distinct x."""

    def __init__(self, model: WindowModel) -> None:
        assert model.choice.correlation
        self.rho, self._variances = model.choice.correlation
        x = model.training.keys.points[:, 0]
        self._places = np.cumsum(np.diff(x, prepend=-np.inf) != 0) - 1

    def sums(self, weights: Array, keys: Index) -> Array:
        first = np.flatnonzero(np.diff(self._places[keys], prepend=-1))
        weights = np.add.reduceat(weights, first, axis=1)
        # The filter gives Σ_{j ≤ i} ρ^(i - j) l_j: half of C l, with all its diagonal.
        earlier = lfilter([1.0], [1, -self.rho], weights, axis=1)
        return np.einsum("qk,qk->q", weights, 2 * earlier - weights).clip(0)[:, None]

    def level(self, queries: Queries) -> NoiseLevel:
        # Residuals lack the slow part of such noise, which the fit has absorbed.
        level = np.tile(np.sqrt(self._variances), (len(queries), 1))
        n_independent = len(self._places) * (1 - self.rho) / (1 + self.rho)
        ones = np.ones((len(queries), 1))
        return NoiseLevel(level, ones * max(n_independent, 3.0), ones)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        length = self._places[-1] + 1
        return autoregressive_noise(self.rho, length, size, rng)[self._places]


class WithinSubjects(_Correlated):
    """C has one correlation ρ between any two rows of a subject.

    A subject's rows may be correlated in other ways, as when each has its own slope.
    The sandwich Σ_subjects (Σ l_i r_i)² of Liang and Zeger (1986) holds for all of
    them, but is noisy on few subjects. So it is shrunk toward C, the fewer the window
    holds.
    """

    def __init__(self, model: WindowModel) -> None:
        super().__init__(model)
        rows, training = self.rows, model.training
        held_out = model.leave_out(np.arange(len(rows.source)))
        residuals = training.values_of(held_out.rows) - held_out.estimates
        residuals *= rows.kept[:, None]
        self._unit = np.abs(residuals).max(axis=0)  # so that no square overflows
        residuals, deviations = ratio(residuals, self._unit), np.sqrt(rows.variances)
        # Number the subjects by their first keys, so that no draw follows row order.
        _, first, codes = np.unique(
            held_out.units, return_index=True, return_inverse=True
        )
        subjects, self.n_subjects = first.argsort().argsort()[codes], len(first)
        scores = residuals / deviations[:, None]
        counts = training.validation_keys.keys.counts
        self.rho = within_subject_correlation(scores, subjects, counts, by_row=True)

        def by_subject(values: Array) -> sparse.csr_matrix:
            return sparse.csr_matrix((values, (rows.source, subjects)))

        self._independent = by_subject(rows.variances * rows.averaging * rows.part**2)
        self._shared = by_subject(deviations * rows.part)
        # A class's variance follows from its share, so it needs no sandwich.
        targets = [] if training.settings.classes else list(residuals.T)
        self._residuals = [by_subject(r * rows.part) for r in targets]
        self.n_sums = 2 + len(targets)

    def sums(self, weights: Array, keys: Index) -> Array:
        """Return lᵀ C l, the effective subjects, and each target's sandwich."""
        present = np.unique(self._independent[keys].indices)
        independent, shared, *residuals = (
            matrix[keys][:, present]
            for matrix in (self._independent, self._shared, *self._residuals)
        )
        result = np.empty((len(weights), self.n_sums))
        for rows in blocks(len(weights), len(present)):
            block = weights[rows]
            by_subject = (1 - self.rho) * (block**2 @ independent) + self.rho * (
                block @ shared
            ) ** 2
            total = by_subject.sum(axis=1, keepdims=True)
            # Satterthwaite's count, which is that of the subjects if they weigh alike.
            count = ratio(np.ones(1), (ratio(by_subject, total) ** 2).sum(axis=1))
            sandwiches = [((block @ r) ** 2).sum(axis=1) for r in residuals]
            result[rows] = np.column_stack([total, count, *sandwiches])
        return result

    def error(self, sums: Array, level: NoiseLevel) -> Deviation:
        count, sandwich = sums[:, 1:2], self._unit * np.sqrt(sums[:, 2:].clip(0))
        share, pooled = count / (count + _POOLED), super().error(sums, level).value
        error = np.hypot(np.sqrt(share) * sandwich, np.sqrt(1 - share) * pooled)
        return Deviation(error, (count + _POOLED).clip(1, max(self.n_subjects - 1, 1)))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        shared = self._shared @ rng.standard_normal((self.n_subjects, size))
        independent = super().draw(rng, size)
        return np.sqrt(1 - self.rho) * independent + np.sqrt(self.rho) * shared
