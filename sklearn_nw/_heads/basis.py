"""The fixed columns in which the trend and every head's embedding are linear.

A number becomes ramps between its quantiles, each rising from 0 to 1. They stay flat
beyond the data, so far queries do too. A category becomes indicators, a cycle waves,
and a gap gets a column of its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._metrics.features import varies
from .._model.settings import Settings
from .._utils.arrays import Array, even_slices, sample

_MOST_COLUMNS = 1500
"""For the ramps, and again for the levels: the trend costs their number cubed."""

_RAMPS = 12
"""For each number. Eight lose detail on the small tables, and more gain nothing."""

_HARMONICS = np.arange(1, 4)


@dataclass(frozen=True)
class Basis:
    parts: list[dict[str, Any]]
    """For each feature its ``knots``, ``levels`` or ``period``; whether it
    ``has_gaps``; and the ``means`` of its columns. These names are part of the pickle
    format."""

    @classmethod
    def of(cls, points: Array, settings: Settings) -> Basis:
        n_rows, n_features = points.shape
        n_ramps = int(
            np.clip(np.clip(4 * n_rows, 300, _MOST_COLUMNS) // n_features, 1, _RAMPS)
        )
        n_levels = max(_MOST_COLUMNS // max(len(settings.categorical), 1), 150)
        parts = []
        for j, column in enumerate(points.T):
            cells = column[~np.isnan(column)]
            part: dict[str, Any] = {"has_gaps": 0 < len(cells) < n_rows}
            if j in settings.categorical or not len(cells):
                # In the order of the rows, so that the labels do not matter.
                codes, first, counts = np.unique(
                    cells, return_index=True, return_counts=True
                )
                common = np.lexsort([first, -counts])[:n_levels]
                part["levels"] = codes[common[counts[common] > (len(codes) > 2)]]
            elif j in settings.periods:
                part["period"] = settings.periods[j]
            else:
                part["knots"] = _knots(cells, n_ramps)
            few = cells[sample(len(cells), 20_000)]
            part["means"] = _columns(few, part).sum(axis=0) / max(len(few), 1)
            parts.append(part)
        if not any(len(part["means"]) for part in parts):
            parts[0]["has_gaps"] = True  # so that there is a column, if a useless one
        return cls(parts)

    @cached_property
    def sizes(self) -> list[int]:
        return [len(part["means"]) + part["has_gaps"] for part in self.parts]

    @cached_property
    def sources(self) -> Array:
        """The feature behind each column."""
        return np.repeat(np.arange(len(self.parts)), self.sizes)

    def __call__(self, points: Array, dtype: type = float) -> Array:
        """Return the centred columns. A gap is at their means, and so is 0."""
        result: Array = np.empty((len(points), len(self.sources)), dtype)
        start = 0
        for cells, part, size in zip(points.T, self.parts, self.sizes):
            gaps, stop = np.isnan(cells), start + len(part["means"])
            result[:, start:stop] = _columns(cells, part) - part["means"]
            result[gaps, start:stop] = 0.0
            result[:, stop : start + size] = gaps[:, None]
            start += size
        return result

    def times(self, points: Array, matrix: Array) -> Array:
        """Return ``self(points) @ matrix``, without holding all the columns."""
        chunks = even_slices(len(points), 2**20 // max(len(matrix), 1))
        return np.concatenate([self(points[rows]) @ matrix for rows in chunks])


def _knots(cells: Array, n_ramps: int) -> Array:
    """Return quantiles of the cells, or of their distinct values if those give more."""
    levels = np.linspace(0, 1, n_ramps + 1)
    values = np.unique(cells)
    if len(values) <= n_ramps + 1:
        return values if varies(values) else values[:1]
    knots = np.unique(np.quantile(cells, levels, method="nearest"))
    if len(knots) <= n_ramps // 2 + 1:
        knots = np.union1d(knots, np.quantile(values, levels[::2], method="nearest"))
    return knots


def _columns(cells: Array, part: dict[str, Any]) -> Array:
    cells = cells[:, None]
    if "levels" in part:
        return cells == part["levels"]
    if "period" in part:
        angles = 2 * np.pi * (cells / part["period"] % 1) * _HARMONICS
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(_HARMONICS, 2)
    knots = part["knots"]
    with np.errstate(over="ignore"):
        return ((cells - knots[:-1]) / np.diff(knots)).clip(0.0, 1.0)
