"""What a worker does with one partition of the training rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._local.smoother import smoother_of
from .._metrics.resolve import check_points
from .._selection.search import Hyperparameters
from .._smoothers.mean import leave_unanswered
from .._tables.targets import numbers_in, read_numbers, read_weights
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import SUBSET, Array, Bandwidth
from .._utils.progress import STAGE, setting
from .._utils.threads import N_JOBS
from .._utils.validation import check_magnitude, name_column
from .._weights.exclusion import LeaveSelfOut
from .._weights.keys import Keys, Queries, merge_rows
from ._partial_sums import PartialSums, shard_sums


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
        """Return a hash of each row that is the same in every process."""
        rows = pd.DataFrame(np.hstack([self.X, self.values]) + 0.0)  # -0 equals 0
        return pd.util.hash_pandas_object(rows, index=False).to_numpy()

    def sample(self) -> Shard:
        """Keep the distinct rows of lowest hash, so that partitions do not matter."""
        hashes = self.hashes()
        if not len(hashes):
            return self
        keys, _ = merge_rows(*self.take(hashes <= np.unique(hashes)[:SUBSET][-1]))
        return Shard.of(keys)


def blanked(shard: Shard, bandwidth: Bandwidth) -> Shard:
    """Make ignored features constant, so that they do not tell copies apart."""
    return shard._replace(X=np.where(np.isinf(bandwidth), 0.0, shard.X))


def joined(*shards: Shard) -> Shard:
    return Shard(*(np.concatenate(arrays) for arrays in zip(*shards)))


def split_by_hash(shard: Shard, count: int) -> list[Shard]:
    buckets = shard.hashes() % np.uint64(count)
    return [shard.take(buckets == bucket) for bucket in range(count)]


def read_points(X: Any, settings: Settings, names: list[str] | None) -> Array:
    """Check one partition of X, and return it as floats."""
    X = np.ascontiguousarray(numbers_in(X, "X"))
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
    """Check one partition of the rows, and drop those without weight."""
    # Other partitions may hold the rows that have weight.
    weights = read_weights(weights, len(X), allow_all_zero=True)
    shard = Shard(
        read_points(X, settings, names),
        read_numbers(None, y, None)[0].reshape(len(X), -1),
        weights,
    )
    return shard if weights.all() else shard.take(weights > 0)


class Overview(NamedTuple):
    """The statistics of all the rows that ``fit`` needs, merged from the shards."""

    sample: Shard
    n_rows: int
    max_weight: float
    low: Array
    high: Array

    @classmethod
    def of(cls, shard: Shard) -> Overview:
        _, values, weights = shard
        low = values.min(axis=0, initial=np.inf)
        high = values.max(axis=0, initial=-np.inf)
        return cls(shard.sample(), len(weights), weights.max(initial=0), low, high)

    def merge(self, other: Overview) -> Overview:
        return Overview(
            joined(self.sample, other.sample).sample(),
            self.n_rows + other.n_rows,
            max(self.max_weight, other.max_weight),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@dataclass(frozen=True)
class ShardSmoother:
    """Everything about the model but its rows: small enough to send with each task."""

    settings: Settings
    choice: Hyperparameters
    max_weight: float
    y_offset: Array
    n_jobs: int | None

    def sums(
        self,
        shard: Shard,
        points: Array,
        left_out: Shard | None,
        fraction: Array | None,
    ) -> PartialSums | None:
        """Sum a shard for some queries, which may be rows that leave themselves out."""
        if not (len(shard.X) and len(points)):
            return None
        # Only booleans are categories here, and a shard may lack one of their levels.
        reference = (
            np.outer([0.0, 1.0], np.ones(shard.X.shape[1]))
            if self.settings.categorical
            else None
        )
        training = Training(
            *shard, self.settings, max_weight=self.max_weight, reference_rows=reference
        )
        queries, keys = Queries(points), training.keys
        if left_out is not None and fraction is not None:
            hashes, wanted = Shard.of(keys).hashes(), left_out.hashes()
            order = np.argsort(hashes)
            own_keys = order.take(
                np.searchsorted(hashes, wanted, sorter=order), mode="clip"
            )
            queries = Queries(
                points,
                LeaveSelfOut(
                    np.where(hashes[own_keys] == wanted, own_keys, -1), fraction
                ),
            )
        smoother = smoother_of(training, self.choice)
        with setting(N_JOBS, self.n_jobs), setting(STAGE, None):
            return shard_sums(smoother, queries, self.y_offset)

    def finish(self, partial: PartialSums | None) -> Array:
        """Turn the merged sums of all the shards into estimates."""
        if partial is None:
            return np.empty((0, len(self.y_offset)))
        result, empty = partial.estimate(self.choice.alpha, self.settings.safeguards)
        leave_unanswered(result, empty, self.settings.on_empty, self.choice.bandwidth)
        return result + self.y_offset
