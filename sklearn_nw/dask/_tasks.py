"""What a worker does with one partition of the training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._estimators.targets import read_numbers
from .._ground.arrays import Array
from .._ground.checks import check_magnitude, check_sample_weight, name_column
from .._ground.keys import Keys, Queries, merge_rows
from .._ground.metrics import check_points
from .._ground.threads import Workers
from .._learning.search import SUBSET, Choice
from .._learning.training import Settings, Training
from .._statistics.shards import Partial, shard_sums
from .._statistics.smoother import empty_window_error


class Shard(NamedTuple):
    """Checked training rows, all with weight."""

    X: Array
    values: Array
    weights: Array

    @classmethod
    def of(cls, keys: Keys) -> Shard:
        return cls(keys.points, keys.values, keys.weights)

    def take(self, chosen: Array) -> Shard:
        return Shard(self.X[chosen], self.values[chosen], self.weights[chosen])

    def hashes(self) -> Array:
        """Scatter the rows over the integers, the same way on every machine."""
        mixed = np.zeros(len(self.X), np.uint64)
        for column in (*self.X.T, *self.values.T):
            mixed ^= (column + 0.0).view(np.uint64)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
        return mixed ^ (mixed >> np.uint64(31))

    def sample(self) -> Shard:
        """Keep the distinct rows of lowest hash, so that partitions do not matter."""
        hashes = self.hashes()
        if not len(hashes):
            return self
        keys, _ = merge_rows(*self.take(hashes <= np.unique(hashes)[:SUBSET][-1]))
        return Shard.of(keys)


def joined(*shards: Shard) -> Shard:
    return Shard(*(np.concatenate(arrays) for arrays in zip(*shards)))


def split_by_hash(shard: Shard, count: int) -> list[Shard]:
    buckets = shard.hashes() % np.uint64(count)
    return [shard.take(buckets == bucket) for bucket in range(count)]


def read_points(X: Any, settings: Settings, names: list[str] | None) -> Array:
    X = np.ascontiguousarray(X, dtype=float)
    check_magnitude(X, names)
    if np.isnan(X).any():
        column = name_column(np.isnan(X).any(axis=0).argmax(), names)
        raise ValueError(
            f"X contains NaN, in {column}, and the Dask regressor takes no gaps. "
            "Fill them."
        )
    if len(X):
        check_points(X, settings.metric, settings.metric_params, names)
    return X


def read_shard(
    X: Any, y: Any, weights: Any, settings: Settings, names: list[str] | None
) -> Shard:
    weights = check_sample_weight(weights, len(X), whole=False)
    shard = Shard(
        read_points(X, settings, names), read_numbers(y).reshape(len(X), -1), weights
    )
    return shard if weights.all() else shard.take(weights > 0)


class Summary(NamedTuple):
    """What ``fit`` needs to know of all the rows."""

    sample: Shard
    n_rows: int
    heaviest: float
    mass: float
    total: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, shard: Shard) -> Summary:
        _, values, weights = shard
        low, high = (
            values.min(axis=0, initial=np.inf),
            values.max(axis=0, initial=-np.inf),
        )
        return cls(
            shard.sample(),
            len(weights),
            weights.max(initial=0),
            weights.sum(),
            weights @ values,
            low,
            high,
        )

    def merge(self, other: Summary) -> Summary:
        return Summary(
            joined(self.sample, other.sample).sample(),
            self.n_rows + other.n_rows,
            max(self.heaviest, other.heaviest),
            self.mass + other.mass,
            self.total + other.total,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@dataclass(frozen=True)
class Recipe:
    """Everything about the model but its rows: small enough to send with each task."""

    settings: Settings
    choice: Choice
    heaviest: float
    level: Array
    mean: Array
    n_jobs: int | None

    def widened(self, factor: float) -> Recipe:
        return replace(
            self, choice=self.choice._replace(bandwidth=self.choice.bandwidth * factor)
        )

    def sums(
        self, shard: Shard, points: Array, left_out: Shard | None, kept: Array | None
    ) -> Partial | None:
        """Sum a shard for some queries, which may be rows that leave themselves out."""
        if not (len(shard.X) and len(points)):
            return None
        training = Training(*shard, self.settings, self.heaviest)
        queries, keys = Queries(points), training.keys
        if left_out is not None:
            hashes, wanted = Shard.of(keys).hashes(), left_out.hashes()
            order = np.argsort(hashes)
            own = order.take(np.searchsorted(hashes, wanted, sorter=order), mode="clip")
            queries = Queries(points, np.where(hashes[own] == wanted, own, -1), kept)
        smoother = training.rows(self.choice).smoother
        return shard_sums(smoother, queries, self.level, Workers(self.n_jobs))

    def finish(self, partial: Partial | None) -> Array:
        if partial is None:
            return np.empty((0, len(self.level)))
        on_empty = self.settings.on_empty
        result, unanswered = partial.estimate(
            self.choice.alpha, self.mean - self.level, on_empty
        )
        if on_empty == "raise" and unanswered.any():
            raise empty_window_error(unanswered, self.choice.bandwidth)
        result[unanswered] = np.nan
        return result + self.level
