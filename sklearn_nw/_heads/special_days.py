"""Finding the days that stand out each time they come round, such as holidays.

There are over a thousand candidates, and few matter. A column for each would cost much
time, and one prior for all would shrink those few. So they are picked one at a time.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter

from .._utils.arrays import Array, ratio
from .basis import Basis, Part
from .calendar import Calendar, fields_of
from .sample import Sample
from .trends import Trends

_FIELDS = ("days left", "day", "anniversary", "nth weekday", "nth last weekday")

_NEIGHBOURS, _MOST = 15, 60
"""The days whose median a day must stand out from, and the most that are picked."""


def special_days(rows: Sample, y: Array, basis: Basis) -> list[Part]:
    """Return their parts. ``y`` is the rows' own, of which none is clipped as wild."""
    parts, residuals = [], None
    for j, calendar in {
        p.feature: p.calendar for p in basis.parts if p.calendar
    }.items():
        dated = ~np.isnan(rows.points[:, j])
        days, place = np.unique(
            calendar.days(rows.points[dated, j]) // 1, return_inverse=True
        )
        if len(days) < 4 * _NEIGHBOURS or np.median(np.diff(days)) >= 7:
            continue
        if residuals is None:
            trends = Trends(rows, basis, basis(rows.points, np.float32))
            residuals = trends.additive.residuals + y - rows.values
        masses = np.bincount(place, rows.weights[dated])
        sums = [np.bincount(place, (rows.weights * r)[dated]) for r in residuals.T]
        means = np.column_stack(sums) / masses[:, None]
        means -= median_filter(means, (_NEIGHBOURS, 1), mode="mirror")
        parts += _parts(j, calendar, days, means, masses, not dated.all())
    return parts


def on_special_days(basis: Basis, points: Array) -> Array:
    found = np.zeros(len(points), dtype=bool)
    for part in (part for part in basis.parts if part.field in _FIELDS):
        cells = points[:, part.feature]
        found |= np.isin(part.read(cells), np.asarray(part.levels)) & ~np.isnan(cells)
    return found


def _parts(
    j: int, calendar: Calendar, days: Array, means: Array, masses: Array, gaps: bool
) -> list[Part]:
    """Take each day's mean residuals, and the weight behind them."""
    fields, roots = fields_of(days), np.sqrt(masses)[:, None]
    codes = {name: fields[name].astype(np.intp) for name in _FIELDS}
    picked: dict[str, list[int]] = {}
    # A tail is as wide as this quantile says, where most residuals are 0.
    deviation = np.quantile(np.abs(means * roots), 0.9, axis=0) / 1.64
    deviation = np.maximum(deviation, (means * roots).std(axis=0) / 10)
    for _ in range(_MOST):
        scores = ratio(means * roots, deviation)
        margins = {name: _margins(codes[name], scores) for name in codes}
        name = max(margins, key=lambda name: margins[name].max())
        level = int(margins[name].argmax())
        if margins[name][level] <= 0:
            break
        picked.setdefault(name, []).append(level)
        own = codes[name] == level
        means[own] -= np.average(means[own], axis=0, weights=masses[own])
    return [
        Part(j, levels=np.unique(levels), calendar=calendar, field=name, has_gaps=gaps)
        for name, levels in picked.items()
    ]


def _margins(codes: Array, scores: Array) -> Array:
    """Return by how many standard errors each code stands out, beyond luck.

    Its most extreme day is left out, so that one storm does not make a holiday.
    """
    counts = np.bincount(codes)
    margins = np.zeros(len(counts))
    for column in np.hstack([scores, -scores]).T:
        top = np.full(len(counts), -np.inf)
        np.maximum.at(top, codes, column)
        others = np.bincount(codes, column) - np.where(counts, top, 0)
        margins = np.maximum(margins, others / np.sqrt(np.maximum(counts - 1, 1)))
    # The largest of m normal scores is about the root of 2 log m.
    return margins - np.sqrt(2 * np.log(np.count_nonzero(counts) * scores.shape[1]))
