"""The independent draws among the rows, and their random folds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, ratio, sample
from .held_out import Fold
from .rows import Training

MOST_DRAWS = 1_000_000
"""A frequency table of more draws than this is thinned."""


class Draws(NamedTuple):
    """One entry for each draw, so that a price list counts as its rows."""

    keys: Array
    """The validation key that each is a draw of."""
    units: Array
    """Draws with the same number are held out together, as a subject's are."""
    weights: Array
    classes: Array
    """The number of each draw's class, or 0 in regression."""

    @classmethod
    def of(cls, training: Training, most: int = MOST_DRAWS) -> Draws:
        """List the draws. Over ``most`` counts are thinned, each to 1 or more."""
        keys, source, exclusion, _ = training.validation_keys
        weights, counts = training.capped_weights, exclusion.draws.round()
        counts = np.ceil(counts * min(most / counts.sum(), 1)).astype(np.intp)
        chosen = np.repeat(np.arange(len(keys)), counts)
        units = np.arange(len(chosen))
        if not exclusion.is_local:
            units = _numbered_by_content(exclusion.units, source, weights)
            chosen = np.lexsort([units, source])
            units = units[chosen]
        classes = np.zeros_like(units)
        if training.settings.classes:
            classes = training.targets[training.row_of_validation_key[chosen]]
        return cls(chosen, units, (weights / counts)[chosen], classes)

    def shuffled_units(self, rng: np.random.Generator) -> Array:
        """Renumber the units at random within classes. Modulo k, this gives k folds."""
        first = np.unique(self.units, return_index=True)[1]
        order = np.lexsort([rng.random(len(first)), self.classes[first]])
        return np.argsort(order)[self.units]


def _numbered_by_content(units: Array, source: Array, weights: Array) -> Array:
    """Number the units by the keys that they hold, so that no row order matters."""
    _, units = np.unique(units, return_inverse=True)
    marks = [np.bincount(units, mark) for mark in (weights, source**2.0, source)]
    return np.argsort(np.lexsort(marks))[units]


def random_folds(training: Training, n_folds: int, enough: int) -> Iterator[Fold]:
    """Yield folds until they hold ``enough`` keys; none, if there is a single unit."""
    plain = training
    if training.metric.per_feature and training.has_features:
        plain, _ = training.without(training.spread == 0)  # as the search will
    draws, weights = Draws.of(plain), training.given_weights
    folds = draws.shuffled_units(np.random.default_rng(0)) % n_folds
    key_of_row = plain.validation_keys.of_row
    counts, n_held = np.bincount(draws.keys), 0
    for fold in np.unique(folds) if folds.any() else ():
        held = np.bincount(draws.keys, folds == fold)
        kept = weights * (counts - held)[key_of_row] / counts[key_of_row]
        others = np.where(held[key_of_row], kept, weights)
        chosen = np.flatnonzero(held)
        chosen = chosen[sample(len(chosen), enough)]
        yield Fold(
            replace(training, given_weights=others),
            plain.row_of_validation_key[chosen],
            (plain.capped_weights * held / counts)[chosen],
        )
        if (n_held := n_held + len(chosen)) >= enough:
            return


def within_subject_correlation(
    values: Array, subjects: Array, counts: Array, by_row: bool
) -> float:
    """Return the intraclass correlation of centred (keys, targets) values.

    Each key stands for ``counts`` rows. Every pair of rows in a subject has the same
    weight or, with ``by_row``, every row has, so that no large subject dominates.
    """
    sizes, counted = np.bincount(subjects, counts), values * counts[:, None]
    squares = np.bincount(subjects, (counted * values).sum(axis=1))
    products = sum(np.bincount(subjects, column) ** 2 for column in counted.T) - squares
    weights = (sizes > 1) / np.maximum(sizes - 1, 1) ** by_row
    at_most = weights @ (sizes * (sizes - 1)) * squares.sum() / sizes.sum()
    return float(np.clip(ratio(weights @ products, at_most), 0, 1))


def design_effects(centred: Array, subjects: Array, most: float = np.inf) -> Array:
    """Return Kish's design effect ``1 + (m - 1) ρ`` for each row.

    ρ is the intraclass correlation, and m the rows of the subject, capped at ``most``.
    """
    rho = within_subject_correlation(centred, subjects, np.ones(len(centred)), False)
    return 1 + (np.minimum(np.bincount(subjects), most)[subjects] - 1) * rho


def effective_draws(values: Array, subjects: Array) -> float:
    """Return the effective sample size of values that are grouped by subject."""
    return float(np.sum(1 / design_effects(values - values.mean(axis=0), subjects)))
