"""The time series of a long table: which features name them, and when each one ends."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.arrays import EPSILON, LARGE_SAMPLE, Array, group_means
from .settings import Settings
from .time_feature import TimeFeature

_LATEST_ROWS, _LATEST_TIMES = LARGE_SAMPLE, 12
"""The search for labels reads at least this many of the latest rows and times."""

_LEAST_LENGTH = 3
"""A feature that leaves the series fewer rows on average is no label."""

_LEAST_FILLED = 0.25
"""The share of the times at which a panel's series have a row, while they run. Among
sparser ones, any feature with many values would tell the rows apart by chance."""

_LEAST_EVENTS = 15
"""The rows that a category's levels need on average, to be series of single events."""


class SeriesPosition(NamedTuple):
    """The positions of queries in their time series."""

    series: Array
    """The number of each query's series, or -1 for a new one."""
    horizons: Array
    """The time since that series' last row. It is 0 for a query that is not later."""
    lateness: Array
    """The weight of the forecast. It rises from 0 to 1 just after that row."""


@dataclass(frozen=True)
class TimeSeries:
    """The series of a table, each of which is one combination of labels."""

    time: TimeFeature
    features: list[int]
    """The features that hold the labels. Without any, the table is one series."""
    labels: Array
    """A row of labels for each series, in the order of their bytes."""
    lasts: Array
    """Each series' last time, and then the table's, which serves a new series."""

    @classmethod
    def of(
        cls, time: TimeFeature, points: Array, y: Array, settings: Settings
    ) -> TimeSeries:
        """Find the series among keys that all have a time."""
        times = points[:, time.feature]
        start = min(
            np.sort(times)[-_LATEST_ROWS:][0], np.unique(times)[-_LATEST_TIMES:][0]
        )
        # A series' own level would not keep to a feature's direction.
        free = set(range(points.shape[1])) - {time.feature, *settings.directions}
        candidates = sorted(free, key=lambda j: (j not in settings.categorical, j))
        features = _panel_labels(points[times >= start], time.feature, candidates)
        features = features or _event_labels(points, times, y, settings.categorical)
        labels = _labels(features, points)
        _, first, series = np.unique(
            _as_bytes(labels), return_index=True, return_inverse=True
        )
        lasts = np.append(_greatest(series, times), time.last)
        return cls(time, features, labels[first], lasts)

    def locate(self, points: Array) -> SeriesPosition:
        """Return the series and the horizon of each query."""
        known, given = _as_bytes(self.labels), _as_bytes(_labels(self.features, points))
        numbers = known.searchsorted(given) % len(known)
        numbers[known[numbers] != given] = -1
        ahead = np.fmax(points[:, self.time.feature] - self.lasts[numbers], 0.0)
        return SeriesPosition(
            numbers, ahead, ahead.clip(max=self.time.onset) / self.time.onset
        )


def _labels(features: list[int], points: Array) -> Array:
    """Return the rows' labels, after a column of zeros for a table with none."""
    cells = np.c_[np.zeros(len(points)), points[:, features]]
    # A gap is a label too, and adding 0 turns -0 into 0.
    return np.nan_to_num(cells, nan=np.inf) + 0


def _as_bytes(labels: Array) -> Array:
    """View each row of labels as one item, which sorts and compares whole."""
    return np.ascontiguousarray(labels).view(f"V{labels.itemsize * labels.shape[1]}")[
        :, 0
    ]


def _greatest(series: Array, values: Array) -> Array:
    """Return the greatest value in each series."""
    result = np.full(series.max() + 1, -np.inf)
    np.maximum.at(result, series, values)
    return result


def _split(groups: Array, cells: Array) -> Array:
    """Number the distinct pairs of a group and a cell."""
    codes = np.unique(cells, return_inverse=True)[1]
    return np.unique(groups * len(cells) + codes, return_inverse=True)[1]


def _panel_labels(points: Array, time: int, features: list[int]) -> list[int]:
    """Return the few features that tell the rows of each time apart, if any do."""
    series, chosen = np.zeros(len(points), dtype=np.intp), list[int]()
    ranks = _split(series, points[:, time])
    n_pairs = ranks.max() + 1
    while n_pairs < 0.95 * len(points):
        trials = {j: _split(series, points[:, j]) for j in features}
        features = [j for j in trials if _LEAST_LENGTH * trials[j].max() < len(points)]
        pairs = {j: _split(trials[j], ranks).max() + 1 for j in features}
        if (most := max(pairs.values(), default=0)) < 1.2 * n_pairs:
            return []
        # Of those that tell about as many apart, the one with the fewest labels, and
        # of several such the first.
        j = min(
            (j for j in pairs if pairs[j] > 0.95 * most), key=lambda j: trials[j].max()
        )
        series, n_pairs = trials[j], pairs[j]
        chosen.append(j)
    lengths = _greatest(series, ranks) + _greatest(series, -ranks) + 1
    return chosen if n_pairs >= _LEAST_FILLED * lengths.sum() else []


def _event_labels(
    points: Array, times: Array, y: Array, categories: list[int]
) -> list[int]:
    """Return the category whose levels move apart most over time, if any do.

    Levels that only differ by a constant are better served by one series and an effect.
    """
    periods = np.quantile(times, np.linspace(0, 1, 8)[1:-1]).searchsorted(times)

    def centred(groups: Array, values: Array) -> Array:
        return values - group_means(groups, values, np.ones(len(y)))[groups]

    def variance_ratio(cells: Array) -> float:
        """Compare a mean for each level and period with a sum of their two effects."""
        levels, both = _split(0 * periods, cells), _split(periods, cells)
        additive = centred(periods, centred(levels, y)).var() / (len(y) - levels.max())
        full = centred(both, y).var() / max(len(y) - both.max() - 1, 1)
        return (full + EPSILON) / (additive + EPSILON)

    ratios = {
        j: variance_ratio(points[:, j])
        for j in categories
        if _LEAST_EVENTS * len(np.unique(points[:, j])) <= len(y)
    }
    return [j for j in sorted(ratios, key=ratios.__getitem__)[:1] if ratios[j] < 0.5]
