"""Learning the additive trend and the smooth one from some of the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._selection.losses import LOSSES, Loss, SquaredError
from .._softmax.tiled import GROUP_ROWS
from .._utils.arrays import NEGLIGIBLE, ROUNDING, Array, even_slices
from .additive_trend import Design, fit_additive
from .basis import Basis
from .embedding import Embedding
from .interactions import Interactions, Likelihood, learn_interactions
from .kernel import distances, kernel_of, with_norms
from .monotone import Signs
from .rare_levels import find_rare_levels, level_effects
from .regression import PenalisedRegression, inverse_of, on_columns
from .sample import Sample
from .smooth_trend import SmoothTrend

_MOST_CENTRES = 1200
"""The most centres. The trend costs their number squared for each row."""

_LEAST_NEW_VARIANCE = 0.05
"""A row is no centre if the other centres leave less of its variance than this share of
the noise's. So a noisy table or a smooth kernel needs few."""


class Detail(NamedTuple):
    share_of_centres: float
    penalties: tuple[float, ...]
    """The penalties to try under squared error, relative to the noise."""


FINE, COARSE = (
    Detail(1.0, (9, 2.5, 0.7)),
    Detail(0.5, tuple(3.0 ** np.arange(4, -2, -1))),
)
"""Less detail generalises across clusters of rows, and their noise is less certain."""


class Trends:
    """Learns both trends. Their priors and their kernel never see the ``held`` rows.

    Their coefficients are then fitted once for each column of a mask ``kept``, which
    marks the rows that the refit sees.
    """

    def __init__(
        self, rows: Sample, basis: Basis, columns: Array, held: Array | None = None
    ) -> None:
        held = np.zeros(len(columns), dtype=bool) if held is None else held
        self._rows, self._basis, self._columns, self._held = rows, basis, columns, held
        y = rows.values
        self._y = y - np.average(y, axis=0, weights=rows.weights)
        weights = rows.effective_weights * ~held
        self.additive = fit_additive(columns, Design.of(basis), self._y, weights)
        self._terms = columns @ self.additive.to_terms
        self._size = float(np.sqrt(self._terms.var(axis=0).sum())) + ROUNDING
        self._signs = Signs(basis.directions, rows.outcome_signs * np.ones(y.shape[1]))
        coefficients = self.additive.coefficients
        self._relevance = basis.sizes_of_effects(columns[~held], coefficients)

    def embedding(self, rng: np.random.Generator) -> Embedding:
        """Return a new embedding, scaled by each feature's additive effect."""
        return Embedding(self._basis, self._relevance, rng)

    def additive_refits(self, kept: Array) -> Array:
        """Return the additive trend's (basis columns, refits, values) coefficients."""
        loss = LOSSES["squared_error"]
        to_terms, signs = self.additive.to_terms, self._signs
        rows = self._terms, self._y, self._rows.effective_weights, kept
        refits = PenalisedRegression(*rows, loss, cone=signs.cone(to_terms))
        by_term = refits.on_given_columns(refits.solve(1.0))
        return signs.kept_by(on_columns(to_terms, by_term))

    def interactions(
        self, embedding: Embedding, n_steps: int, rng: np.random.Generator
    ) -> Interactions:
        """Learn the smooth trend's kernel, from this embedding on."""
        terms = self._terms / self._size
        likelihood = Likelihood(self._rows, self._columns, terms, self._y)
        training_rows = np.flatnonzero(~self._held)
        return learn_interactions(likelihood, training_rows, embedding, n_steps, rng)

    def smooth_path(
        self,
        interactions: Interactions,
        kept: Array,
        loss: Loss,
        rng: np.random.Generator,
        detail: Detail = FINE,
    ) -> list[tuple[float, SmoothTrend]]:
        """Return (loss on the rows not kept, smooth trend) under falling penalties."""
        rows, (matrix, smoothing, additive, noise, _) = self._rows, interactions
        embedded = (self._columns @ matrix).astype(float)
        most = min(14 * np.sqrt(len(embedded)), _MOST_CENTRES) * detail.share_of_centres
        candidates = rng.permutation(embedded)[: int(most)]
        centres, whitening = _centres(candidates, smoothing, noise)
        m, factor = len(centres), additive**0.5 / self._size
        design = np.ones((len(embedded), m + self._terms.shape[1] + 1), np.float32)
        design[:, m:-1], table = factor * self._terms, with_norms(centres)
        lower = np.asfortranarray(whitening, np.float32)
        for block in even_slices(len(embedded), GROUP_ROWS):
            excess = distances(embedded[block], table, smoothing) - smoothing
            k = kernel_of(excess.astype(np.float32), 0.0)
            design[block, :m] = blas.strmm(1.0, lower, k.T, lower=True).T

        to_terms = factor * self.additive.to_terms
        cone = self._signs.cone(to_terms, others=(m, 1))
        refits = PenalisedRegression(
            design, rows.values, rows.effective_weights, kept, loss, cone
        )
        if type(loss) is SquaredError:
            # The part of the kernel's unit variance beyond the centres acts as noise.
            unexplained = max(1 - np.vecdot(design[:, :m], design[:, :m]).mean(), 0)
            penalties = (noise + unexplained) * np.array(detail.penalties)
        else:  # the noise of least squares says little of these losses
            penalties = (design.var(axis=0).sum() + NEGLIGIBLE) * 5.0 ** np.arange(
                1, -7, -1
            )
        rare = find_rare_levels(self._basis, rows.points)
        path, coefficients = list[tuple[float, SmoothTrend]](), None
        for penalty in penalties:
            if path and path[-1][0] > min(error for error, _ in path):
                path.append(path[-1])  # it has overfitted, and will not recover
                continue
            coefficients = refits.solve(penalty, coefficients)
            scores, by_level = level_effects(rare, refits, refits.scores(coefficients))
            losses = loss.value(scores, refits.y).sum(axis=-1)
            beta = refits.on_given_columns(coefficients)
            trend = SmoothTrend(
                matrix,
                smoothing,
                centres,
                on_columns(whitening.T, beta[:m]),
                self._signs.kept_by(on_columns(to_terms, beta[m:-1])),
                refits.offset + beta[-1],
                by_level,
            )
            path.append((np.vdot(rows.weights[:, None] * ~kept, losses), trend))
        return path

    def across_folds(
        self, loss: Loss, n_steps: int, rng: np.random.Generator
    ) -> SmoothTrend:
        """Return a coarse trend, fitted without each fold and last on all the rows."""
        kernel = self.interactions(self.embedding(rng), n_steps, rng)
        path = self.smooth_path(kernel, self._rows.kept_by_folds, loss, rng, COARSE)
        return min(path, key=lambda trial: trial[0])[1]


def _centres(candidates: Array, smoothing: float, noise: float) -> tuple[Array, Array]:
    """Return centres from a pivoted Cholesky factor L of the kernel, and L⁻¹.

    The columns k(rows, centres) L⁻ᵀ have independent priors.
    """
    d = distances(candidates, with_norms(candidates), smoothing)
    least = np.clip(_LEAST_NEW_VARIANCE * noise, 1e-5, 0.5)
    factor, order, rank, _ = lapack.dpstrf(kernel_of(d, smoothing), least, lower=True)
    return candidates[order[:rank] - 1], inverse_of(np.tril(factor[:rank, :rank]))


def additive_out_of_fold(
    basis: Basis, points: Array, y: Array, weights: Array, units: Array
) -> tuple[Array, Array]:
    """Return a centred y's additive trend, and each row's value without its unit."""
    units = np.unique(units, return_inverse=True)[1]
    folds, every = units % 10, np.arange(len(y))
    rows = Sample(points, y, weights / weights.mean(), units, folds, every)
    columns = basis(points)
    trends = Trends(rows, basis, columns)
    if rows.exclusion.is_local or not folds.any():
        return trends.additive.coefficients, y - trends.additive.left_out_residuals
    refits = trends.additive_refits(rows.kept_by_folds[:, :-1])
    return trends.additive.coefficients, on_columns(columns, refits)[every, folds]
