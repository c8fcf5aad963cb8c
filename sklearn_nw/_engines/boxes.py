"""Sums along a line in linear time, from power sums of the keys in small boxes.

An expansion returns ``Σ K(z) zᵐ column`` for ``z = (key - query) / bandwidth`` and
each power m, with a bound on its error. A box's side is a power of two, so that a
point's box and its place in it are exact at any offset.
"""

from __future__ import annotations

import numpy as np

from .._utils.arrays import Array


class Boxes:
    """Sorted keys, cut into at least ``per_width`` boxes to a bandwidth."""

    def __init__(self, x: Array, bandwidth: float, per_width: int) -> None:
        self.x = x
        side = min(bandwidth, max(x[-1] - x[0], 1e-140)) / per_width
        self.side = float(np.ldexp(0.5, np.frexp(side)[1]))
        self.ids, self.edges = self.runs(x)

    def runs(self, x: Array) -> tuple[Array, Array]:
        """Return the box of each run of points, and where the runs start and end."""
        ids = np.floor(x / self.side)
        starts = np.append(0, np.flatnonzero(ids[1:] != ids[:-1]) + 1)
        return ids[starts], np.append(starts, len(x))

    def places(self, x: Array) -> Array:
        """Return offsets from the boxes' centres, in sides."""
        positions = x / self.side
        return positions - np.floor(positions) - 0.5
