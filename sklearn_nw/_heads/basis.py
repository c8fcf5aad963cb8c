"""The fixed columns in which the trend and every head's embedding are linear.

A number becomes ramps between its quantiles, each rising from 0 to 1. They stay flat
beyond the data, so far queries do too. A category becomes indicators, a cycle waves,
and a gap gets a column of its own. An ordered category is also a number, its rank, and
a date also has the cycles of the calendar.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._forecast.calendar import YEAR, Calendar, field_of
from .._metrics.features import varies
from .._tables.schema import Schema
from .._training.settings import Settings
from .._utils.arrays import Array, even_slices

_MOST_RAMPS, _MOST_INDICATORS = 900, 1500
"""For all the features together, since the trend costs their number cubed."""

_RAMPS = 12
"""For each number: enough for the bends that a few hundred rows can show."""

_MOST_LEVELS = 200
"""For one category. The rarer ones get an effect in the trend, but no column."""


@dataclass(frozen=True)
class Part:
    """Some columns of one feature: ramps between knots, levels, or waves."""

    feature: int = 0
    knots: Array | None = None
    levels: Array | None = None
    period: float | None = None
    harmonics: int = 0
    ranks: Array | None = None
    calendar: Calendar | None = None
    """Through these two, it reads codes as ranks, or dates as days."""
    field: str = "weekday"
    """Which of the calendar's fields its levels are of."""
    has_gaps: bool = False
    means: Array | float = 0.0
    """Those of its columns in the training rows."""
    direction: int = 0
    """1 if its ramps may only raise the estimate, and -1 if they may only lower it."""

    @property
    def size(self) -> int:
        """The number of its columns, without the one for gaps."""
        if self.knots is not None:
            return len(self.knots) - 1
        return 2 * self.harmonics if self.levels is None else len(self.levels)

    def read(self, cells: Array) -> Array:
        if self.calendar:
            days = self.calendar.days(cells)
            return days if self.period else field_of(days, self.field)
        if self.ranks is None or self.knots is None:
            return cells
        # A level outside the order counts as the middle one.
        ranks = np.append(self.ranks, np.median(self.knots))
        return ranks[np.nan_to_num(cells).astype(np.intp)]

    def between_levels(self, cells: Array) -> Array:
        """Return indicators. An ordered level without one shares its neighbours'."""
        assert self.ranks is not None and self.levels is not None
        known = self.ranks[self.levels.astype(np.intp)]
        ranks = np.append(self.ranks, np.nan)[np.nan_to_num(cells).astype(np.intp)]
        place = np.interp(ranks, np.sort(known), np.arange(len(known)))
        return np.nan_to_num(
            1 - np.abs(place[:, None] - known.argsort().argsort())
        ).clip(0)

    def waves(self, cells: Array) -> Array:
        harmonics = np.arange(1, self.harmonics + 1)
        angles = 2 * np.pi * (cells[:, None] / self.period % 1) * harmonics
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(harmonics, 2)


@dataclass(frozen=True)
class Basis:
    parts: tuple[Part, ...]
    """Each feature's main part comes first, in order."""

    @classmethod
    def of(cls, points: Array, settings: Settings, schema: Schema) -> Basis:
        n_rows, n_features = points.shape
        n_columns = np.clip(4 * n_rows, 300, _MOST_RAMPS)
        n_ramps = int(np.clip(n_columns // n_features, 1, _RAMPS))
        n_levels = _MOST_INDICATORS // max(len(settings.categorical), 1)
        n_levels = min(max(n_levels, 20), _MOST_LEVELS)
        main, further = [], []
        for j, (column, entry) in enumerate(zip(points.T, schema)):
            cells = column[~np.isnan(column)]
            if j in settings.categorical or not len(cells):
                own = [Part(levels=_common(cells, n_levels))]
                if "ranks" in entry and len(cells):
                    ranks = np.array(entry["ranks"], dtype=float)
                    knots = _knots(ranks[cells.astype(np.intp)], n_ramps)
                    own = [replace(own[0], ranks=ranks), Part(knots=knots, ranks=ranks)]
            elif j in settings.periods:
                own = [Part(period=settings.periods[j], harmonics=3)]
            else:
                direction = settings.directions.get(j, 0)
                own = [Part(knots=_knots(cells, n_ramps), direction=direction)]
                if "origin" in entry and not direction:
                    own += _calendar_parts(cells, entry)
            own = [replace(p, feature=j, has_gaps=0 < len(cells) < n_rows) for p in own]
            main.append(own[0])
            further += own[1:]
        if not any(part.size for part in main):
            # The solvers need a column. An infinite period gives two that are constant.
            further.append(Part(period=np.inf, harmonics=1))
        return cls((*main, *further)).centred(points)

    def centred(self, points: Array) -> Basis:
        blocks = self.blocks(len(points))
        plain = Basis(tuple(replace(part, means=0.0) for part in self.parts))
        totals: Any = sum(plain(points[rows]).sum(axis=0) for rows in blocks)
        n_known = np.maximum((~np.isnan(points)).sum(axis=0), 1)
        parts = (
            replace(part, means=sums[: part.size] / n_known[part.feature])
            for part, sums in zip(self.parts, np.split(totals, np.cumsum(self.sizes)))
        )
        return Basis(tuple(parts))

    @cached_property
    def features(self) -> list[int]:
        return [part.feature for part in self.parts]

    @cached_property
    def sizes(self) -> list[int]:
        return [part.size + part.has_gaps for part in self.parts]

    @cached_property
    def sources(self) -> Array:
        """The part behind each column."""
        return np.repeat(np.arange(len(self.parts)), self.sizes)

    @cached_property
    def directions(self) -> Array:
        """Each column's. That of a gap has none."""
        each = ([p.direction] * p.size + [0] * p.has_gaps for p in self.parts)
        return np.concatenate(list(each))

    @cached_property
    def _recipe(self) -> Array:
        """Each column's ramp as foot and length, its level, mean and value in a gap."""
        recipes = []
        for part, size in zip(self.parts, self.sizes):
            # A ramp that starts at infinity is 0, and no cell equals NaN.
            recipe = np.tile([np.inf, 1, np.nan, 0, 1], (size, 1))
            foot, length, level, mean, in_gap = recipe[: part.size].T
            mean[:], in_gap[:] = part.means, 0
            if part.knots is not None:
                foot[:], length[:] = part.knots[:-1], np.diff(part.knots)
            if part.levels is not None:
                level[:] = part.levels
            recipes.append(recipe)
        return np.vstack(recipes).T.copy()

    @cached_property
    def _special(self) -> list[int]:
        """The parts that are more than ramps or levels of the cells as they are."""
        parts = enumerate(self.parts)
        return [i for i, p in parts if p.calendar or p.period or p.ranks is not None]

    def blocks(self, n_rows: int) -> list[slice]:
        """Cut rows into blocks whose columns fit in the cache."""
        return even_slices(n_rows, max(2**16 // max(len(self.sources), 1), 64))

    def __call__(self, points: Array, dtype: type = float) -> Array:
        """Return the centred columns. A gap is at their means, and so is 0."""
        cells = points.take(self.features, axis=1)
        gaps, (foot, length, level, means, in_gap) = np.isnan(cells), self._recipe
        for i in self._special:
            cells[:, i] = self.parts[i].read(cells[:, i])
        result: Array = np.empty((len(points), len(self.sources)), dtype)
        for rows in self.blocks(len(points)):
            each = cells[rows].take(self.sources, axis=1)
            with np.errstate(over="ignore"):
                columns = ((each - foot) / length).clip(0.0, 1.0)
            columns += each == level
            for i in self._special:
                part, start = self.parts[i], self.sources.searchsorted(i)
                own = columns[:, start : start + part.size]
                if part.period:
                    own[:] = part.waves(cells[rows, i])
                elif part.ranks is not None and part.levels is not None and part.size:
                    own[:] = part.between_levels(cells[rows, i])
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
        shown = [p.feature == feature and not p.calendar for p in self.parts]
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


def _calendar_parts(cells: Array, entry: dict[str, Any]) -> list[Part]:
    """Return the time of day, the weekday and the season, if the dates repeat them."""
    calendar = Calendar.of(entry)
    days, parts = calendar.days(cells), []
    distinct = np.unique(days)
    n = min(len(distinct) // 50, 3)  # dates at each end that may be mistyped
    span = distinct[-1 - n] - distinct[n]
    if span >= 2 and np.ptp(days % 1) > 1e-6:
        parts.append(Part(period=1.0, harmonics=6))
    if span >= 14 and np.ptp(days // 1 % 7):
        parts.append(Part(levels=np.unique(days // 1 % 7)))
    if span >= 1.5 * YEAR:
        parts.append(Part(period=YEAR, harmonics=4))
    return [replace(part, calendar=calendar) for part in parts]
