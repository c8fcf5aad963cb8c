"""The fast Gauss transform on a cycle, for a window that reaches the far side.

The circle is cut into an even number of boxes. A query sees each of them at one offset,
but for the opposite box: there the keys before its own place lie ahead of it, and the
others behind. Prefix sums of the keys' moments split that box.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import polynomial

from .._utils.arrays import EPSILON, Array
from .gaussian_expansion import GaussianExpansion, error_envelope, translation_table


class CircleExpansion:
    def __init__(self, phases: Array, columns: Array, bandwidth: float) -> None:
        """Take sorted phases in [0, 1), and the bandwidth as a share of the turn."""
        n_terms = GaussianExpansion.terms_for(0)
        self.half = half = int(np.ceil(4 / min(bandwidth, 4.0)))
        step = 1 / (2 * half * bandwidth)
        z = step * np.arange(-half, half + 1)
        table = translation_table(z, step, n_terms, 0).reshape(len(z), n_terms, n_terms)
        self.positions = phases * 2 * half
        powers = polynomial.polyvander(self.positions % 1 - 0.5, n_terms - 1)
        # Shape (keys + 1, columns, terms).
        self.prefix = np.zeros((len(phases) + 1, columns.shape[1], n_terms))
        np.cumsum(columns[:, :, None] * powers[:, None], axis=0, out=self.prefix[1:])
        self.edges = np.searchsorted(self.positions, np.arange(2 * half + 1))
        moments = np.diff(self.prefix[self.edges], axis=0)
        around = (np.arange(2 * half)[:, None] + np.arange(-half, half)) % (2 * half)
        self.series = np.tensordot(moments[around], table[:-1], ([1, 3], [0, 1]))
        self.ahead = table[-1] - table[0]
        rounding = EPSILON * np.sqrt(len(phases)) * columns[:, 0].sum()
        self.error = (
            moments[around, 0, 0] @ error_envelope(z[:-1], step, n_terms, 0) + rounding
        )

    def __call__(self, phases: Array) -> tuple[Array, Array]:
        """Return (1, columns, queries) sums and their error."""
        positions, n_boxes = phases * 2 * self.half, 2 * self.half
        boxes, places = positions.astype(np.intp) % n_boxes, positions % 1
        opposite = (boxes + self.half) % n_boxes
        before = (
            self.prefix[np.searchsorted(self.positions, opposite + places)]
            - self.prefix[self.edges[opposite]]
        )
        moved = before.reshape(-1, len(self.ahead)) @ self.ahead
        series = self.series[boxes] + moved.reshape(before.shape)
        totals = polynomial.polyval(places - 0.5, series.T, tensor=False)
        return totals[None], self.error[boxes]
