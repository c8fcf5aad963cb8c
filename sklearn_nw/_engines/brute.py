"""``cdist`` in cache-sized tiles: it serves every window and defines the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from .._utils.arrays import Array, Index, even_slices
from .._utils.sums import Sums, Tile, merged
from .._utils.threads import Workers
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import Engine, EngineResult

Result = TypeVar("Result")

TILE_CELLS = 2**17
"""A megabyte of weights, so that the passes over a tile stay in the core's cache."""
TILE_ROWS = 128
"""The fewest queries in a tile, over which each key's columns are amortised."""
_SHARING_QUERIES = 16
"""The queries in a block of whole rows, past which preparing the keys costs little."""
COLUMN_COST = 0.06
"""Nanoseconds for each query, key and summed column."""


class Block(NamedTuple):
    """Some queries, and all the keys that can matter to them, in rising order."""

    rows: Index
    keys: Index


def size_of(index: Index) -> int:
    return index.stop - index.start if isinstance(index, slice) else len(index)


def cut(index: Index, size: int) -> list[Index]:
    """Cut an index into pieces of at most ``size`` positions."""
    pieces = even_slices(size_of(index), size)
    if isinstance(index, slice):
        return [slice(index.start + s.start, index.start + s.stop) for s in pieces]
    return [index[piece] for piece in pieces]


class Brute(Engine):
    """Weighs every key for every query. Other tiled engines override a step."""

    name = "brute"

    def refusal(self) -> str | None:
        return None

    def pair_cost(self, n_columns: int) -> float:
        """Estimate the nanoseconds for one query and one key.

        The numbers in every engine's costs were measured, and only their ratios matter.
        The ``auto`` benchmark checks the choices that they lead to.
        """
        weigh = 3.5 if self.window.kernel.decay else 2.0
        rank = 5.0 * self.window.ranked
        kinds = self.window.metric.non_euclidean
        measure = 1.8 + 0.35 * self.keys.points.shape[1] + 2.0 * len(kinds)
        return measure + weigh + rank + COLUMN_COST * n_columns

    def cost(self, queries: Queries, n_columns: int) -> float:
        return len(queries) * len(self.keys) * self.pair_cost(n_columns)

    def group_size(self, queries: Queries) -> int:
        return max(TILE_ROWS, TILE_CELLS // len(self.keys))

    def group(self, queries: Queries) -> list[Index]:
        """Split the queries into the groups that share tiles."""
        return list(even_slices(len(queries), self.group_size(queries)))

    def tasks(self, queries: Queries) -> list[list[Index]]:
        """Gather the groups into the tasks that threads take."""
        return [[rows] for rows in self.group(queries)]

    def candidates(self, queries: Queries, groups: list[Index]) -> Iterable[Index]:
        """Give the keys that can matter to each group of queries."""
        return [slice(0, len(self.keys))] * len(groups)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        """Prepare a function that weighs any chosen keys for these queries.

        Each tile may overwrite the one before.
        """
        return partial(self.window.weigh, queries, self.keys)

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        answer = EngineResult.blank(len(queries), weighted)
        # A rank depends on all of a query's keys, so those cannot be cut into pieces.
        # A metric prepares the keys' features once a block, so several queries share
        # one. Its weights then take no more room than those features do.
        n_keys, n_features = self.keys.points.shape
        shared = n_keys * min(n_features, _SHARING_QUERIES)
        cells = max(4 * TILE_CELLS, shared) if self.window.ranked else None

        def sum_task(groups: list[Index]) -> None:
            for rows, keys in self._blocks(queries, groups, cells):
                part = queries.take(rows)
                origin = weighted.origin(part)
                sums = self.partial_sums(part, weighted, origin, keys, workers)
                answer.put(rows, merged(sums), None, origin)

        workers = workers.for_cost(Brute.cost(self, queries, 2))
        workers = workers.for_pairs(len(queries) * n_keys)
        workers.map(sum_task, self.tasks(queries))
        return answer

    def partial_sums(
        self,
        queries: Queries,
        weighted: WeightedColumns,
        origin: Array | None,
        keys: Index,
        workers: Workers,
    ) -> Iterator[Sums]:
        """Sum one block, in pieces of its keys."""
        weigh = self.weigher(queries)
        size = max(TILE_CELLS // max(len(queries), weighted.n_columns // 8), 64)
        for some in [keys] if self.window.ranked else cut(keys, size):
            yield weigh(some).sum(*weighted.summands(origin, some))

    def visit_rows(
        self,
        queries: Queries,
        visit: Callable[[Block, Tile], Result],
        workers: Workers,
        depth: int = 1,
    ) -> list[Result]:
        """Visit whole rows of weights, a few queries at a time.

        ``depth`` is how many numbers the visitor holds for each query and key.
        """

        cells = 2 * TILE_CELLS // depth

        def visit_task(groups: list[Index]) -> list[Result]:
            return [
                visit(block, self.weigher(queries.take(block.rows))(block.keys))
                for block in self._blocks(queries, groups, cells)
            ]

        workers = workers.for_cost(Brute.cost(self, queries, 2))
        tasks = workers.map(visit_task, self.tasks(queries))
        return [result for task in tasks for result in task]

    def _blocks(
        self, queries: Queries, groups: list[Index], cells: int | None
    ) -> Iterator[Block]:
        """Pair groups of queries with their keys; ``cells`` bounds a block's pairs."""
        for rows, keys in zip(groups, self.candidates(queries, groups)):
            pieces = [rows] if cells is None else cut(rows, cells // size_of(keys))
            yield from (Block(few, keys) for few in pieces)
