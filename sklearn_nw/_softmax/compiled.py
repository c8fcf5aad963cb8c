"""The sum through Numba. Importing this costs half a second, so only large jobs do."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, njit, types

from .._utils.arrays import Array
from .._utils.sums import Sums
from .lanes import VECTOR_BYTES
from .loop import BLOCK, summed
from .scores import Backward, Scores


@cache
def _loop(dtype: np.dtype) -> Any:
    """Compile once for each float type, whatever the arrays' layouts."""
    cell = from_dtype(dtype)
    matrix, line = (types.Array(cell, n, "A", readonly=True) for n in (2, 1))
    hidden = types.intp[:, ::1], types.float64[::1]
    arguments = matrix, matrix, cell, *hidden, matrix, matrix, line, matrix, matrix
    signature = types.none(*arguments, *[cell[:, ::1]] * 3)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(signature, cache=True, **options)(summed)
    except (RuntimeError, OSError):  # no folder can be written to
        return njit(signature, **options)(summed)


@dataclass(frozen=True)
class Side:
    """The queries or the keys. The loop takes either in its lanes."""

    points: Array
    hidden: Array
    """Its position in each hidden pair."""
    factors: Array
    log_scale: Array


def _run(
    lanes: Side,
    stream: Side,
    scores: Scores,
    columns: Array,
    squared: Array | None = None,
) -> Sums:
    dtype, (n_rows, depth) = lanes.points.dtype, lanes.points.shape
    n_lanes = VECTOR_BYTES // dtype.itemsize
    order = np.argsort(lanes.hidden // n_lanes * len(stream.points) + stream.hidden)
    hidden = np.column_stack([lanes.hidden, stream.hidden])[order].astype(np.intp)
    fraction = (
        scores.hidden.fraction[order].astype(float) if scores.hidden else np.empty(0)
    )
    more = columns[:, :0] if squared is None else squared.astype(dtype)[:, None]
    n_totals = columns.shape[1] + more.shape[1]
    # A vector that straddles two lines of the cache loads at half the speed.
    size = (3 * BLOCK + depth + lanes.factors.shape[1] + n_totals + 1) * n_lanes
    memory = np.empty(size + n_lanes, dtype)
    memory = memory[-memory.ctypes.data % 64 // dtype.itemsize :][:size]
    top = lanes.log_scale.astype(dtype)[:, None]
    totals = np.empty((n_rows, n_totals), dtype)
    _loop(dtype)(
        *(lanes.points, stream.points, scores.least_root, hidden, fraction),
        *(lanes.factors, stream.factors, stream.log_scale, columns, more),
        *(memory.reshape(-1, n_lanes), top, totals),
    )
    squares = None if squared is None else totals[:, -1]
    return Sums(top[:, 0].astype(float), totals[:, : columns.shape[1]], squares)


def _sides(scores: Scores) -> tuple[Side, Side]:
    left, right, hidden = scores[:3]
    rows, columns = (
        (hidden.rows, hidden.columns) if hidden else np.empty((2, 0), np.intp)
    )
    lowest = np.full(len(left), np.finfo(left.dtype).min)
    return (
        Side(left, rows, left[:, :0], lowest),
        Side(right, columns, right[:, :0], np.zeros(len(right), left.dtype)),
    )


def sums(scores: Scores, columns: Array, squared: Array | None) -> Sums:
    return _run(*_sides(scores), scores, columns, squared)


@dataclass(frozen=True)
class UnstoredSlopes:
    """Each product computes them again, which costs less than storing them would."""

    down: Side
    across: Side
    scores: Scores

    @property
    def dtype(self) -> np.dtype:
        return self.down.points.dtype

    @property
    def T(self) -> UnstoredSlopes:
        return UnstoredSlopes(self.across, self.down, self.scores)

    def __matmul__(self, columns: Array) -> Array:
        columns = columns.astype(self.dtype, copy=False)
        return _run(self.down, self.across, self.scores, columns).totals


def differentiated(scores: Scores, columns: Array) -> tuple[Sums, Backward]:
    (queries, keys), dtype = _sides(scores), columns.dtype
    found = _run(queries, keys, scores, columns)

    def backward(by_totals: Array) -> UnstoredSlopes:
        factors = (-by_totals / 2 if scores.least_root else by_totals).astype(dtype)
        log_scale = np.asarray(found.log_scale, dtype)
        return UnstoredSlopes(
            replace(queries, factors=factors, log_scale=log_scale),
            replace(keys, factors=columns),
            scores,
        )

    return found, backward
