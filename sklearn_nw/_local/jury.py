"""The rows that have the last word on learned widths.

Enough ratios between the widths can fit any noise or part any classes. Leave-one-out
then asks for far too narrow a window. So where rows are few for the ratios, these are
learned again without each half of the rows, and that half judges them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.validation_set import capped
from .._selection.width_error import scored_fallback
from .._smoothers.mean import Smoother
from .._training.draws import folds_of
from .._training.rows import Training
from .._utils.arrays import Array, Bandwidth
from .._weights.keys import Queries
from .smoother import smoother_of

_DRAWS_PER_RATIO = 30
"""From here on, tuning flatters the error by under a tenth, by Akaike's rule."""


class Panel(NamedTuple):
    """Some validation keys, and what was learned without them."""

    keys: Array
    factors: Bandwidth = 1.0
    """The widths that they judge, over the model's."""
    alpha: float | None = None
    """The ridge that goes with those; None for the model's."""


@dataclass(frozen=True)
class Jury:
    training: Training
    used: Array
    """The positions of its features among the model's. The others are ignored."""
    panels: list[Panel]
    shares: Array
    """Each juror's share of the verdict."""

    @classmethod
    def of(
        cls,
        given: Training,
        widths: Bandwidth,
        free: Any,
        learn: Callable[[Training], Hyperparameters],
    ) -> Jury:
        """``learn`` gave these widths, of which it was ``free`` to tune some."""
        training, used = given.without(np.isinf(widths))
        rows, n_ratios = training.validation, np.sum(np.isfinite(widths) & free) - 1
        few = rows.n_draws < _DRAWS_PER_RATIO * n_ratios
        if not (few and (halves := list(folds_of(given, 2, 2000)))):
            rows = rows.with_log_loss().fine
            every = np.arange(len(rows.keys))[rows.held_out]
            return cls(training, used, [Panel(every)], rows.shares)
        units = np.where(np.isfinite(widths), widths, 1.0)
        panels = []
        for half in halves:
            found, keys = learn(half.others), training.validation_keys.of_row[half.rows]
            factors = found.bandwidth / units
            if given.settings.classes:
                # A half with one row of each class finds no scale, and stays flat. So
                # it judges its ratios in a window no wider than the model's.
                own, its = (
                    np.linalg.norm(given.spread * free / each)
                    for each in (widths, found.bandwidth)
                )
                factors *= (its / own if 0 < its < own else 1.0) ** free
            panels.append(Panel(keys, factors, found.alpha))
        jurors = rows.exclusion.take(np.concatenate([panel.keys for panel in panels]))
        shares = capped(np.concatenate([half.weights for half in halves]), jurors)
        return cls(training, used, panels, shares / shares.sum())

    @property
    def is_fresh(self) -> bool:
        """Whether the jurors judge ratios that did not learn from them."""
        return len(self.panels) > 1

    @property
    def keys(self) -> Array:
        return np.concatenate([panel.keys for panel in self.panels])

    @property
    def at_own_widths(self) -> Jury:
        """The same jurors, before the widths that were tuned on them."""
        return replace(self, panels=[Panel(self.keys)])

    def trials(
        self, choice: Hyperparameters, values: Array
    ) -> Iterator[tuple[Smoother, Queries]]:
        """Yield the smoother that each panel judges, and the panel as queries."""
        rows = self.training.validation
        keys = replace(rows.keys, values=values)
        for chosen, factors, alpha in self.panels:
            own = choice._replace(bandwidth=choice.bandwidth * factors)
            own = own if alpha is None else own._replace(alpha=alpha)
            smoother = smoother_of(self.training, own.of_features(self.used))
            on_empty = scored_fallback(smoother.on_empty)
            queries = replace(rows, held_out=chosen).queries
            yield replace(smoother, keys=keys, on_empty=on_empty), queries

    def luck(self, differences: Array) -> float:
        """Return the standard error of the mean of something that each juror saw."""
        units = self.training.validation.exclusion.take(self.keys).units
        terms = self.shares * (differences - self.shares @ differences)
        return float(np.linalg.norm(np.bincount(units, terms)))
