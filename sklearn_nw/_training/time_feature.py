"""The time feature: which column it is, and the period that the rows cover."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._forecast.calendar import YEAR, Calendar
from .._tables.arguments import position
from .._tables.schema import Schema
from .._tables.zones import DAY
from .._utils.arrays import NEGLIGIBLE, SUBSET, Array, ratio, sample
from .._utils.validation import is_named
from .settings import Settings

FEWEST_TIMES = 4
"""Fewer distinct times leave no origin with both a past and a future."""

_PIECES = 8
"""The linear pieces in each date's curve, when several dates are compared."""

_DATE_IN_STEP, _NUMBER_IN_STEP = 0.97, 0.999
"""The rank correlation with the time from which a date, or a number, tracks it. A
number must be all but a counter, since a price that mostly rose has its own effect."""


_CLEAR_GAIN = 4
"""A gain in deviance for each piece that is not chance, which gains about 1."""


def _without_mistyped(times: Array, counts: Array) -> Array:
    """Drop up to three last times that stand apart, as mistyped years do.

    They would make the real future a part of the training period. A time stands apart
    if it follows a hole that is longer than that period. So do one or two rows after
    an unusual hole, which is too few to move a forecast. More rows are a restart.
    """
    end = len(times)
    n = end - min((end + 40) // 50, 3)  # one from ten times on
    period, holes = times[n - 1] - times[0], np.diff(times)
    unusual = max(10 * np.quantile(holes, 0.9), period / 50)
    for i in reversed(range(n, end)):
        are_few = counts[i:end].sum() <= 2
        if holes[i - 1] > (min(unusual, period) if are_few else period):
            end = i
    return times[:end]


def _seconds(cells: Array, entry: dict[str, Any]) -> Array:
    """Return coded dates as seconds since 1970."""
    return cells / entry.get("ticks", 1) + entry["origin"]


def _tracking_time(feature: int, X: Array, schema: Schema) -> Array:
    """Return the mask of the features that track the time, or hold its year."""
    ranks = rankdata(X, axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=0))
    least = [_DATE_IN_STEP if "origin" in e else _NUMBER_IN_STEP for e in schema]
    tracking = np.abs(ranks[:, feature] @ ranks) > least
    if "origin" in schema[feature]:
        years = 1970 + _seconds(X[:, [feature]], schema[feature]) / (YEAR * DAY)
        tracking |= np.mean(np.abs(X - years) < 1.01, axis=0) > 0.95
    return tracking


@dataclass(frozen=True)
class TimeFeature:
    """The time feature and its training period, in the units of the coded column."""

    feature: int
    tracks_time: Array
    """The mask of the features that move with the time, such as a date of delivery."""
    last: float
    """The last time. Any later one in the training rows is taken as mistyped."""
    step: float
    """The median step between two distinct times."""
    duration: float
    """The length of the training period, estimated from its middle 90%."""
    onset: float
    """The horizon from which a query fully counts as later: half a step, or a day."""

    @classmethod
    def of(
        cls, feature: int, X: Array, settings: Settings, schema: Schema
    ) -> TimeFeature:
        """Describe a column of X, whose rows all have weight and a time."""
        times = _without_mistyped(*np.unique(X[:, feature], return_counts=True))
        step = float(np.median(np.diff(times)))
        duration = float(np.ptp(np.quantile(times, [0.05, 0.95]))) / 0.9
        tracking = _tracking_time(feature, X[sample(len(X), SUBSET)], schema)
        tracking[list(settings.kinds)], tracking[feature] = False, True
        entry = schema[feature]
        day = Calendar.of(entry).ticks_in_a_day if "origin" in entry else np.inf
        return cls(
            feature, tracking, float(times[-1]), step, duration, min(step / 2, day)
        )

    def of_features(self, used: Array) -> TimeFeature | None:
        """Return this record for X with only the features at these positions."""
        if self.feature not in used:
            return None
        feature = used.tolist().index(self.feature)
        return replace(self, feature=feature, tracks_time=self.tracks_time[used])

    def horizons(self, points: Array) -> Array:
        """Return each query's time since ``last``, or 0 if it is not later."""
        return np.fmax(points[:, self.feature] - self.last, 0.0)


def find_time_feature(
    argument: Any,
    X: Any,
    values: Array,
    weights: Array,
    settings: Settings,
    schema: Schema,
    names: list[str] | None,
) -> TimeFeature | None:
    """Read the argument ``time_feature``. Sparse X has an empty schema."""

    def problem(j: int) -> str | None:
        if not schema or settings.metric == "precomputed":
            return "needs dense features, and X is sparse or holds distances. Use None"
        if j in settings.categorical:
            return "is a category. Convert it to dates or numbers"
        if j in settings.periods:
            return "has a period, and so no later values. Give that to a copy of it"
        if j in settings.directions:
            return "has a monotonic_cst, which no forecast keeps. Use one of the two"
        if (n := len(np.unique(X[dated(j), j]))) < FEWEST_TIMES:
            return f"needs {FEWEST_TIMES} distinct times, and has {n}. Use None"
        return None

    def dated(j: int) -> Array:
        return (weights > 0) & ~np.isnan(X[:, j])

    if argument is None:
        return None
    # A column may be called "Auto".
    if is_named(argument, "auto") and (
        argument.islower() or argument not in (names or ())
    ):
        dates = [j for j, e in enumerate(schema) if "origin" in e and not problem(j)]
        if not dates:
            return None
        j, rows = dates[0], np.flatnonzero(weights)
        if len(dates) > 1:
            ends = np.array([_seconds(X[dated(j), j], schema[j]).max() for j in dates])
            j = dates[_best_date(X[:, dates][rows], values[rows], ends)]
    elif reason := problem(j := position("time_feature", argument, names, X.shape[1])):
        raise ValueError(f"time_feature={argument!r} {reason}.")
    return TimeFeature.of(j, X[dated(j)], settings, schema)


def _best_date(dates: Array, values: Array, ends: Array) -> int:
    """Return the date that best predicts y, beside curves in the other dates.

    Several may each add something, as a birthday and the day of a visit do. Then it is
    the one that ends last, since that is the one that later rows will pass.
    """
    rows = np.lexsort([*values.T, *dates.T])[sample(len(dates), SUBSET)]
    ranks = rankdata(np.nan_to_num(dates[rows], nan=-np.inf), axis=0) / len(rows)
    curves = (_PIECES * ranks[:, :, None] - np.arange(_PIECES)).clip(0, 1)
    y = rankdata(values[rows], axis=0)

    def error(curves: Array) -> float:
        columns = np.c_[np.ones(len(y)), curves.reshape(len(y), -1)]
        return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2) + NEGLIGIBLE

    without = np.array([error(np.delete(curves, j, 1)) for j in range(len(ends))])
    gains = len(y) * np.log(without / error(curves)) / _PIECES
    if gains.max() > _CLEAR_GAIN:
        return int(np.argmax(np.where(gains > _CLEAR_GAIN, ends, -np.inf)))
    alone = np.array([error(curves[:, j]) for j in range(len(ends))])
    as_good = len(y) * np.log(alone / alone.min()) / _PIECES < _CLEAR_GAIN
    return int(np.argmax(np.where(as_good, ends, -np.inf)))
