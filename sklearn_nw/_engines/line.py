"""The base class of the two linear-time sums in one dimension."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._utils.arrays import Array, block_size, even_slices
from .._utils.threads import Workload, map_tasks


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
        return even_slices(len(q), block_size(2 * self.columns.shape[1]))

    def __call__(self, q: Array, radii: Array) -> Array:
        """Evaluate any number of queries, in any order."""
        sums, order = np.empty((self.n_sums + 1, len(q))), np.argsort(q)
        q, radii = q[order], radii[order]

        def fill(chunk: slice) -> None:
            for whole, part in zip(sums, self.evaluate(q[chunk], radii[chunk])):
                whole[order[chunk]] = part

        # A point takes about as long as 20 pairs.
        threaded = Workload(len(q) + len(self.x), 20).repays_threads
        map_tasks(fill, self.chunks(q, radii), threaded)
        return sums
