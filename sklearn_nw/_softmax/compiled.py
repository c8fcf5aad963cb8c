"""The sum through Numba. Importing this costs half a second, so only large jobs do."""

from __future__ import annotations

from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numba import from_dtype, njit, types

from .._utils import sums as sums_module
from .._utils.arrays import Array
from .._utils.sums import Sums
from .lanes import VECTOR_BYTES
from .loop import BLOCK, summed
from .scores import Backward, CompactSums, Profile, Scores

# Numba's cache watches only the file of the function that it compiles. Its entries go
# by that function's name, so the name takes in the other files that shape the code.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(sums_module.__file__)]
summed.__qualname__ += sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:16]

_SOFTMAX = Profile(0, np.zeros(1))


@dataclass(frozen=True)
class Side:
    """One side of the pairs, queries or keys. Either can fill the vector lanes."""

    points: Array
    hidden: Array
    """This side's position in each masked pair."""
    factors: Array
    """In the backward pass, this side's factors of the derivatives."""
    state: Array
    """The loop's initial state for each row. The first column is the log scale."""


class Loop:
    """The compiled loop for one float type, whatever the arrays' layouts."""

    def __init__(self, dtype: np.dtype, cache: bool) -> None:
        cell, doubles = from_dtype(dtype), types.float64[::1]
        matrix, line = (types.Array(cell, n, "A", readonly=True) for n in (2, 1))
        signature = types.none(
            *(matrix, matrix, cell, types.intp, doubles, cell),
            *(types.intp[:, ::1], doubles, matrix, matrix, line, matrix, matrix),
            *[cell[:, ::1]] * 3,
        )
        self._summed = njit(signature, cache=cache, nogil=True, error_model="numpy")(
            summed
        )

    def run(
        self,
        lanes: Side,
        stream: Side,
        scores: Scores,
        columns: Array,
        squared: Array | None = None,
        profile: Profile = _SOFTMAX,
    ) -> tuple[Sums, Array]:
        """Return the sums for the rows in the lanes, and those rows' final state."""
        dtype, (n_rows, depth) = lanes.points.dtype, lanes.points.shape
        n_lanes = VECTOR_BYTES // dtype.itemsize
        hidden, fraction = np.empty((0, 2), np.intp), np.empty(0)
        if scores.hidden:
            order = np.argsort(
                lanes.hidden // n_lanes * len(stream.points) + stream.hidden
            )
            hidden = np.column_stack([lanes.hidden, stream.hidden])[order].astype(
                np.intp
            )
            fraction = scores.hidden.fraction[order].astype(float)
        for_squares = columns[:, :0] if squared is None else squared.astype(dtype)
        n_totals = columns.shape[1] + for_squares.shape[1]
        # A vector that straddles two lines of the cache loads at half the speed.
        size = (2 * BLOCK + depth + lanes.factors.shape[1] + n_totals + 5) * n_lanes
        memory = np.empty(size + n_lanes, dtype)
        memory = memory[-memory.ctypes.data % 64 // dtype.itemsize :][:size]
        state, totals = lanes.state.astype(dtype), np.empty((n_rows, n_totals), dtype)
        self._summed(
            lanes.points,
            stream.points,
            scores.least_root,
            profile.power,
            profile.coefficients,
            profile.edge,
            hidden,
            fraction,
            lanes.factors,
            stream.factors,
            stream.state[:, 0],
            columns,
            for_squares,
            memory.reshape(-1, n_lanes),
            state,
            totals,
        )
        log_scale = 0.0 if profile.power else state[:, 0].astype(float)
        squares = None if squared is None else totals[:, columns.shape[1] :]
        return Sums(log_scale, totals[:, : columns.shape[1]], squares), state

    def sums(self, scores: Scores, columns: Array, squared: Array | None) -> Sums:
        return self.run(*_sides(scores), scores, columns, squared)[0]

    def compact_sums(
        self, scores: Scores, profile: Profile, columns: Array, squared: Array | None
    ) -> CompactSums:
        sides = _sides(scores, [np.inf, np.inf, 0, 0])
        sums, state = self.run(*sides, scores, columns, squared, profile)
        return CompactSums(sums, *state.T)

    def differentiated(self, scores: Scores, columns: Array) -> tuple[Sums, Backward]:
        (queries, keys), dtype = _sides(scores), columns.dtype
        sums, state = self.run(queries, keys, scores, columns)

        def backward(by_totals: Array) -> LazyScoreGradient:
            factors = by_totals.astype(dtype)
            return LazyScoreGradient(
                self,
                replace(queries, factors=factors, state=state),
                replace(keys, factors=columns),
                scores,
            )

        return sums, backward


def _sides(scores: Scores, start: Any = None) -> tuple[Side, Side]:
    """Return the two sides. The queries' state is ``start``, or the lowest score."""
    left, right, hidden, *_ = scores
    rows, columns = (
        (hidden.rows, hidden.columns) if hidden else np.empty((2, 0), np.intp)
    )
    start = start or [np.finfo(left.dtype).min]
    state = np.full((len(left), len(start)), start)
    return (
        Side(left, rows, left[:, :0], state),
        Side(right, columns, right[:, :0], np.zeros((len(right), 1), left.dtype)),
    )


@dataclass(frozen=True)
class LazyScoreGradient:
    """A ``ScoreGradient`` that each product recomputes, which beats storing it."""

    loop: Loop
    down: Side
    across: Side
    scores: Scores

    @property
    def dtype(self) -> np.dtype:
        return self.down.points.dtype

    @property
    def T(self) -> LazyScoreGradient:
        return replace(self, down=self.across, across=self.down)

    def __matmul__(self, columns: Array) -> Array:
        columns = columns.astype(self.dtype, copy=False)
        return self.loop.run(self.down, self.across, self.scores, columns)[0].totals
