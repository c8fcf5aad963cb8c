"""Dask graphs that sum each partition and merge the results."""

from __future__ import annotations

from typing import Any

import dask
import dask.array as da

from .._utils.arrays import Array, even_slices
from .._utils.sums import merged
from ._shards import Shard, ShardSmoother, joined, split_by_hash

_FAN_IN = 8
"""The results that one task merges: few enough to hold, in a shallow tree."""


def partitions(array: da.Array, lengths: tuple[int, ...] | None = None) -> list[Any]:
    """Return delayed blocks of whole rows, of the given lengths or its own."""
    chunks: dict[int, Any] = (
        {1: -1} if array.ndim == 2 and array.numblocks[1] > 1 else {}
    )
    if lengths is not None:
        chunks[0] = lengths
    # Optimising would drop the graph's hold on persisted blocks.
    array = array.rechunk(chunks) if chunks else array
    return list(array.to_delayed(optimize_graph=False).ravel())


def regrouped(shards: list[Any]) -> list[Any]:
    """Shuffle the rows so that identical ones share a partition."""
    count = len(shards)
    pieces = [dask.delayed(split_by_hash, nout=count)(shard, count) for shard in shards]
    return [dask.delayed(joined)(*bucket) for bucket in zip(*pieces)]


def _merge(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return merged(present) if present else None


def tree_merged(parts: list[Any]) -> Any:
    """Merge delayed results a few at a time."""
    while len(parts) > 1:
        parts = [
            dask.delayed(_merge)(*parts[group])
            for group in even_slices(len(parts), _FAN_IN)
        ]
    return parts[0]


def predicted(
    smoother: ShardSmoother,
    shards: list[Any],
    points: Any,
    left_out: Shard | None = None,
    fraction: Array | None = None,
) -> Any:
    """Return the delayed estimates for one delayed block of queries.

    If the queries are the training rows ``left_out``, each keeps ``fraction`` of its
    key.
    """
    sent, *extras = (
        dask.delayed(item, traverse=False) for item in (smoother, left_out, fraction)
    )
    parts = [
        dask.delayed(ShardSmoother.sums)(sent, shard, points, *extras)
        for shard in shards
    ]
    return dask.delayed(ShardSmoother.finish)(sent, tree_merged(parts))
