"""Spikes, which must not move a level, and level shifts, which must move it at once.

Neither may pass for a slope.
"""

from __future__ import annotations

import numpy as np

from .._utils.arrays import ROUNDING, Array
from .panel import Panel, group_quantiles

_SPIKE, _SHIFT = 3.0, 1.5
"""A spike's least distance from the running median, and that median's least jump at a
level shift. Both are in ninth deciles of the series' absolute changes."""

_JUMP = 5.0
"""A change is no part of a slope, this many ninth deciles away from the median one."""


def _changes(panel: Panel, z: Array) -> Array:
    """Return the change to each entry, per step of time."""
    return np.diff(z, prepend=0) / panel.gaps.clip(1)


def find_outliers(panel: Panel, z: Array) -> tuple[Array, Array]:
    """Return each spike's distance from the median, or else 0, and the level shifts.

    This is a Hampel filter. At the ends of a series, its window of seven is mirrored.
    """
    series, near = panel.series, np.arange(len(z)) + np.c_[-3:4]
    first, last = panel.first[series], panel.last[series]
    mirrored = (last - abs(last - first - abs(near - first))).clip(first)
    median = np.median(z[mirrored], axis=0)
    changes = np.diff(z, prepend=0) * np.isfinite(panel.gaps)
    decile = group_quantiles(series, abs(changes), 0.9) + ROUNDING
    distance = abs(z - median)
    # A spike just after a small rise must not start a level on its own.
    jump = abs(_changes(panel, median)) - distance
    return (z - median) * (distance > _SPIKE * decile), jump > _SHIFT * decile


def recurring(panel: Panel, spikes: Array) -> Array:
    """Winsorise each series' spikes at the second largest, so one alone becomes 0."""
    sizes = abs(spikes)
    second = sizes[np.lexsort([sizes, panel.series])][panel.last - 1][panel.series]
    return spikes.clip(-second, second)


def without_level_shifts(panel: Panel, z: Array) -> Array:
    """Replace outliers among the changes by their median. Each series ends at 0."""
    changes, gaps = _changes(panel, z), np.nan_to_num(panel.gaps, posinf=0).clip(1)
    usual = group_quantiles(panel.series, changes, 0.5)
    excess = abs(changes - usual)
    is_jump = excess > _JUMP * group_quantiles(panel.series, excess, 0.9)
    path = (gaps * np.where(is_jump, usual, changes)).cumsum()
    return path - path[panel.last][panel.series]
