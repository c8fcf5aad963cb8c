"""The compiled loop. Each lane of a vector is a query, and the keys stream past.

So no lane ever needs another, and the keys are read as they lie. The scores of a block
of keys stay in the first cache from their product to their sum, and a query's totals
are rescaled when its highest score rises, as in FlashAttention (Dao et al., 2022).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from .lanes import exp, larger, load, multiply_add, spread, sqrt, store

BLOCK = 64
"""Keys. Their scores for one vector of queries take 16 kB at most."""

_helper = njit(_nrt=False)
"""It makes no arrays, so it need not count the references to them."""


@_helper
def _add_product(out: Any, kept: Any, matrix: Any, vectors: Any) -> None:
    """out = kept × out + matrix @ vectors, four rows at a time, in registers."""
    n_rows, depth = matrix.shape
    for i in range(0, n_rows - 3, 4):
        a = b = c = d = spread(0, out)
        for j in range(depth):
            vector = load(vectors, j)
            a = multiply_add(spread(matrix[i, j], out), vector, a)
            b = multiply_add(spread(matrix[i + 1, j], out), vector, b)
            c = multiply_add(spread(matrix[i + 2, j], out), vector, c)
            d = multiply_add(spread(matrix[i + 3, j], out), vector, d)
        _put(out, i, kept, a)
        _put(out, i + 1, kept, b)
        _put(out, i + 2, kept, c)
        _put(out, i + 3, kept, d)
    for i in range(n_rows - n_rows % 4, n_rows):
        a = spread(0, out)
        for j in range(depth):
            a = multiply_add(spread(matrix[i, j], out), load(vectors, j), a)
        _put(out, i, kept, a)


@_helper
def _put(out: Any, row: int, kept: Any, vector: Any) -> None:
    """With None for ``kept``, what was there is not read."""
    if kept is None:
        store(out, row, vector)
    else:
        store(out, row, multiply_add(load(out, row), kept, vector))


@_helper
def _into_lanes(lanes: Any, rows: Any, first: int) -> None:
    """Lanes beyond the last row repeat it."""
    for lane in range(lanes.shape[1]):
        for j in range(rows.shape[1]):
            lanes[j, lane] = rows[min(first + lane, len(rows) - 1), j]


@_helper
def _highest(products: Any, size: int, least_root: float) -> Any:
    """Return the highest score among the first ``size`` keys."""
    zero, best = spread(0, products), spread(-np.inf, products)
    if least_root == 0:
        for k in range(size):
            best = larger(load(products, k), best)
        return best
    for k in range(size):
        best = larger(zero - load(products, k), best)
    return zero - sqrt(larger(spread(least_root**2, products), zero - best))


def summed(
    left: Any,
    right: Any,
    least_root: float,
    hidden: Any,
    fraction: Any,
    left_factors: Any,
    right_factors: Any,
    shifts: Any,
    columns: Any,
    squared: Any,
    memory: Any,
    top: Any,
    totals: Any,
) -> None:
    """Fill ``totals``, with the sum of any ``squared`` last, and raise ``top``.

    With factors, it sums slopes: each weight is under the given ``top`` and its key's
    shift, and is multiplied by the factors' product and divided by its root.

    ``hidden`` has the rows (query, key), in the order in which the loop meets them.
    """
    n_lanes, backward = memory.shape[1], left_factors.shape[1] > 0
    scores, roots, factors = memory[:BLOCK], memory[BLOCK:], memory[2 * BLOCK :]
    queries = memory[3 * BLOCK :]
    sides = queries[left.shape[1] :]
    sums = sides[left_factors.shape[1] :]
    squares = sums[columns.shape[1] :]
    tops, zero, cell = squares[squared.shape[1] :], spread(0, memory), 0
    least, gone = spread(least_root**2, memory), np.inf if least_root > 0 else -np.inf
    for first in range(0, len(left), n_lanes):
        last = min(first + n_lanes, len(left))
        _into_lanes(queries, left, first)
        _into_lanes(sides, left_factors, first)
        _into_lanes(tops, top, first)
        for j in range(totals.shape[1]):
            store(sums, j, zero)
        highest = load(tops, 0)
        for start in range(0, len(right), BLOCK):
            stop = min(start + BLOCK, len(right))
            _add_product(scores, None, right[start:stop], queries)
            cells, size, before = cell, stop - start, highest
            while (
                cell < len(hidden) and hidden[cell, 0] < last and hidden[cell, 1] < stop
            ):
                if fraction[cell] == 0:
                    scores[hidden[cell, 1] - start, hidden[cell, 0] - first] = gone
                cell += 1
            if not backward:
                highest = larger(_highest(scores, size, least_root), highest)
            if columns.shape[1] == 0:
                continue
            if least_root > 0:  # in one pass, the roots hide behind the exponentials
                for k in range(size):
                    root = sqrt(larger(least, load(scores, k)))
                    store(roots, k, root)
                    shift = spread(-shifts[start + k], memory)
                    store(scores, k, exp(shift - highest - root))
            else:
                for k in range(size):
                    shift = spread(shifts[start + k], memory)
                    store(scores, k, exp(load(scores, k) - highest - shift))
            for c in range(cells, cell):
                scores[hidden[c, 1] - start, hidden[c, 0] - first] *= fraction[c]
            if backward:
                _add_product(factors, None, right_factors[start:stop], sides)
                for k in range(size):
                    slope = load(scores, k) * load(factors, k)
                    store(
                        scores, k, slope / load(roots, k) if least_root > 0 else slope
                    )
            kept = exp(before - highest)
            _add_product(sums, kept, columns[start:stop].T, scores)
            if squared.shape[1]:
                for k in range(size):
                    store(scores, k, load(scores, k) * load(scores, k))
                _add_product(squares, kept * kept, squared[start:stop].T, scores)
        store(tops, 0, highest)
        for lane in range(last - first):
            top[first + lane, 0] = tops[0, lane]
            for j in range(totals.shape[1]):
                totals[first + lane, j] = sums[j, lane]
