"""What the two methods for sums along a line have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._utils.arrays import Array, even_slices, evenly_spaced
from .._utils.threads import Workers


class LineSums(ABC):
    """``Σ K(z) zᵐ column`` over keys at the sorted x, for each m up to ``top_power``.

    Here z = (x - q) / (radius × bandwidth), where each query q has its own radius.
    """

    def __init__(
        self, x: Array, columns: Array, bandwidth: float, top_power: int
    ) -> None:
        self.x = np.ascontiguousarray(x)
        self.columns, self.bandwidth = columns, bandwidth
        self.n_sums = (top_power + 1) * columns.shape[1]

    @abstractmethod
    def evaluate(self, q: Array, radii: Array) -> Array:
        """Return (powers × columns, queries) sums, and below them their error bound."""

    def chunks(self, q: Array, radii: Array) -> list[slice]:
        """Cut ordered queries into the parts that are evaluated at once."""
        return even_slices(len(q), max(2**16 // self.columns.shape[1], 64))

    def __call__(self, q: Array, radii: Array, workers: Workers) -> Array:
        """Evaluate any number of queries, in any order."""
        sums, order = np.empty((self.n_sums + 1, len(q))), _rough_order(q)
        q, radii = q[order], radii[order]

        def fill(chunk: slice) -> None:
            for whole, part in zip(sums, self.evaluate(q[chunk], radii[chunk])):
                whole[order[chunk]] = part

        workers.map(fill, self.chunks(q, radii))
        return sums


def _rough_order(q: Array) -> Array:
    """Put near queries together. The sums need that for their speed only.

    Each number carries its position in its last bits, since ``sort`` is several times
    faster than ``argsort``.
    """
    mask = (1 << len(q).bit_length()) - 1
    packed = q - np.median(q[evenly_spaced(len(q), 101)])
    packed[packed == 0] = 1e-300  # a zero would turn denormal
    bits = packed.view(np.int64)
    bits &= ~mask
    bits |= np.arange(len(q))
    packed.sort()
    return bits & mask
