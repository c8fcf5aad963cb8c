"""Weighted sums kept as (log scale, totals), so that they merge without underflow.

This is the online softmax (Milakov and Gimelshein, 2018). With m = max(m₁, m₂):

    exp(m₁) t₁ + exp(m₂) t₂ = exp(m) (exp(m₁ - m) t₁ + exp(m₂ - m) t₂)
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, ratio


class Tile(NamedTuple):
    """Kernel weights ``exp(log_scale) * weights``, of shape (queries, keys)."""

    log_scale: Array | float
    weights: Array
    radius: Array | None = None
    """Each window's radius in bandwidths, where it follows the density."""

    def sum(self, columns: Array, squared: Array | None = None) -> Sums:
        """Sum the columns under the weights, and ``squared`` under their squares.

        The weights are overwritten by their squares.
        """
        totals = _product(self.weights, columns)
        if squared is None:
            return Sums(self.log_scale, totals)
        squares = np.square(self.weights, out=self.weights)
        return Sums(self.log_scale, totals, _product(squares, squared))


def _product(weights: Array, columns: Array) -> Array:
    if columns.shape[1] != 2:
        return weights @ columns
    # Two products with vectors skip BLAS's copy of the tile.
    return (weights @ np.ascontiguousarray(columns.T)[:, :, None])[:, :, 0].T


class Sums(NamedTuple):
    """Sums over keys for each query: ``exp(log_scale) * totals``.

    The first column of ``totals`` is the sum of the weights themselves.
    """

    log_scale: Array | float
    """One for each query, or the float 0 if the weights were not rescaled."""
    totals: Array
    squares: Array | None = None
    """(queries, columns) sums under the squared kernel, over ``exp(2 * log_scale)``."""

    def merge(self, other: Sums) -> Sums:
        """Combine sums over two disjoint sets of keys."""
        if isinstance(self.log_scale, float) and isinstance(other.log_scale, float):
            squares = None if self.squares is None else self.squares + other.squares
            return Sums(0.0, self.totals + other.totals, squares)
        top = np.maximum(self.log_scale, other.log_scale)
        with np.errstate(over="ignore"):
            left, right = (np.exp(s.log_scale - top)[..., None] for s in (self, other))
        totals = left * self.totals + right * other.totals
        if self.squares is None:
            return Sums(top, totals)
        return Sums(top, totals, left**2 * self.squares + right**2 * other.squares)

    @property
    def empty(self) -> Array:
        """Whether no key had weight, for each query."""
        return self.totals[..., 0] == 0

    @property
    def log_mass(self) -> Array:
        """The logarithm of the total weight; -inf for an empty window."""
        with np.errstate(divide="ignore"):
            return self.log_scale + np.log(self.totals[..., 0])

    def means(self) -> Array:
        """Return the weighted means, which are 0 for an empty window."""
        return ratio(self.totals[..., 1:], self.totals[..., :1])

    def mean_squares(self) -> Array:
        """Return ``Σ a² × column``, where the attention weights a sum to 1."""
        assert self.squares is not None
        return ratio(ratio(self.squares, self.totals[:, :1]), self.totals[:, :1])


def merged(parts: Iterable[Any]) -> Any:
    """Combine sums over tiles, threads or machines, by their ``merge`` method."""
    return reduce(lambda left, right: left.merge(right), parts)


@cache
def lowest_logit(dtype: np.dtype | type) -> float:
    """Return the log weight below which a weight counts as zero.

    ``exp`` and BLAS are up to a hundred times slower near denormal numbers.
    """
    return 0.7 * float(np.log(np.finfo(dtype).tiny))


def exponentiate(logits: Array) -> Tile:
    """Turn log weights into a tile, in place, with each row's largest weight at 1."""
    limits = np.finfo(logits.dtype)
    top = logits.max(axis=-1, initial=limits.min)
    with np.errstate(over="ignore"):
        logits -= top[..., None]
    floor = lowest_logit(logits.dtype)
    if logits.min(initial=0.0) >= floor:
        return Tile(top, np.exp(logits, out=logits))
    np.exp(logits.clip(floor, 0.0, out=logits), out=logits)
    logits -= np.exp(np.full(1, floor, logits.dtype))  # masked keys get exactly 0
    return Tile(top, logits)
