"""Finding the days that stand out each time they come round, such as holidays.

There are over a thousand candidates, and few matter. A column for each would cost much
time, and one prior for all would shrink those few. So they are chosen by forward
selection.

In a table by the month or the quarter, all the months get a column if any stands out.
Without a season, those columns would only separate rows that are neighbours in time.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from .._forecast.calendar import field_of
from .._training.rows import Training
from .._utils.arrays import Array, ratio
from .._weights.keys import Keys
from .basis import Basis, Part
from .sample import Sample
from .trend_learning import Trends

OF_DAYS = ("days left", "day", "anniversary", "nth weekday", "nth last weekday")
"""The calendar's fields by which a day can recur."""

_NEIGHBOURS, _MOST = 15, 60
"""The days whose median a day must stand out from, and the most that are picked."""


def special_days(rows: Sample, y: Array, basis: Basis) -> list[Part]:
    """Return the basis parts of the special days. ``y`` is not winsorised."""
    calendars = {p.feature: p.calendar for p in basis.parts if p.calendar}
    if not calendars:
        return []
    columns, parts = basis(rows.points, np.float32), []
    additive = Trends(rows, basis, columns).additive
    for j, calendar in calendars.items():
        dated = ~np.isnan(rows.points[:, j])
        days = calendar.days(rows.points[dated, j]) // 1
        days, place = np.unique(days, return_inverse=True)
        if len(days) < 2 * _NEIGHBOURS:
            continue
        residuals = additive.residuals + y - rows.values
        if by_month := np.median(np.diff(days)) > 20:
            cyclic = np.array([p.feature == j and bool(p.period) for p in basis.parts])
            residuals += columns * cyclic[basis.sources] @ additive.coefficients
        masses = np.bincount(place, rows.weights[dated])
        sums = [np.bincount(place, (rows.weights * r)[dated]) for r in residuals.T]
        means = np.column_stack(sums) / masses[:, None]
        means -= median_filter(means, (_NEIGHBOURS, 1), mode="mirror")
        names = ("month",) if by_month else OF_DAYS
        codes = {name: field_of(days, name).astype(np.intp) for name in names}
        for name, levels in _picked(codes, means, masses).items():
            chosen = np.unique(codes[name] if by_month else levels)
            part = Part(j, levels=chosen, calendar=calendar, field=name)
            parts.append(replace(part, has_gaps=not dated.all()))
    return parts


def on_special_days(basis: Basis, points: Array) -> Array:
    """Return the mask of the points that fall on a special day."""
    mask = np.zeros(len(points), dtype=bool)
    for part in (part for part in basis.parts if part.field in OF_DAYS):
        cells = points[:, part.feature]
        mask |= np.isin(part.read(cells), np.asarray(part.levels)) & ~np.isnan(cells)
    return mask


def learned_keys(training: Training, loss: str) -> Keys:
    """Return the validation keys, winsorised unless the loss is Poisson's.

    That deviance grows only linearly in a residual, and the tail of a cost makes its
    mean.
    """
    return (
        training.validation_keys.keys if loss == "poisson" else training.winsorised_keys
    )


def learned_values(training: Training, loss: str, basis: Basis) -> Array:
    """Return the values of ``learned_keys``, but the raw ones on special days."""
    keys = training.validation_keys.keys
    special = on_special_days(basis, keys.points)[:, None]
    return np.where(special, keys.values, learned_keys(training, loss).values)


def _picked(
    codes: dict[str, Array], means: Array, masses: Array
) -> dict[str, list[int]]:
    """Select codes of each field, from the days' mean residuals and their weights."""
    roots = np.sqrt(masses)[:, None]
    picked: dict[str, list[int]] = {}
    # The 90% quantile gives a scale even where most residuals are 0.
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
        days = codes[name] == level
        means[days] -= np.average(means[days], axis=0, weights=masses[days])
    return picked


def _margins(codes: Array, scores: Array) -> Array:
    """Return by how many standard errors each code stands out, beyond chance.

    Its most extreme day is left out, so that one storm does not make a holiday.
    """
    counts = np.bincount(codes)
    margins = np.zeros(len(counts))
    for column in np.hstack([scores, -scores]).T:
        top = np.full(len(counts), -np.inf)
        np.maximum.at(top, codes, column)
        others = np.bincount(codes, column) - np.where(counts, top, 0)
        margins = np.maximum(margins, others / np.sqrt(np.maximum(counts - 1, 1)))
    # The largest of m normal scores is about the root of 2 log m, with m candidates.
    return margins - np.sqrt(2 * np.log(1000 * scores.shape[1]))
