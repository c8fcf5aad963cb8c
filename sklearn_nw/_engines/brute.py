"""``cdist`` in cache-sized tiles: it serves every window and defines the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from .._utils.arrays import (
    CACHE_CELLS,
    SMALL_BLOCK,
    Index,
    block_size,
    cut,
    even_slices,
    put,
    size_of,
)
from .._utils.sums import Sums, Tile, merged
from .._utils.threads import Workload, map_tasks
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import EXACT, Engine, EngineResult

Result = TypeVar("Result")

TILE_ROWS = 2 * SMALL_BLOCK
"""The fewest queries in a tile, over which each key's columns are amortised."""
_SHARING_QUERIES = 16
"""The queries in a block of whole rows, past which preparing the keys costs little."""


class Brute(Engine):
    """Weighs every key for every query. Other tiled engines override a step."""

    name = "brute"

    def refusal(self) -> str | None:
        return None

    def group_size(self, queries: Queries) -> int:
        """Return the number of queries that share their candidate keys."""
        return max(TILE_ROWS, CACHE_CELLS // len(self.keys))

    def group(self, queries: Queries) -> list[Index]:
        """Split the queries into the groups that share tiles."""
        return list(even_slices(len(queries), self.group_size(queries)))

    def candidates(self, queries: Queries, groups: list[Index]) -> Iterable[Index]:
        """Return the sorted keys that can have weight, for each group of queries."""
        return [slice(0, len(self.keys))] * len(groups)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        """Prepare a function that weighs any chosen keys for these queries.

        Each tile may overwrite the one before.
        """
        return partial(self.window.weigh, queries, self.keys)

    def sums(self, queries: Queries, weighted: WeightedColumns) -> EngineResult:
        n_queries, squared = len(queries), weighted.squared
        totals = np.empty((n_queries, weighted.n_columns))
        squares = np.empty((n_queries, squared.n_columns)) if squared else None
        answer = EngineResult(
            Sums(np.zeros(n_queries), totals, squares),
            np.empty((n_queries, weighted.n_coordinates)),
            np.full(n_queries, EXACT),
            np.full(n_queries, -1),
        )
        # A rank depends on all of a query's keys, so those cannot be cut into pieces.
        # A metric prepares the keys' features once a block, so several queries share
        # one. Its weights then take no more room than those features do.
        n_keys, n_features = self.keys.points.shape
        shared = n_keys * min(n_features, _SHARING_QUERIES)
        cells = max(4 * CACHE_CELLS, shared) if self.window.ranked else None

        def sum_block(rows: Index, part: Queries, keys: Index) -> None:
            block = self.block_sums(part, weighted, keys)
            put(answer.sums, rows, block.sums)
            put(answer[1:], rows, block[1:])

        with Workload(n_queries, n_keys, n_features).compiling():
            self.for_each_block(queries, sum_block, cells)
        return answer

    def block_sums(
        self, queries: Queries, weighted: WeightedColumns, keys: Index
    ) -> EngineResult:
        """Sum for one block of queries, over pieces of its candidate keys."""
        weigh, origin = self.weigher(queries), weighted.origin(queries)
        size = block_size(max(len(queries), weighted.n_columns // 8))
        pieces = [keys] if self.window.ranked else cut(keys, size)
        parts = (
            weigh(piece).sum(*weighted.summands(origin, piece)) for piece in pieces
        )
        return EngineResult(merged(parts), origin)

    def for_each_block(
        self,
        queries: Queries,
        visit: Callable[[Index, Queries, Index], Result],
        cells: int | None,
    ) -> list[Result]:
        """Call ``visit(positions, queries, candidate keys)`` for each block of queries.

        A block has at most ``cells`` pairs, if that is given.
        """

        def visit_groups(groups: list[Index]) -> list[Result]:
            return [
                visit(block, queries.take(block), keys)
                for rows, keys in zip(groups, self.candidates(queries, groups))
                for block in (cut(rows, cells // size_of(keys)) if cells else [rows])
            ]

        # Threads that make many small calls mostly wait for the interpreter's lock, so
        # a task finds the candidates of many groups at once.
        groups = self.group(queries)
        tasks = [groups[block] for block in even_slices(len(groups), len(groups) // 16)]
        threaded = Workload(len(queries), *self.keys.points.shape).repays_threads
        return list(chain(*map_tasks(visit_groups, tasks, threaded)))
