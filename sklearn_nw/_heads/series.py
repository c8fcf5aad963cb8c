"""Telling apart the series of a long table, by the labels of their rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._training.settings import Settings
from .._utils.arrays import Array

_LEAST_LENGTH = 3
"""A feature that leaves the series fewer rows on average is no label."""


@dataclass(frozen=True)
class Series:
    features: list[int]
    """Those that hold the labels. Without any, all the rows are one series."""
    labels: Array
    """A line for each series, in the order of their bytes."""

    @classmethod
    def of(cls, features: list[int], points: Array) -> Series:
        labels = _labels(features, points)
        return cls(features, labels[np.unique(_whole(labels), return_index=True)[1]])

    def numbers(self, points: Array) -> Array:
        """Return each row's series, or -1 for a new one."""
        known, given = _whole(self.labels), _whole(_labels(self.features, points))
        numbers = known.searchsorted(given) % len(known)
        return np.where(known[numbers] == given, numbers, -1)


def _labels(features: list[int], points: Array) -> Array:
    cells = np.c_[np.zeros(len(points)), points[:, features]]
    # A gap is a label too, and adding 0 turns -0 into 0.
    return np.nan_to_num(cells, nan=np.inf) + 0


def _whole(labels: Array) -> Array:
    """View each line as one item."""
    return np.ascontiguousarray(labels).view(f"V{8 * labels.shape[1]}")[:, 0]


def naming_features(points: Array, time: int, settings: Settings) -> list[int]:
    """Return the features that name a row's series.

    In a panel they are the few that tell the rows of one time apart, be they categories
    or numbers. In a table of single events, they are all the categories.
    """

    def split(numbers: Array, j: int) -> Array:
        labels = np.unique(points[:, j], return_inverse=True)[1]
        return np.unique(numbers * len(points) + labels, return_inverse=True)[1]

    series, chosen = np.zeros(len(points), dtype=np.intp), list[int]()
    # A series has a level of its own, which would not keep to a feature's direction.
    others = set(range(points.shape[1])) - {time, *settings.directions}
    n_cells = split(series, time).max() + 1
    while n_cells < 0.95 * len(points):
        trials = {j: split(series, j) for j in sorted(others)}
        others = {j for j in others if _LEAST_LENGTH * trials[j].max() < len(points)}
        cells = {j: split(trials[j], time).max() + 1 for j in sorted(others)}
        # Of those that tell about as many apart, the one with the fewest labels.
        most = max(cells.values(), default=0)
        if most < 1.2 * n_cells:
            return settings.categorical
        j = min(
            (j for j in cells if cells[j] > 0.95 * most), key=lambda j: trials[j].max()
        )
        series, n_cells = trials[j], cells[j]
        chosen.append(j)
    return chosen or settings.categorical
