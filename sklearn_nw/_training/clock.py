"""The feature that says when a row happened, and how far past the rows a query is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._tables.arguments import position
from .._tables.schema import Schema
from .._utils.arrays import Array, ratio, sample
from .._utils.validation import is_named
from .settings import Settings

FEWEST_TIMES = 4
"""Fewer leave no origin with a past to learn from and a future to be judged by."""

_PIECES = 8
"""Those of each date's curve, when several dates compete."""

_IN_STEP = 0.97
"""The rank correlation from which a feature is one more way to tell the time."""


def may_be_strays(n_times: int) -> int:
    """Return how many distinct times at an end are few enough to be mistakes."""
    return min(n_times // 50, 3)


@dataclass(frozen=True)
class Clock:
    """Times are in the units of the coded column."""

    feature: int
    running: Array
    """Which features run with the time: itself, and such as a date of delivery."""
    last: float
    strays: Array
    """A few times far past the last, such as a mistyped year. They count as gaps."""
    step: float
    """The usual gap between two times."""
    span: float
    """The length of the training period, which no stray date stretches."""
    reach: float
    """The longest horizon that is tried within that period."""
    onset: float
    """The horizon from which a query fully counts as later."""

    @classmethod
    def of(cls, feature: int, X: Array, settings: Settings) -> Clock:
        """Take the rows that have weight and a time."""
        times = np.unique(X[:, feature])
        n = len(times) - may_be_strays(len(times))
        n = times.searchsorted(times[n - 1] + (times[n - 1] - times[0]), "right")
        times, strays = np.split(times, [n])
        step = float(np.median(np.diff(times)))
        span = float(np.ptp(np.quantile(times, [0.05, 0.95]))) / 0.9
        some = X[sample(len(X), 2000)]
        ranks = rankdata(some, axis=0, nan_policy="omit")
        ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
        ranks = ratio(ranks, np.linalg.norm(ranks, axis=0))
        running = np.abs(ranks[:, feature] @ ranks) > _IN_STEP
        running[list(settings.kinds)], running[feature] = False, True
        reach, onset = max(span / 5, step), max(span / 250, step)
        return cls(feature, running, float(times[-1]), strays, step, span, reach, onset)

    def of_features(self, used: Array) -> Clock | None:
        """Return it for X with only the features at these positions."""
        if self.feature not in used:
            return None
        feature = used.tolist().index(self.feature)
        return replace(self, feature=feature, running=self.running[used])

    def ahead(self, points: Array) -> Array:
        """Return each query's horizon. One that is not later, or has no time, has 0."""
        times = points[:, self.feature]
        return np.fmax(times - self.last, 0.0) * ~np.isin(times, self.strays)

    def lateness(self, points: Array) -> Array:
        """Return a column that rises from 0 to 1, so that no answer jumps."""
        return self.ahead(points).clip(max=self.onset)[:, None] / self.onset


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
        if (n := len(np.unique(X[dated(j), j]))) < FEWEST_TIMES:
            return f"needs {FEWEST_TIMES} distinct times, and has {n}. Use None"
        return None

    def dated(j: int) -> Array:
        return (weights > 0) & ~np.isnan(X[:, j])

    def end(j: int) -> float:
        return X[dated(j), j].max() / schema[j].get("ticks", 1) + schema[j]["origin"]

    if argument is None:
        return None
    if is_named(argument, "auto"):
        dates = [j for j, e in enumerate(schema) if "origin" in e and not problem(j)]
        if not dates:
            return None
        j, rows = dates[0], np.flatnonzero(weights)
        if len(dates) > 1:
            ends = np.array(list(map(end, dates)))
            j = dates[_best_date(X[:, dates][rows], values[rows], ends)]
    elif found := problem(j := position("time_feature", argument, names, X.shape[1])):
        raise ValueError(f"time_feature={argument!r} {found}.")
    return Clock.of(j, X[dated(j)], settings)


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
