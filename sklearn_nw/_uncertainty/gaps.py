"""gap(x): the error that a query adds by lacking features, or by having new levels.

Held-out rows are given the same gaps. By the law of total variance, what those features
told is then noise:

    gap² = mean of (change in the estimate)² + local(x)² - local(x with the gaps)²
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._training.model import Model, cached
from .._utils.arrays import (
    MEMORY_CELLS,
    SMALL_BLOCK,
    TINY,
    Array,
    even_slices,
    gap_patterns,
    sample,
)
from .._weights.keys import Queries
from .noise import noise

_MOST_ROWS, _LEAST_ROWS = 512, 48
"""The rows that are given one gap. Patterns of k gaps are many, and get 1 / k² of
them."""

_REMEMBERED = 256
"""The most patterns whose errors are cached."""


def gap_errors(model: Model, queries: Queries) -> tuple[Array, Array]:
    """Return the (queries, targets) errors from gaps, and those from new levels."""
    training, points = model.training, queries.points
    errors = np.zeros((2, len(queries), training.values_of(np.arange(1)).size))
    if not isinstance(points, np.ndarray):  # sparse X has neither
        return errors[0], errors[1]
    gaps, unseen = np.isnan(points), training.unseen(points)
    # A class's variance follows from its share, with gaps or without.
    gaps &= not training.settings.classes and ~noise(model).learned_gaps
    # The code -1 is that of no level.
    for of_kind, flags, code in zip(errors, (gaps, unseen), (np.nan, -1)):
        if len(rows := np.flatnonzero(flags.any(axis=1))):
            masks, positions = zip(*gap_patterns(flags[rows]))
            by_pattern = _blanked_rows(model).errors(masks, code)
            for with_pattern, error in zip(positions, by_pattern):
                of_kind[rows[with_pattern]] = error
    # Each of k known levels is part of their mean, and a new one is not. So it lies
    # further off, by the root of (k + 1) / (k - 1).
    fewest = np.full(len(queries), np.inf)
    for j, levels in training.levels.items():
        np.minimum(fewest, max(len(levels), 2), out=fewest, where=unseen[:, j])
    return errors[0], errors[1] * np.sqrt(1 + 2 / (fewest[:, None] - 1))


class BlankedRows:
    """A sample of held-out training rows, which are given the queries' gaps."""

    def __init__(self, model: Model) -> None:
        self._model, weights = model, model.training.capped_weights
        keys = sample(len(weights), _MOST_ROWS)
        self._rows, self._weights = model.training.left_out(keys), weights[keys]
        spans = np.ptp(model.training.keys.values, axis=0).clip(TINY)
        self._unit = 1.0 if model.training.settings.classes else spans
        self._estimates, self._variances = self._moments(self._rows)
        self._known: dict[tuple[bool, bytes], Array] = {}

    def _moments(self, rows: Queries) -> tuple[Array, Array]:
        """Return the estimates and the noise's variances, in units of y's range."""
        model = self._model
        estimates = model.never_empty.estimate(rows)
        if model.training.settings.classes:
            return estimates, 0 * estimates
        # A normal error's variance is π / 2 times its squared mean size.
        sizes = noise(model).local(rows, estimates).size
        return estimates / self._unit, np.pi / 2 * (sizes / self._unit) ** 2

    def _chosen(self, mask: Array) -> Array:
        """Return the rows for a pattern, evenly spaced in their estimates."""
        order = np.argsort(self._estimates[:, 0], kind="stable")
        size = min(max(_MOST_ROWS // mask.sum() ** 2, _LEAST_ROWS), len(order))
        start = np.random.default_rng(np.flatnonzero(mask)).random()
        return order[((np.arange(size) + start) * len(order) / size).astype(int)]

    def errors(self, masks: tuple[Array, ...], code: float) -> list[Array]:
        """Return each target's error, for each mask of features that get the code."""
        names = [(code == -1, mask.tobytes()) for mask in masks]
        known = dict(self._known)
        new = [(name, mask) for name, mask in zip(names, masks) if name not in known]
        for block in even_slices(
            len(new), min(MEMORY_CELLS // self._rows.points.size, SMALL_BLOCK)
        ):
            chosen = [self._chosen(mask) for _, mask in new[block]]
            lengths, every = list(map(len, chosen)), np.concatenate(chosen)
            rows = self._rows.take(every)
            blank = np.repeat([mask for _, mask in new[block]], lengths, axis=0)
            rows = replace(rows, points=np.where(blank, code, rows.points))
            estimates, variances = self._moments(rows)
            squares = (estimates - self._estimates[every]) ** 2
            squares += self._variances[every] - variances
            starts, weights = np.cumsum([0, *lengths[:-1]]), self._weights[every, None]
            totals = np.add.reduceat(weights, starts)
            means = np.add.reduceat(weights * squares, starts) / totals
            known.update(zip(dict(new[block]), self._unit * np.sqrt(means.clip(0))))
        self._known = dict(list(known.items())[:_REMEMBERED])
        return [known[name] for name in names]


_blanked_rows = cached(BlankedRows)
