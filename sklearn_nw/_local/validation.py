"""Cross-validation of a window whose widths were learned.

Enough ratios between the widths can fit any noise or separate any classes, so
leave-one-out is optimistic about them. Where rows are few, they are therefore learned
again on each half. The other half is then predicted under those ratios, each row from
all the others.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.width_error import rule_that_never_fails
from .._smoothers.mean import Smoother
from .._training.draws import random_folds
from .._training.held_out import Fold, HeldOut, cross_fit
from .._training.rows import Training
from .._utils.arrays import SUBSET, Array
from .._weights.keys import Keys, Queries
from .smoother import smoother_of

Search = Callable[[Training], Hyperparameters]
"""Repeats the search for the widths on other rows."""

_DRAWS_PER_RATIO = 30
"""From here on, tuning lowers the error by under a tenth, by Akaike's rule."""


class CrossValidation(NamedTuple):
    """Leave-one-out estimates; on a small table, under the other half's widths."""

    training: Training
    """The rows, with only the features that are ``used``."""
    used: Array
    refits: dict[Fold, Hyperparameters]
    """The search's result without each fold. With none, this is leave-one-out."""

    @classmethod
    def of(
        cls, given: Training, choice: Hyperparameters, free: Any, search: Search
    ) -> CrossValidation:
        """Repeat the search that gave a choice, if the rows are few for its ratios.

        ``free`` is the mask of the widths that the search tuned.
        """
        training, used = given.without(choice.ignored)
        n_ratios = np.sum(~choice.ignored & free) - 1
        n_ratios *= choice.importances is not None  # a shared width has none
        # With one row of each class, a half could not tell any width from another.
        least = 3 * given.targets.max() if given.settings.classes else 0
        is_small = least < training.validation.n_draws < _DRAWS_PER_RATIO * n_ratios
        folds = random_folds(given, 2, SUBSET) if is_small else ()
        return cls(training, used, {fold: search(fold.seen) for fold in folds})

    def smoother(self, choice: Hyperparameters, keys: Keys) -> Smoother:
        """Return the window of a choice, over keys that may hold other values."""
        smoother = smoother_of(self.training, choice.of_features(self.used))
        return replace(
            smoother, keys=keys, on_empty=rule_that_never_fails(smoother.on_empty)
        )

    def held_out(
        self,
        choice: Hyperparameters,
        keys: Keys,
        estimate: Callable[[Smoother, Queries], Array],
    ) -> HeldOut:
        """Return what ``estimate`` gives for the held-out rows.

        Each fold has the widths of its own search, times ``choice.factor``.
        """
        training, folds = self.training, list(self.refits)
        if not folds:
            rows = training.validation.with_log_loss().fine
            held = training.row_of_validation_key[rows.held_out]
            folds = [Fold(training, held, rows.shares)]

        def predict(fold: Fold) -> Array:
            of_fold = choice
            if refit := self.refits.get(fold):
                widths = refit.bandwidth * choice.factor
                of_fold = choice._replace(bandwidth=widths, alpha=refit.alpha)
            queries = training.left_out(training.validation_keys.of_row[fold.rows])
            return estimate(self.smoother(of_fold, keys), queries)

        return cross_fit(training, folds, predict)
