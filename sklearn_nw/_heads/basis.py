"""The fixed columns in which the trend and every head's embedding are linear.

A number becomes ramps between its quantiles, each rising from 0 to 1. They stay flat
beyond the data, so far queries do too. A category becomes indicators, a cycle waves,
and a gap gets a column of its own. An ordered category is also a number, its rank, and
a date also has the cycles of the calendar.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._metrics.features import varies
from .._model.settings import Settings
from .._tables.schema import Schema
from .._utils.arrays import Array, even_slices
from .calendar import calendar_parts, local_days

_MOST_COLUMNS = 1500
"""For the ramps, and again for the levels: the trend costs their number cubed."""

_RAMPS = 12
"""For each number. Eight lose detail on the small tables, and more gain nothing."""

_MOST_LEVELS = 200
"""For one category. The rarer ones get an effect in the trend, but no column."""


@dataclass(frozen=True)
class Basis:
    parts: list[dict[str, Any]]
    """Each has a ``feature``; its ``knots``, ``levels``, or ``period`` and
    ``harmonics``; perhaps the ``ranks`` or ``calendar`` through which it reads the
    cells; whether it ``has_gaps``; and the ``means`` of its columns. These names are
    part of the pickle format. Each feature's main part comes first, in order."""

    @classmethod
    def of(cls, points: Array, settings: Settings, schema: Schema) -> Basis:
        n_rows, n_features = points.shape
        n_ramps = int(
            np.clip(np.clip(4 * n_rows, 300, _MOST_COLUMNS) // n_features, 1, _RAMPS)
        )
        n_levels = _MOST_COLUMNS // max(len(settings.categorical), 1)
        parts, further = [], []
        for j, (column, entry) in enumerate(zip(points.T, schema)):
            cells, own = column[~np.isnan(column)], list[dict[str, Any]]()
            if j in settings.categorical or not len(cells):
                own.append(
                    {"levels": _common(cells, min(max(n_levels, 20), _MOST_LEVELS))}
                )
                if "ranks" in entry and len(cells):
                    ranks = np.array(entry["ranks"], dtype=float)
                    knots = _knots(ranks[cells.astype(np.intp)], n_ramps)
                    own.append({"ranks": ranks, "knots": knots})
            elif j in settings.periods:
                own.append({"period": settings.periods[j], "harmonics": 3})
            else:
                own.append({"knots": _knots(cells, n_ramps)})
                own += calendar_parts(cells, entry) if "origin" in entry else []
            for part in own:
                zeros, has_gaps = np.zeros(_n_columns(part)), 0 < len(cells) < n_rows
                part.update(feature=j, has_gaps=has_gaps, means=zeros)
            parts.append(own[0])
            further += own[1:]
        raw = cls(parts + further)
        totals: Any = sum(raw(points[rows]).sum(axis=0) for rows in raw.blocks(n_rows))
        n_known = np.maximum(n_rows - np.isnan(points).sum(axis=0), 1)
        for part, sums in zip(raw.parts, np.split(totals, np.cumsum(raw.sizes))):
            part["means"] = sums[: len(part["means"])] / n_known[part["feature"]]
        if not any(len(part["means"]) for part in parts):
            # An endless wave is flat. It gives the solvers a column, if a useless one.
            flat = {"period": np.inf, "harmonics": 1, "means": np.array([1.0, 0.0])}
            further.append({**flat, "feature": 0, "has_gaps": False})
        return cls(parts + further)

    @cached_property
    def features(self) -> list[int]:
        return [part["feature"] for part in self.parts]

    @cached_property
    def sizes(self) -> list[int]:
        return [len(part["means"]) + part["has_gaps"] for part in self.parts]

    @cached_property
    def sources(self) -> Array:
        """The part behind each column."""
        return np.repeat(np.arange(len(self.parts)), self.sizes)

    @cached_property
    def _recipe(self) -> Array:
        """Each column's ramp as foot and length, its level, mean and value in a gap."""
        recipes = []
        for part, size in zip(self.parts, self.sizes):
            # A ramp that starts at infinity is 0, and no cell equals NaN.
            recipe, n = (
                np.tile([np.inf, 1, np.nan, 0, 1], (size, 1)),
                len(part["means"]),
            )
            if "knots" in part:
                recipe[:n, 0], recipe[:n, 1] = (
                    part["knots"][:-1],
                    np.diff(part["knots"]),
                )
            recipe[:n, 2] = part.get("levels", np.nan)
            recipe[:n, 3], recipe[:n, 4] = part["means"], 0
            recipes.append(recipe)
        return np.vstack(recipes).T.copy()

    @cached_property
    def _special(self) -> list[int]:
        """The parts that are more than ramps or levels of the cells as they are."""
        kinds = {"calendar", "ranks", "period"}
        return [i for i, part in enumerate(self.parts) if kinds & part.keys()]

    def blocks(self, n_rows: int) -> list[slice]:
        """Cut rows into blocks whose columns fit in the cache."""
        return even_slices(n_rows, max(2**16 // max(len(self.sources), 1), 64))

    def __call__(self, points: Array, dtype: type = float) -> Array:
        """Return the centred columns. A gap is at their means, and so is 0."""
        cells = points.take(self.features, axis=1)
        gaps, (foot, length, level, means, in_gap) = np.isnan(cells), self._recipe
        for i in self._special:
            cells[:, i] = _read(cells[:, i], self.parts[i])
        result: Array = np.empty((len(points), len(self.sources)), dtype)
        for rows in self.blocks(len(points)):
            each = cells[rows].take(self.sources, axis=1)
            with np.errstate(over="ignore"):
                columns = ((each - foot) / length).clip(0.0, 1.0)
            columns += each == level
            for i in self._special:
                if "period" in self.parts[i]:
                    waves = _waves(cells[rows, i], self.parts[i])
                    start = self.sources.searchsorted(i)
                    columns[:, start : start + waves.shape[1]] = waves
            columns -= means
            if gaps[rows].any():
                np.copyto(columns, in_gap, where=gaps[rows].take(self.sources, axis=1))
            result[rows] = columns
        return result

    def times(self, points: Array, matrix: Array) -> Array:
        """Return ``self(points) @ matrix``, without holding all the columns."""
        blocks = self.blocks(len(points))
        return np.concatenate([self(points[rows]) @ matrix for rows in blocks])

    def along(self, feature: int, cells: Array) -> Array:
        """Return a feature's own columns at some cells, but for those of a calendar."""
        points = np.full((len(cells), max(self.features) + 1), np.nan)
        points[:, feature] = cells
        shown = [p["feature"] == feature and "calendar" not in p for p in self.parts]
        return self(points) * np.array(shown)[self.sources]

    def sizes_of_effects(self, columns: Array, coefficients: Array) -> Array:
        """Return the deviation of what each part adds to ``columns @ coefficients``."""
        cuts = np.cumsum(self.sizes[:-1])
        pairs = zip(np.hsplit(columns, cuts), np.vsplit(coefficients, cuts))
        return np.array([(some @ own).std() for some, own in pairs])


def _common(cells: Array, most: int) -> Array:
    """Return the levels that repeat most, in an order that no label affects."""
    codes, first, counts = np.unique(cells, return_index=True, return_counts=True)
    common = np.lexsort([first, -counts])[:most]
    return codes[common[counts[common] > (len(codes) > 2)]]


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


def _n_columns(part: dict[str, Any]) -> int:
    if "period" in part:
        return 2 * part["harmonics"]
    return len(part["levels"]) if "levels" in part else len(part["knots"]) - 1


def _read(cells: Array, part: dict[str, Any]) -> Array:
    """Return the cells on the calendar, or as ranks, if the part wants them so."""
    if "calendar" in part:
        cells = local_days(cells, part["calendar"])
        return cells // 1 % 7 if "levels" in part else cells
    if "ranks" in part:  # a level outside the order counts as the middle one
        ranks = np.append(part["ranks"], np.median(part["knots"]))
        return ranks[np.nan_to_num(cells).astype(np.intp)]
    return cells


def _waves(cells: Array, part: dict[str, Any]) -> Array:
    harmonics = np.arange(1, part["harmonics"] + 1)
    angles = 2 * np.pi * (cells[:, None] / part["period"] % 1) * harmonics
    return np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(harmonics, 2)
