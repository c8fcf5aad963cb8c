"""The feature that says when a row happened, and how far past the rows a query is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._forecast.calendar import Calendar
from .._tables.arguments import position
from .._tables.schema import Schema
from .._utils.arrays import Array, ratio, sample
from .._utils.validation import is_named
from .settings import Settings

FEWEST_TIMES = 4
"""Fewer leave no origin with a past to learn from and a future to be judged by."""

_PIECES = 8
"""Those of each date's curve, when several dates compete."""

_DATE_IN_STEP, _NUMBER_IN_STEP = 0.97, 0.999
"""The rank correlation from which a feature is one more way to tell the time. A number
must be all but a counter, since a price that mostly rose has an effect of its own."""


def _without_strays(times: Array, counts: Array) -> Array:
    """Drop a few last times after a long hole, such as those of mistyped years.

    They would make the real future a part of the training period.
    """
    n = len(times) - min((len(times) + 40) // 50, 3)  # one from ten times on
    period, holes = times[n - 1] - times[0], np.diff(times)
    unusual = max(10 * np.quantile(holes, 0.9), period / 50) if n > 48 else period
    for i in range(n, len(times)):
        if holes[i - 1] > (min(unusual, period) if counts[i:].sum() <= 3 else period):
            return times[:i]
    return times


def _seconds(cells: Array, entry: dict[str, Any]) -> Array:
    """Return a coded date as the time since 1970."""
    return cells / entry.get("ticks", 1) + entry["origin"]


def _running(feature: int, X: Array, schema: Schema) -> Array:
    """Find the features that keep in step with the time, or hold its year."""
    ranks = rankdata(X, axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=0))
    least = [_DATE_IN_STEP if "origin" in e else _NUMBER_IN_STEP for e in schema]
    running = np.abs(ranks[:, feature] @ ranks) > least
    if "origin" in schema[feature]:
        years = 1970 + _seconds(X[:, [feature]], schema[feature]) / 31_556_952
        running |= np.mean(np.abs(X - years) < 1.01, axis=0) > 0.95
    return running


@dataclass(frozen=True)
class Clock:
    """Times are in the units of the coded column."""

    feature: int
    running: Array
    """Which features run with the time: itself, and such as a date of delivery."""
    last: float
    """Any time after it in the training rows is a mistake, and counts as a gap."""
    step: float
    """The usual gap between two times."""
    span: float
    """The length of the training period, which no stray date stretches."""
    onset: float
    """The horizon from which a query fully counts as later: half a step, or a day."""

    @classmethod
    def of(cls, feature: int, X: Array, settings: Settings, schema: Schema) -> Clock:
        """Take the rows that have weight and a time."""
        times = _without_strays(*np.unique(X[:, feature], return_counts=True))
        step = float(np.median(np.diff(times)))
        span = float(np.ptp(np.quantile(times, [0.05, 0.95]))) / 0.9
        running = _running(feature, X[sample(len(X), 2000)], schema)
        running[list(settings.kinds)], running[feature] = False, True
        entry = schema[feature]
        day = Calendar.of(entry).ticks_in_a_day if "origin" in entry else np.inf
        return cls(feature, running, float(times[-1]), step, span, min(step / 2, day))

    def of_features(self, used: Array) -> Clock | None:
        """Return it for X with only the features at these positions."""
        if self.feature not in used:
            return None
        feature = used.tolist().index(self.feature)
        return replace(self, feature=feature, running=self.running[used])

    def ahead(self, points: Array) -> Array:
        """Return each query's horizon. One that is not later, or has no time, has 0."""
        return np.fmax(points[:, self.feature] - self.last, 0.0)


def find_clock(
    argument: Any,
    X: Any,
    values: Array,
    weights: Array,
    settings: Settings,
    schema: Schema,
    names: list[str] | None,
) -> Clock | None:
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
    elif found := problem(j := position("time_feature", argument, names, X.shape[1])):
        raise ValueError(f"time_feature={argument!r} {found}.")
    return Clock.of(j, X[dated(j)], settings, schema)


def _best_date(dates: Array, values: Array, ends: Array) -> int:
    """Return the date that adds most to a curve in each of the others.

    Several may each add something, as a birthday and the day of a visit do. Then it is
    the one that ends last, since that is the one that later rows will pass.
    """
    rows = np.lexsort([*values.T, *dates.T])[sample(len(dates), 5000)]
    ranks = rankdata(np.nan_to_num(dates[rows], nan=-np.inf), axis=0) / len(rows)
    curves = (_PIECES * ranks[:, :, None] - np.arange(_PIECES)).clip(0, 1)
    y = rankdata(values[rows], axis=0)

    def error(curves: Array) -> float:
        columns = np.c_[np.ones(len(y)), curves.reshape(len(y), -1)]
        return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2) + 1e-6

    without = np.array([error(np.delete(curves, j, 1)) for j in range(len(ends))])
    # Luck gains about 1 in deviance for each piece.
    gains = len(y) * np.log(without / error(curves)) / _PIECES
    if gains.max() > 4:
        return int(np.argmax(np.where(gains > 4, ends, -np.inf)))
    alone = np.array([error(curves[:, j]) for j in range(len(ends))])
    as_good = len(y) * np.log(alone / alone.min()) / _PIECES < 4
    return int(np.argmax(np.where(as_good, ends, -np.inf)))
