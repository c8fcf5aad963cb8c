"""Spikes, which must not move a level, and steps, which must not pass for a slope.

Both are judged by the ninth decile of a series' absolute changes.
"""

from __future__ import annotations

import numpy as np

from .._utils.arrays import Array
from .panel import Panel, group_quantiles

_SPIKE, _STEP = 3.0, 5.0
"""The multiples of that decile, beyond which a value or a change is an outlier."""


def _changes(panel: Panel, z: Array) -> Array:
    return np.diff(z, prepend=0) * np.isfinite(panel.gaps)


def spikes_of(panel: Panel, z: Array) -> Array:
    """Return each spike's distance from the running median of seven, and else 0.

    This is a Hampel filter. At the end of a series, the window is mirrored.
    """
    series, near = panel.series, np.arange(len(z)) + np.c_[-3:4]
    first, last = panel.first[series], panel.last[series]
    mirrored = (last - abs(last - first - abs(near - first))).clip(first)
    excess = z - np.median(z[mirrored], axis=0)
    decile = group_quantiles(series, abs(_changes(panel, z)), 0.9)
    return excess * (abs(excess) > _SPIKE * decile)


def recurring(panel: Panel, spikes: Array) -> Array:
    """Winsorise each series' spikes at the second largest, so one alone becomes 0."""
    sizes = abs(spikes)
    second = sizes[np.lexsort([sizes, panel.series])][panel.last - 1][panel.series]
    return spikes.clip(-second, second)


def without_steps(panel: Panel, z: Array) -> Array:
    """Replace each outlier among the changes by their median. Each series ends at 0."""
    changes, gaps = _changes(panel, z), np.nan_to_num(panel.gaps, posinf=1).clip(1)
    usual = gaps * group_quantiles(panel.series, changes / gaps, 0.5)
    excess = abs(changes - usual) / gaps
    is_step = excess > _STEP * group_quantiles(panel.series, excess, 0.9)
    stepless = np.where(is_step, usual, changes).cumsum()
    return stepless - stepless[panel.last][panel.series]
