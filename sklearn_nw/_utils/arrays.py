"""Array types and small helpers that every layer uses."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = slice | NDArray[Any]
Bandwidth: TypeAlias = float | NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)

FARTHEST = 1e60
"""A cap on coordinates, in bandwidths, under which their fourth powers stay finite."""

LARGEST, SMALLEST = 1e140, 1e-140
"""Magnitudes whose squares, and sums of such squares, stay within float64."""

TINY = 1e-300
"""A floor that keeps a divisor, or the argument of a logarithm, positive."""

ROUNDING = 1e-9
"""A relative margin that is far above rounding errors and below any real effect."""

TIE = 1e-12
"""Numbers of about size 1 that differ by less are equal but for rounding."""

NEGLIGIBLE = 1e-6
"""A floor on a variance or an error, relative to that of y."""

SMALL_SAMPLE, SUBSET, LARGE_SAMPLE = 1000, 4000, 20_000
"""The rows that stand for a larger table: for a rough statistic; for work on all their
pairs, of which one pass takes some 50 ms; and for work that is linear in them."""

FEW_VALUES = 20
"""A column with at most this many values is discrete, like a rating or a count."""

SMALL_BLOCK = 64
"""With fewer items in a block, Python's overhead outweighs NumPy's work."""

CACHE_CELLS = 2**17
"""A megabyte of floats. Repeated passes over this many stay in the core's cache."""

MEMORY_CELLS = 16 * CACHE_CELLS
"""The size of a temporary array, where larger blocks are faster but memory is bound."""


class Scratch(threading.local):
    """Memory that each thread uses again from tile to tile.

    Some allocators, such as a Dask worker's, would hand each tile back to the system
    and fault it in again.
    """

    _buffer = np.empty(0)

    def matrix(self, n_rows: int, n_columns: int, dtype: Any = float) -> Array:
        """Return an uninitialised matrix, which this thread's next call overwrites."""
        cells = n_rows * n_columns
        size = cells * np.dtype(dtype).itemsize // 8 + 1
        if size > 2 * CACHE_CELLS + 1:  # too much to hold on to
            return np.empty((n_rows, n_columns), dtype)
        if size > len(self._buffer):
            self._buffer = np.empty(size + n_rows)  # tiles differ by one column
        return self._buffer.view(dtype)[:cells].reshape(n_rows, n_columns)


def even_slices(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into near-equal slices of at most ``size``."""
    count = -(-length // max(size, 1))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def blocks(length: int, cells_each: int, cells: int = CACHE_CELLS) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``cells / cells_each`` items."""
    return even_slices(length, cells // max(cells_each, 1))


def block_size(cells_each: int, cells: int = CACHE_CELLS) -> int:
    """Return how many items fit in ``cells``, but at least ``SMALL_BLOCK``."""
    return max(cells // max(cells_each, 1), SMALL_BLOCK)


def size_of(index: Index) -> int:
    """Return the number of positions in a slice or an array of positions."""
    return index.stop - index.start if isinstance(index, slice) else len(index)


def cut(index: Index, size: int) -> list[Index]:
    """Cut an index into pieces of at most ``size`` positions."""
    pieces = even_slices(size_of(index), size)
    if isinstance(index, slice):
        return [slice(index.start + s.start, index.start + s.stop) for s in pieces]
    return [index[piece] for piece in pieces]


def put(wholes: Iterable[Any], rows: Index, parts: Iterable[Any]) -> None:
    """Set ``whole[rows] = part`` for each pair, unless the part is a scalar."""
    for whole, part in zip(wholes, parts):
        if isinstance(part, np.ndarray):
            whole[rows] = part


def evenly_spaced(length: int, size: int = 101) -> slice:
    """Return a slice of at most ``size`` evenly spaced positions."""
    step = -(-length // size)
    return slice(step // 2, length, step)


def sample(length: int, size: int) -> Array:
    """Draw at most ``size`` sorted positions, with a fixed seed."""
    if length <= size:
        return np.arange(length)
    return np.sort(np.random.default_rng(0).choice(length, size, replace=False))


def ratio(top: Array, bottom: Array) -> Array:
    """Divide, giving 0 where ``bottom`` is 0."""
    return top / np.where(bottom == 0, np.inf, bottom)


def group_means(groups: Array, values: Any, weights: Array, size: int = 0) -> Array:
    """Return the weighted mean in each of at least ``size`` numbered groups."""
    sums = np.bincount(groups, weights * values, size)
    return ratio(sums, np.bincount(groups, weights, size))


def runs(first: Array, stop: Array) -> tuple[Array, Array]:
    """Join the ranges [first, stop). Return each item's range, and the items."""
    lengths = stop - first
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, np.arange(len(owner)) + (stop - lengths.cumsum())[owner]


def gap_patterns(gaps: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each distinct row of a mask, with the positions at which it occurs."""
    if len(gaps) and not gaps.any():
        return iter([(gaps[0], np.arange(len(gaps)))])
    positions: dict[bytes, list[int]] = {}
    for i, row in enumerate(gaps):
        positions.setdefault(row.tobytes(), []).append(i)
    return ((gaps[rows[0]], np.array(rows)) for rows in positions.values())


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return each column's quantiles, by inverting its weighted distribution."""
    uneven = weights if np.ptp(weights) else None  # even ones need no sort
    return np.quantile(values, levels, axis=0, weights=uneven, method="inverted_cdf")


def weighted_median(values: Array, weights: Array) -> Array:
    """Return each column's median; whole weights count as copies."""
    if np.ptp(weights) == 0:  # this needs no sort
        return np.median(values, axis=0)
    # Where half of the weight falls between two values, the median is their mean.
    sides = 0.5 + np.array([-1, 1]) * 1e-13
    return weighted_quantiles(values, weights, sides).mean(axis=0)


def student_factor(freedom: Any) -> Array:
    """Return the ratio of Student's 97.5% quantile to the normal one."""
    return stdtrit(freedom, 0.975) / 1.96
