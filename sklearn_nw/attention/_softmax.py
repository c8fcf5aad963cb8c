"""Softmax attention over batches, in tiles as in FlashAttention (Dao et al., 2022)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from .._softmax.contract import weighted_sums
from .._softmax.scores import Scores
from .._utils.arrays import CACHE_CELLS, SMALL_BLOCK, Array, blocks, even_slices
from .._utils.progress import setting
from .._utils.sums import Sums, exponentiate, merged
from .._utils.threads import COMPILED, N_JOBS, is_compiled, map_tasks
from .._weights.window import keep_nearest

_COLUMNS = 512
"""The keys in a tile. With 256 queries, it stays in the core's cache."""

Batch = tuple[Any, ...]
"""An index that picks one or several of the leading positions."""


def attend(logits: Array, values: Array, top_k: int | None = None) -> Sums:
    """Sum the values under ``exp(logits)``, overwriting the logits."""
    if top_k is None:
        log_scale, weights, _ = exponentiate(logits)
    else:
        u = -logits.reshape(-1, logits.shape[-1])
        tied, share = keep_nearest(u, np.broadcast_to(1, u.shape), top_k)
        log_scale, weights, _ = exponentiate(-u.reshape(logits.shape))
        weights.reshape(u.shape)[tied] *= share.astype(weights.dtype)
    mass = weights.sum(axis=-1, keepdims=True)
    return Sums(log_scale, np.concatenate([mass, weights @ values], axis=-1))


def hide_future(logits: Array, rows: slice, columns: slice) -> None:
    """Mask, in place, the keys that come after their query."""
    if columns.stop - 1 > rows.start:
        later = (
            np.arange(columns.start, columns.stop)
            > np.arange(rows.start, rows.stop)[:, None]
        )
        np.copyto(logits, -np.inf, where=later)


@dataclass(frozen=True)
class Operands:
    """Queries, keys and values whose leading axes match."""

    query: Array
    key: Array
    value: Array

    def batches(self, cells_each: int) -> list[Batch]:
        """Group the leading positions, so that small ones share a tile."""
        shape = self.query.shape[:-2]
        count, size = int(np.prod(shape)), CACHE_CELLS // max(cells_each, 1)
        if size <= 1 or count == 1:
            return list(np.ndindex(shape))
        return [
            np.unravel_index(np.arange(s.start, s.stop), shape)
            for s in even_slices(count, size)
        ]

    def compute(
        self, tasks: list[tuple[Batch, slice]], work: Callable[[Batch, slice], Array]
    ) -> Array:
        """Fill in the result for each batch and range of queries, on all cores."""
        result = np.zeros(
            (*self.query.shape[:-1], self.value.shape[-1]), self.query.dtype
        )

        def run(task: tuple[Batch, slice]) -> None:
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks
                result[(*task[0], task[1])] = work(*task)

        if self.key.shape[-2]:
            with setting(N_JOBS, -1):
                map_tasks(run, tasks)
        return result


def exact_attention(
    operands: Operands,
    scale: float,
    mask: Array | None,
    causal: bool,
    top_k: int | None,
) -> Array:
    """Return softmax attention, with the scores in tiles."""
    n_queries, n_keys = operands.query.shape[-2], operands.key.shape[-2]
    # The top k are found in whole rows.
    width = max(n_keys, 1) if top_k else _COLUMNS
    large = is_compiled(np.prod(operands.query.shape[:-1]) * n_keys)

    def work(batch: Batch, rows: slice) -> Array:
        query = operands.query[(*batch, rows)] * scale

        def tile(columns: slice) -> Sums:
            logits = query @ operands.key[(*batch, columns)].swapaxes(-1, -2)
            if mask is not None and mask.dtype == bool:
                np.copyto(logits, -np.inf, where=~mask[(*batch, rows, columns)])
            elif mask is not None:
                # Not in place: in float32, a float64 mask's lowest number is -inf.
                logits = logits + mask[(*batch, rows, columns)]
            if causal:
                hide_future(logits, rows, columns)
            return attend(logits, operands.value[(*batch, columns)], top_k)

        seen = min(n_keys, rows.stop) if causal else n_keys

        def unmasked(keys: slice) -> Sums:
            columns = np.insert(operands.value[(*batch, keys)], 0, 1, axis=1)
            return weighted_sums(Scores(query, operands.key[(*batch, keys)]), columns)

        # Small problems share a tile, and masks and ranks need one too.
        plain = mask is None and top_k is None and query.ndim == 2
        whole = min(rows.start, seen) if causal else seen
        whole *= plain and min(len(query), whole) >= SMALL_BLOCK
        parts = list(map(unmasked, even_slices(whole, 8 * _COLUMNS)))
        for piece in even_slices(seen - whole, width):
            parts.append(tile(slice(whole + piece.start, whole + piece.stop)))
        return merged(parts).means()

    by_query = blocks(n_queries, max(width, _COLUMNS))
    with setting(COMPILED, large):
        tasks = list(product(operands.batches(n_queries * n_keys), by_query))
        return operands.compute(tasks, work)
