"""Learning the additive trend and the smooth one from some of the rows."""

from __future__ import annotations

import numpy as np

from .._selection.losses import LOSSES, Loss
from .._utils.arrays import Array
from .additive import Design, fit_additive
from .basis import Basis
from .embedding import Embedding
from .interactions import Likelihood, learn_interactions
from .monotone import Signs
from .rare_levels import find_rare_levels
from .regression import Refits, on_columns
from .sample import Sample
from .smooth_trend import COARSE, FINE, Detail, SmoothTrend, penalty_path


class Trends:
    """Their priors and kernel never see the ``held`` rows.

    Their coefficients are then fitted once for each column of ``kept``, which says what
    rows that refit sees.
    """

    def __init__(
        self, rows: Sample, basis: Basis, columns: Array, held: Array | None = None
    ) -> None:
        held = np.zeros(len(columns), dtype=bool) if held is None else held
        self._rows, self._basis, self._columns, self._held = rows, basis, columns, held
        y = rows.values - rows.offset
        self._y = y - np.average(y, axis=0, weights=rows.weights)
        weights = rows.evidence * ~held
        self.additive = fit_additive(columns, Design.of(basis), self._y, weights)
        self._terms = columns @ self.additive.to_terms
        self._signs = Signs(basis.directions, rows.with_y * np.ones(y.shape[1]))
        coefficients = self.additive.coefficients
        self._relevance = basis.sizes_of_effects(columns[~held], coefficients)

    def embedding(self, rng: np.random.Generator) -> Embedding:
        """Return a new one, which starts from the additive trend's features."""
        return Embedding(self._basis, self._relevance, rng)

    def additive_refits(self, kept: Array) -> Array:
        """Return the coefficients on the basis."""
        loss = LOSSES["squared_error"]
        to_terms, signs = self.additive.to_terms, self._signs
        rows = self._terms, self._y, self._rows.evidence, kept
        refits = Refits(*rows, loss, cone=signs.cone(to_terms))
        by_term = refits.on_given_columns(refits.solve(1.0))
        return signs.kept_by(on_columns(to_terms, by_term))

    def smooth_path(
        self,
        kept: Array,
        loss: Loss,
        n_steps: int,
        rng: np.random.Generator,
        detail: Detail = FINE,
    ) -> list[tuple[float, SmoothTrend]]:
        """Return the trend under each penalty, with its loss on the rows not kept."""
        rows, columns = self._rows, self._columns
        size = float(np.sqrt(self._terms.var(axis=0).sum())) + 1e-9
        interactions = learn_interactions(
            Likelihood(rows, columns, self._terms / size, self._y),
            np.flatnonzero(~self._held),
            self.embedding(rng),
            max(round(0.55 * n_steps), 1),  # these steps cost more, and settle sooner
            rng,
        )
        rare = find_rare_levels(self._basis, rows.points)
        parts = columns, self.additive.to_terms / size, interactions, rare, self._signs
        return penalty_path(rows, kept, *parts, loss, rng, detail)

    def across_folds(
        self, loss: Loss, n_steps: int, rng: np.random.Generator
    ) -> SmoothTrend:
        """Return a coarse trend, fitted without each fold and last on all the rows."""
        path = self.smooth_path(self._rows.kept_by_folds, loss, n_steps, rng, COARSE)
        return min(path, key=lambda trial: trial[0])[1]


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
