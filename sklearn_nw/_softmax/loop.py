"""The compiled loop. Each lane of a vector is a query, and the keys stream past.

So no lane ever needs another, and the keys are read as they lie. The scores of a block
of keys stay in the first cache from their product to their sum, and a query's totals
are rescaled when its highest score rises, as in FlashAttention (Dao et al., 2022).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from .lanes import broadcast, exp, if_less, load, multiply_add, sqrt, store
from .scores import MARGIN

BLOCK = 64
"""Keys. Their scores for one vector of queries take 16 kB at most."""

_helper = njit(_nrt=False)
"""Compiles a function that makes no arrays, and so needs no reference counts."""


@_helper
def larger(a: Any, b: Any) -> Any:
    return if_less(b, a, a, b)


@_helper
def _add_product(out: Any, kept: Any, matrix: Any, vectors: Any) -> None:
    """out = kept × out + matrix @ vectors, four rows at a time, in registers.

    Rows beyond the last repeat it, which takes no longer than fewer would. With None
    for ``kept``, what was in ``out`` is not read.
    """
    last = len(matrix) - 1
    for first in range(0, len(matrix), 4):
        i, j, k = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a = b = c = d = broadcast(0, out)
        if kept is not None:
            a, b = kept * load(out, first), kept * load(out, i)
            c, d = kept * load(out, j), kept * load(out, k)
        for column in range(matrix.shape[1]):
            vector = load(vectors, column)
            a = multiply_add(broadcast(matrix[first, column], out), vector, a)
            b = multiply_add(broadcast(matrix[i, column], out), vector, b)
            c = multiply_add(broadcast(matrix[j, column], out), vector, c)
            d = multiply_add(broadcast(matrix[k, column], out), vector, d)
        store(out, first, a)
        store(out, i, b)
        store(out, j, c)
        store(out, k, d)


@_helper
def _into_lanes(lanes: Any, rows: Any, first: int) -> None:
    """Copy rows from ``first`` on into the lanes. Spare lanes repeat the last row."""
    for lane in range(lanes.shape[1]):
        for j in range(rows.shape[1]):
            lanes[j, lane] = rows[min(first + lane, len(rows) - 1), j]


@_helper
def _out_of_lanes(lanes: Any, rows: Any) -> None:
    for lane in range(len(rows)):
        for j in range(rows.shape[1]):
            rows[lane, j] = lanes[j, lane]


@_helper
def _highest(products: Any, size: int, least_root: float) -> Any:
    """Return the highest score among the first ``size`` keys."""
    zero, best = broadcast(0, products), broadcast(-np.inf, products)
    if least_root == 0:
        for k in range(size):
            best = larger(load(products, k), best)
        return best
    for k in range(size):
        best = larger(zero - load(products, k), best)
    return zero - sqrt(larger(broadcast(least_root**2, products), zero - best))


@_helper
def _note_nearest(squares: Any, start: int, weights: Any, state: Any) -> bool:
    """Update the state's rows (nearest, second, key, reached), as in ``CompactSums``.

    Return whether any of these keys lies in any query's window. A fifth row holds that.
    """
    zero, outer = broadcast(0, state), broadcast(1 + MARGIN, state)
    nearest, second = load(state, 0), load(state, 1)
    key, reached = load(state, 2), zero
    for k in range(len(weights)):
        square = load(squares, k)
        key = if_less(square, nearest, broadcast(start + k, state), key)
        other = larger(square, nearest)
        second = if_less(other, second, other, second)
        nearest = if_less(square, nearest, square, nearest)
        reached = reached + if_less(square, outer, broadcast(weights[k], state), zero)
    store(state, 0, nearest)
    store(state, 1, second)
    store(state, 2, key)
    store(state, 3, load(state, 3) + reached)
    store(state, 4, reached)
    return state[4].any()


@_helper
def _weigh_compact(
    squares: Any, size: int, power: int, coefficients: Any, edge: float
) -> None:
    """Turn squared distances into the weights of a ``Profile``, in place."""
    zero, one = broadcast(0, squares), broadcast(1, squares)
    for k in range(size):
        square = load(squares, k)
        t = if_less(square, broadcast(MARGIN, squares), zero, square)
        if power != 2:
            t = sqrt(t) if power == 1 else sqrt(t) * t
        weight = broadcast(coefficients[-1], squares)
        for order in range(len(coefficients) - 2, -1, -1):
            weight = multiply_add(
                weight, one - t, broadcast(coefficients[order], squares)
            )
        store(squares, k, if_less(square, broadcast(edge, squares), weight, zero))


def summed(
    left: Any,
    right: Any,
    least_root: float,
    power: int,
    coefficients: Any,
    edge: float,
    hidden: Any,
    fraction: Any,
    left_factors: Any,
    right_factors: Any,
    shifts: Any,
    columns: Any,
    squared: Any,
    memory: Any,
    state: Any,
    totals: Any,
) -> None:
    """Fill ``totals``, with the sums of any ``squared`` last, and update ``state``.

    The state has a row for each query: its highest score or, under a compact kernel,
    which has a ``power``, the four numbers of ``_note_nearest``.

    With factors, this is the backward pass. Each weight is then taken relative to the
    given highest score and its key's shift, and is multiplied by the factors' product.

    ``hidden`` has the rows (query, key), in the order in which the loop meets them.
    """
    n_lanes, backward = memory.shape[1], left_factors.shape[1] > 0
    scores, factors, queries = memory[:BLOCK], memory[BLOCK:], memory[2 * BLOCK :]
    sides = queries[left.shape[1] :]
    sums = sides[left_factors.shape[1] :]
    squares = sums[columns.shape[1] :]
    tops, zero, cell = squares[squared.shape[1] :], broadcast(0, memory), 0
    least = broadcast(least_root**2, memory)
    gone = np.inf if least_root > 0 or power else -np.inf
    for first in range(0, len(left), n_lanes):
        last = min(first + n_lanes, len(left))
        _into_lanes(queries, left, first)
        _into_lanes(sides, left_factors, first)
        _into_lanes(tops, state, first)
        for j in range(totals.shape[1]):
            store(sums, j, zero)
        for start in range(0, len(right), BLOCK):
            stop = min(start + BLOCK, len(right))
            _add_product(scores, None, right[start:stop], queries)
            cells, size, highest = cell, stop - start, load(tops, 0)
            while (
                cell < len(hidden) and hidden[cell, 0] < last and hidden[cell, 1] < stop
            ):
                if fraction[cell] == 0:
                    scores[hidden[cell, 1] - start, hidden[cell, 0] - first] = gone
                cell += 1
            kept = broadcast(1, memory)
            if not (backward or power):
                highest = larger(_highest(scores, size, least_root), highest)
                kept = exp(load(tops, 0) - highest)
                store(tops, 0, highest)
            if power:
                if not _note_nearest(scores, start, columns[start:stop, 0], tops):
                    continue
                _weigh_compact(scores, size, power, coefficients, edge)
            elif least_root > 0:  # in one pass, the roots hide behind the exponentials
                for k in range(size):
                    root = sqrt(larger(least, load(scores, k)))
                    store(scores, k, exp(zero - highest - root))
            else:
                for k in range(size):
                    shift = broadcast(shifts[start + k], memory)
                    store(scores, k, exp(load(scores, k) - highest - shift))
            for c in range(cells, cell):
                scores[hidden[c, 1] - start, hidden[c, 0] - first] *= fraction[c]
            if backward:
                _add_product(factors, None, right_factors[start:stop], sides)
                for k in range(size):
                    store(scores, k, load(scores, k) * load(factors, k))
            _add_product(sums, kept, columns[start:stop].T, scores)
            if squared.shape[1]:
                for k in range(size):
                    store(scores, k, load(scores, k) * load(scores, k))
                _add_product(squares, kept * kept, squared[start:stop].T, scores)
        _out_of_lanes(tops, state[first:last])
        _out_of_lanes(sums, totals[first:last])
