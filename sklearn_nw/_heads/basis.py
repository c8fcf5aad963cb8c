"""The fixed columns in which the trend and every head's embedding are linear.

A number becomes a linear spline: ramps between its quantiles, each rising from 0 to 1.
They are constant beyond the data. A category becomes indicators, a cycle Fourier terms,
and a gap gets an indicator. An ordered category is also a number, its rank, and a date
also has the cycles of the calendar.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._forecast.calendar import WEEK, YEAR, Calendar, field_of
from .._metrics.features import varies
from .._tables.schema import Schema
from .._training.settings import Settings
from .._utils.arrays import FEW_VALUES, NEGLIGIBLE, Array, block_size, even_slices

_MOST_RAMPS, _MOST_INDICATORS = 900, 1500
"""The most columns of all the features together. The trend costs their cube."""

_RAMPS = 12
"""The ramps of one number: enough for the bends that a few hundred rows show."""

_MOST_LEVELS = 200
"""The indicators of one category. Rarer levels get a random effect instead."""


@dataclass(frozen=True)
class Part:
    """A group of one feature's columns: ramps, indicators or Fourier terms."""

    feature: int = 0
    knots: Array | None = None
    levels: Array | None = None
    period: float | None = None
    harmonics: int = 0
    ranks: Array | None = None
    """For an ordered category, the rank of each code."""
    calendar: Calendar | None = None
    """For a part that reads a date as a day of the calendar."""
    field: str = "weekday"
    """The calendar's field that its levels are values of."""
    has_gaps: bool = False
    means: Array | float = 0.0
    """The means of its columns in the training rows."""
    direction: int = 0
    """1 if its ramps may only raise the estimate, and -1 if they may only lower it."""

    @property
    def size(self) -> int:
        """The number of its columns, without the one for gaps."""
        if self.knots is not None:
            return len(self.knots) - 1
        return 2 * self.harmonics if self.levels is None else len(self.levels)

    def read(self, cells: Array) -> Array:
        """Return the cells as this part sees them: ranks, days or a calendar field."""
        if self.calendar:
            days = self.calendar.days(cells)
            return days if self.period else field_of(days, self.field)
        if self.ranks is None or self.knots is None:
            return cells
        # A level outside the order counts as the middle one.
        ranks = np.append(self.ranks, np.median(self.knots))
        return ranks[np.nan_to_num(cells).astype(np.intp)]

    def between_levels(self, cells: Array) -> Array:
        """Return an ordered category's indicators, interpolated for rare levels."""
        assert self.ranks is not None and self.levels is not None
        known = self.ranks[self.levels.astype(np.intp)]
        ranks = np.append(self.ranks, np.nan)[np.nan_to_num(cells).astype(np.intp)]
        place = np.interp(ranks, np.sort(known), np.arange(len(known)))
        return np.nan_to_num(
            1 - np.abs(place[:, None] - known.argsort().argsort())
        ).clip(0)

    def waves(self, cells: Array) -> Array:
        """Return the cosines and sines of each harmonic k, divided by k."""
        harmonics = np.arange(1, self.harmonics + 1)
        angles = 2 * np.pi * (cells[:, None] / self.period % 1) * harmonics
        return np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(harmonics, 2)


@dataclass(frozen=True)
class Basis:
    """The map from points to centred columns."""

    parts: tuple[Part, ...]
    """Each feature's main part comes first, in order."""

    @classmethod
    def of(cls, points: Array, settings: Settings, schema: Schema) -> Basis:
        """Choose the knots and the levels from the training points."""
        n_rows, n_features = points.shape
        n_columns = np.clip(4 * n_rows, 300, _MOST_RAMPS)
        n_ramps = int(np.clip(n_columns // n_features, 1, _RAMPS))
        n_levels = _MOST_INDICATORS // max(len(settings.categorical), 1)
        n_levels = min(max(n_levels, FEW_VALUES), _MOST_LEVELS)
        main, further = [], []
        for j, (column, entry) in enumerate(zip(points.T, schema)):
            cells = column[~np.isnan(column)]
            if j in settings.categorical or not len(cells):
                parts = [Part(levels=_common(cells, n_levels))]
                if "ranks" in entry and len(cells):
                    ranks = np.array(entry["ranks"], dtype=float)
                    knots = _knots(ranks[cells.astype(np.intp)], n_ramps)
                    parts = [
                        replace(parts[0], ranks=ranks),
                        Part(knots=knots, ranks=ranks),
                    ]
            elif j in settings.periods:
                parts = [Part(period=settings.periods[j], harmonics=3)]
            else:
                direction = settings.directions.get(j, 0)
                parts = [Part(knots=_knots(cells, n_ramps), direction=direction)]
                if "origin" in entry and not direction:
                    parts += _calendar_parts(cells, entry)
            parts = [
                replace(p, feature=j, has_gaps=0 < len(cells) < n_rows) for p in parts
            ]
            main.append(parts[0])
            further += parts[1:]
        if not any(part.size for part in main):
            # The solvers need a column. An infinite period gives two that are constant.
            further.append(Part(period=np.inf, harmonics=1))
        return cls((*main, *further)).centred(points)

    def centred(self, points: Array) -> Basis:
        """Return this basis with each column's mean taken from these points."""
        pieces = self.blocks(len(points))
        plain = Basis(tuple(replace(part, means=0.0) for part in self.parts))
        totals: Any = sum(plain(points[rows]).sum(axis=0) for rows in pieces)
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
        """Each column's monotonic constraint: 1, -1 or 0. A gap's column has none."""
        by_part = ([p.direction] * p.size + [0] * p.has_gaps for p in self.parts)
        return np.concatenate(list(by_part))

    @cached_property
    def _column_table(self) -> Array:
        """Five rows: each column's first knot, length, level, mean and gap value."""
        tables = []
        for part, size in zip(self.parts, self.sizes):
            # A ramp that starts at infinity is 0, and no cell equals NaN.
            table = np.tile([np.inf, 1, np.nan, 0, 1], (size, 1))
            foot, length, level, mean, in_gap = table[: part.size].T
            mean[:], in_gap[:] = part.means, 0
            if part.knots is not None:
                foot[:], length[:] = part.knots[:-1], np.diff(part.knots)
            if part.levels is not None:
                level[:] = part.levels
            tables.append(table)
        return np.vstack(tables).T.copy()

    @cached_property
    def _special(self) -> list[int]:
        """The positions of the parts that need ``read`` or Fourier terms."""
        parts = enumerate(self.parts)
        return [i for i, p in parts if p.calendar or p.period or p.ranks is not None]

    def blocks(self, n_rows: int) -> list[slice]:
        """Cut rows into blocks whose columns fit in the cache."""
        return even_slices(n_rows, block_size(2 * len(self.sources)))

    def __call__(self, points: Array, dtype: type = float) -> Array:
        """Return the centred (points, columns) matrix. A gap is at the means, 0."""
        cells = points.take(self.features, axis=1)
        gaps, (foot, length, level, means, in_gap) = np.isnan(cells), self._column_table
        for i in self._special:
            cells[:, i] = self.parts[i].read(cells[:, i])
        result: Array = np.empty((len(points), len(self.sources)), dtype)
        for rows in self.blocks(len(points)):
            repeated = cells[rows].take(self.sources, axis=1)
            with np.errstate(over="ignore"):
                columns = ((repeated - foot) / length).clip(0.0, 1.0)
            columns += repeated == level
            for i in self._special:
                part, start = self.parts[i], self.sources.searchsorted(i)
                of_part = columns[:, start : start + part.size]
                if part.period:
                    of_part[:] = part.waves(cells[rows, i])
                elif part.ranks is not None and part.levels is not None and part.size:
                    of_part[:] = part.between_levels(cells[rows, i])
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
        """Return the columns at some cells of one feature, with all others at 0."""
        points = np.full((len(cells), max(self.features) + 1), np.nan)
        points[:, feature] = cells
        shown = [p.feature == feature and not p.calendar for p in self.parts]
        return self(points) * np.array(shown)[self.sources]

    def sizes_of_effects(self, columns: Array, coefficients: Array) -> Array:
        """Return the standard deviation of each part's term in the linear predictor."""
        cuts = np.cumsum(self.sizes[:-1])
        pairs = zip(np.hsplit(columns, cuts), np.vsplit(coefficients, cuts))
        return np.array([(block @ beta).std() for block, beta in pairs])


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
    if span >= 2 and np.ptp(days % 1) > NEGLIGIBLE:
        parts.append(Part(period=1.0, harmonics=6))
    if span >= 2 * WEEK and np.ptp(weekdays := field_of(days, "weekday")):
        parts.append(Part(levels=np.unique(weekdays)))
    if span >= 1.5 * YEAR:
        parts.append(Part(period=YEAR, harmonics=4))
    return [replace(part, calendar=calendar) for part in parts]
