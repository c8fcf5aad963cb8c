"""The training rows as keys: to predict from, and to validate on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._metrics.base import Metric
from .._selection.spread import robust_spread
from .._selection.validation_set import ValidationSet, capped
from .._selection.winsorising import winsorised
from .._utils.arrays import FARTHEST, Array, Index, ratio, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut
from .._weights.keys import Keys, Queries, merge_rows, with_canonical_codes
from .._weights.window import Window
from .duplicates import Duplicates
from .series import TimeSeries
from .settings import Settings, make_window
from .time_feature import TimeFeature


class ValidationKeys(NamedTuple):
    """The keys that are left out in turn. Each has rows of one group only."""

    keys: Keys
    source: Array
    """The position of each among the model's keys, which groups may split."""
    exclusion: Exclusion
    of_row: Array
    """The validation key of each of the caller's rows, or -1."""


@dataclass(frozen=True, eq=False)
class Training:
    """The checked rows. On first use, identical ones merge into keys."""

    X: Any
    values: Array
    given_weights: Array
    settings: Settings
    groups: Array | None = None
    labels: Array | None = None
    """The number of each row's class, if they are too many for a column each."""
    time: TimeFeature | None = None
    max_weight: float | None = None
    """For a Dask shard, the largest weight in any shard, so that all scale alike."""
    reference_rows: Array | None = None
    """For a Dask shard, the rows by which all shards describe their features."""

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    @cached_property
    def _plain_window(self) -> Window:
        if self.reference_rows is not None:
            return make_window(
                self.settings, self.reference_rows, np.ones(len(self.reference_rows))
            )
        return make_window(self.settings, self.X, self.given_weights)

    @property
    def metric(self) -> Metric:
        return self._plain_window.metric

    @cached_property
    def window(self) -> Window:
        """The window that the settings ask for, at a bandwidth of 1."""
        if not (listed := self.settings.parametric):
            return self._plain_window
        units = np.zeros(self.n_features)
        units[listed] = np.where(self.spread > 0, self.spread, np.inf)[listed]
        return replace(self._plain_window, parametric=units)

    @cached_property
    def points(self) -> Array:
        return self.metric.key_points(self.X, self.given_weights > 0)

    @cached_property
    def weights(self) -> Array:
        # A power of two keeps sums and squares in range and changes no ratio.
        exponent = np.frexp(self.max_weight or self.given_weights.max())[1]
        return self.given_weights * np.ldexp(1.0, 1 - exponent)

    @property
    def targets(self) -> Array:
        """Each row's values, or the number of its class."""
        if self.labels is not None:
            return self.labels
        return self.values.argmax(axis=1) if self.settings.classes else self.values

    def values_of(self, rows: Array) -> Array:
        """Return some rows' targets, or their class indicators."""
        if self.labels is None:
            return self.values[rows]
        return 1.0 * (self.labels[rows, None] == np.arange(self.labels.max() + 1))

    @property
    def keys(self) -> Keys:
        return self._merged[0]

    @property
    def key_of_row(self) -> Array:
        """The key that each row was merged into, or -1 for a row without weight."""
        return self._merged[1]

    @cached_property
    def _merged(self) -> tuple[Keys, Array]:
        rows, categorical = (self.values, self.weights), self.settings.categorical
        if not categorical:
            return merge_rows(self.points, *rows)
        keys, key_of_row = merge_rows(
            with_canonical_codes(self.points, *rows, categorical), *rows
        )
        keys.points[key_of_row[self.weights > 0]] = self.points[self.weights > 0]
        return keys, key_of_row

    @cached_property
    def share_of_key(self) -> Array:
        """Each row's share of its key's weight."""
        return self.weights / self.keys.weights[self.key_of_row]

    @cached_property
    def squared_shares(self) -> Array:
        """The sum of the squares of ``share_of_key``, for each key."""
        return np.bincount(self.key_of_row + 1, self.share_of_key**2)[1:]

    @cached_property
    def row_exclusion(self) -> Exclusion:
        """The rows that each of the caller's rows leaves out in ``loo_predict``."""
        if self.groups is not None:
            return LeaveGroupOut.of_rows(self.groups, self.key_of_row, self.weights)
        return LeaveSelfOut(self.key_of_row, 1.0 - self.share_of_key)

    def row_queries(self, rows: Index) -> Queries:
        """Return some of the caller's rows as queries that do not see themselves."""
        points = self.metric.as_queries(self.points[rows])
        return Queries(points, self.row_exclusion.take(rows))

    def left_out(self, chosen: Index) -> Queries:
        """Return some validation keys as queries that do not see their copies."""
        keys, source, exclusion, _ = self.validation_keys
        exclusion = exclusion.take(chosen)
        if isinstance(self.row_exclusion, LeaveGroupOut):  # keys may have been split
            groups, own_keys = exclusion.units, source[chosen]
            exclusion = replace(self.row_exclusion, groups=groups, own_keys=own_keys)
        return Queries(self.metric.as_queries(keys.points[chosen]), exclusion)

    def some_rows(self, size: int) -> Array:
        """Pick at most ``size`` rows with weight, whatever order they came in."""
        rows = np.flatnonzero(self.weights)
        in_order = rows[np.argsort(self.key_of_row[rows], kind="stable")]
        return in_order[sample(len(rows), size)]

    @cached_property
    def duplicates(self) -> Duplicates:
        unit_weight = self.weights.max() / self.given_weights.max()
        return Duplicates(self.keys, self.settings, unit_weight)

    @cached_property
    def validation_keys(self) -> ValidationKeys:
        if self.groups is None:
            exclusion = self.duplicates.exclusion(self.spread * self.has_features)
            every = np.arange(len(self.keys))
            return ValidationKeys(self.keys, every, exclusion, self.key_of_row)
        # A key that several groups share is split, so that each part has one group.
        used, n_groups = self.key_of_row >= 0, self.groups.max() + 1
        pair_of_row = self.key_of_row[used] * n_groups + self.groups[used]
        pairs, part = np.unique(pair_of_row, return_inverse=True)
        source, groups = np.divmod(pairs, n_groups)
        weights, counts = np.bincount(part, self.weights[used]), np.bincount(part)
        keys = replace(self.keys.take(source), weights=weights, counts=counts)
        of_row = np.full(len(used), -1)
        of_row[used] = part
        return ValidationKeys(keys, source, LeaveGroupOut.of_keys(groups), of_row)

    @cached_property
    def row_of_validation_key(self) -> Array:
        """The first of the caller's rows in each validation key."""
        numbers, first = np.unique(self.validation_keys.of_row, return_index=True)
        return first[numbers >= 0]

    @cached_property
    def capped_weights(self) -> Array:
        """Each validation key's weight in a held-out error. None may dominate."""
        keys, _, exclusion, _ = self.validation_keys
        return capped(keys.weights, exclusion)

    @cached_property
    def winsorised_keys(self) -> Keys:
        """The validation keys, with isolated outliers in y clipped."""
        keys, _, exclusion, _ = self.validation_keys
        if self.settings.classes:
            return keys
        return replace(
            keys, values=winsorised(keys, exclusion, self.metric, self.spread)
        )

    @property
    def excess(self) -> Array:
        """The part of y that winsorising cut off, in the ``validation`` set's units."""
        raw = self.validation_keys.keys.values
        return (raw - self.winsorised_keys.values) * self.validation.y_scale

    @cached_property
    def validation(self) -> ValidationSet:
        """The winsorised, standardised keys on which widths are chosen."""
        exclusion, classes = self.validation_keys.exclusion, self.settings.classes
        return ValidationSet.of(self.winsorised_keys, self.metric, exclusion, classes)

    @property
    def has_features(self) -> bool:
        """Whether the keys are features, and not row numbers in a stored matrix."""
        return self.metric.has_slopes or not self.metric.is_distance

    @cached_property
    def spread(self) -> Array:
        """Each feature's robust standard deviation; 0 if it is constant."""
        return robust_spread(
            self.keys.points, self.settings.kinds, self.duplicates.draws
        )

    @cached_property
    def levels(self) -> dict[int, Array]:
        """The codes that occur in each category."""
        return {j: np.unique(self.keys.points[:, j]) for j in self.settings.categorical}

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        """Each feature's least and greatest value. For a category or cycle, NaN."""
        low, high = (end.reduce(self.keys.points) for end in (np.fmin, np.fmax))
        low[list(self.settings.kinds)] = np.nan
        return np.where(self.metric.per_feature, low, np.nan), high

    @cached_property
    def least(self) -> Array:
        """Each target's lower bound by its sign: 0 if it is never negative, or -inf."""
        return np.where(self.keys.values.min(axis=0) < 0, -np.inf, 0.0)

    @cached_property
    def bounds(self) -> Array:
        """Each target's lower and upper bound, as (2, targets).

        An end of y that many distinct rows share is a point mass, such as a cap or a
        limit of detection. Without one, only the sign of y gives a bound.
        """
        values, weights = self.keys.values, self.keys.weights
        ends = np.array([values.min(axis=0), values.max(axis=0)])
        at_end = values == ends[:, None]
        share = weights @ at_end / weights.sum()
        is_mass = (at_end.sum(axis=1) >= 5) & (share >= 0.01) & (ends[0] < ends[1])
        return np.where(is_mass, ends, np.broadcast_arrays(self.least, np.inf))

    @cached_property
    def series(self) -> TimeSeries:
        """The time series among the rows. It needs a time feature."""
        assert self.time
        points, y = self.keys.points, self.keys.values[:, 0]
        dated = points[:, self.time.feature] <= self.time.last
        y = ratio(y, abs(y).max())  # so that no square overflows
        return TimeSeries.of(self.time, points[dated], y[dated], self.settings)

    def bounded(self, values: Array, points: Array, bounds: Any) -> Array:
        """Clip some queries' values, whose last axis is the target, to the bounds.

        A later query keeps only the sign of y, since a set price may yet change.
        """
        result = values.clip(*bounds)
        if self.time:
            later = self.time.horizons(points) > 0
            result[later] = values[later].clip(self.least)
        return result

    def unseen(self, points: Array) -> Array:
        """Return the mask of the cells that hold a level which no row has."""
        mask = np.zeros(points.shape, dtype=bool)
        for j, levels in self.levels.items():
            mask[:, j] = ~(np.isin(points[:, j], levels) | np.isnan(points[:, j]))
        return mask

    def clipped_in_time(self, points: Array) -> Array:
        """Move later queries back to the last time, so that they are not remote."""
        if not (self.time and self.metric.per_feature):
            return points
        later = np.outer(self.time.horizons(points) > 0, self.time.tracks_time)
        low, high = self.ranges[0], self.ranges[1].copy()
        high[self.time.feature] = self.time.last
        return np.where(later, points.clip(low, high), points)

    def overshoot(self, points: Array) -> Array:
        """Return how far each cell lies beyond its feature's range, in such ranges."""
        points = self.clipped_in_time(points)
        low, high = (end / 2 for end in self.ranges)  # so that no difference overflows
        with np.errstate(over="ignore"):
            beyond = ratio(np.maximum(low - points / 2, points / 2 - high), high - low)
        return np.nan_to_num(beyond).clip(0, FARTHEST)

    def without(self, ignored: Array) -> tuple[Training, Array]:
        """Return the rows without the ignored features, and the others' positions."""
        ignored = np.array(np.broadcast_to(ignored, self.n_features))
        if ignored.all():
            return self, np.arange(self.n_features)
        ignored[self.settings.parametric] = False
        if len(used := np.flatnonzero(~ignored)) == self.n_features:
            return self, used
        X, settings = self.X.take(used, axis=1), self.settings.of_features(used)
        time = self.time and self.time.of_features(used)
        return replace(self, X=X, settings=settings, time=time), used
