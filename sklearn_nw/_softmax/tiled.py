"""The sum in NumPy: a few passes over each tile of scores, while it is in the cache."""

from __future__ import annotations

import numpy as np

from .._utils.arrays import CACHE_CELLS, Array, Scratch, even_slices
from .._utils.sums import Sums, Tile, exponentiate, lowest_logit, merged
from .scores import MARGIN, Backward, CompactSums, Profile, Scores

TILE_BYTES = 8 * CACHE_CELLS
"""So that the passes over a tile stay in the core's cache."""
GROUP_ROWS = 256
"""The queries in a tile, over which each key's columns are amortised."""

# A fresh tile each time would be mapped and zeroed by the system.
_SCORES, _WEIGHTS = Scratch(), Scratch()


def _decay(squares: Array, least: float) -> Tile:
    """Turn squares into ``exp(nearest - root)``, in place."""
    roots = np.sqrt(np.maximum(squares, least**2, out=squares), out=squares)
    # The cap keeps the nearest of no keys finite.
    nearest = roots.min(axis=1, initial=np.sqrt(np.finfo(roots.dtype).max))
    logs = np.subtract(nearest[:, None], roots, out=roots)
    np.maximum(logs, lowest_logit(logs.dtype), out=logs)
    return Tile(-nearest, np.exp(logs, out=logs))


def products(scores: Scores, rows: slice, keys: slice) -> Array:
    """Return a tile of the products, which this thread's next call overwrites."""
    left, right = scores.left[rows], scores.right[keys]
    tile = _SCORES.matrix(len(left), len(right), left.dtype)
    np.matmul(left, right.T, out=tile)
    if scores.adjust:
        scores.adjust(tile, rows, keys)
    return tile


def tile_of(scores: Scores, rows: slice, keys: slice) -> Tile:
    """Return a tile of the weights, which this thread's next call overwrites."""
    logits, least = products(scores, rows, keys), scores.least_root
    hidden = scores.hidden_in(rows, keys)
    if hidden and not scores.shallow:  # a masked key must not set the scale
        hidden.hide(logits, np.inf if least else -np.inf)
    if scores.shallow:
        tile = Tile(0.0, np.exp(logits, out=logits))
    else:
        tile = _decay(logits, least) if least else exponentiate(logits)
    if hidden:
        hidden.thin(tile.weights)
    return tile


def sums(scores: Scores, columns: Array, squared: Array | None) -> Sums:
    """Sum the columns tile by tile, as ``contract.weighted_sums`` describes."""
    n_queries, n_keys = len(scores.left), len(scores.right)
    cells = TILE_BYTES // scores.left.itemsize

    def tile_sums(rows: slice, keys: slice) -> Sums:
        tile = tile_of(scores, rows, keys)
        return tile.sum(columns[keys], None if squared is None else squared[keys])

    if n_queries * n_keys <= 2 * cells:
        return tile_sums(slice(0, n_queries), slice(0, n_keys))
    parts = []
    for rows in even_slices(n_queries, max(GROUP_ROWS, cells // n_keys)):
        pieces = even_slices(n_keys, cells // (rows.stop - rows.start))
        parts.append(merged(tile_sums(rows, keys) for keys in pieces))
    log_scale, totals, squares = zip(*parts)
    return Sums(
        0.0 if scores.shallow else np.concatenate(log_scale, dtype=float),
        np.concatenate(totals),
        None if squared is None else np.concatenate(squares),
    )


def compact_sums(
    scores: Scores, profile: Profile, columns: Array, squared: Array | None
) -> CompactSums:
    """Sum under a compact kernel, and track each query's two nearest keys."""
    n_queries = len(scores.left)
    rows = slice(0, n_queries)

    def tile_sums(keys: slice) -> CompactSums:
        squares, hidden = products(scores, rows, keys), scores.hidden_in(rows, keys)
        if hidden:
            hidden.hide(squares, np.inf)
        key = squares.argmin(axis=1)
        cells = np.arange(n_queries), key
        nearest, squares[cells] = squares[cells], np.inf
        second = squares.min(axis=1)
        squares[cells] = np.where(nearest < MARGIN, 0.0, nearest)
        weights = np.less(squares, 1 + MARGIN, out=_WEIGHTS.matrix(*squares.shape))
        reached = weights @ columns[keys, 0]
        if reached.any():
            squares *= 1 / profile.edge
            u = np.sqrt(np.abs(squares, out=squares), out=squares)
            weights = profile.weigh(u).weights
        if hidden:
            hidden.thin(weights)
        for_squares = None if squared is None else squared[keys]
        tile = Tile(0.0, weights).sum(columns[keys], for_squares)
        return CompactSums(tile, nearest, second, key + keys.start, reached)

    pieces = even_slices(len(columns), CACHE_CELLS // 2 // n_queries)
    return merged(map(tile_sums, pieces))


def differentiated(scores: Scores, columns: Array) -> tuple[Sums, Backward]:
    """Return the sums and the backward pass, valid until this thread's next call."""
    shape = len(scores.left), len(scores.right), scores.left.dtype
    tile = tile_of(scores, slice(0, shape[0]), slice(0, shape[1]))

    def backward(by_totals: Array) -> Array:
        by_totals = by_totals.astype(shape[2])
        slopes = np.matmul(by_totals, columns.T, out=_WEIGHTS.matrix(*shape))
        return np.multiply(slopes, tile.weights, out=slopes)

    return Sums(tile.log_scale, tile.weights @ columns), backward
