"""The fast Gauss transform (Greengard and Strain, 1991), in one dimension.

Let a key lie s sides from its box's centre, a query t sides from its own, and the two
centres z bandwidths apart. With g(z) = exp(-z²/2) zᵐ and δ = side / bandwidth:

    g(z + δ (s - t)) = Σ_jk g⁽ʲ⁺ᵏ⁾(z) δʲ⁺ᵏ (sʲ / j!) ((-t)ᵏ / k!)

So a box of keys enters only through its moments Σ sʲ column, and a box of queries needs
only one polynomial in t. The table from the first to the second is the translation.
"""

from __future__ import annotations

from itertools import pairwise
from math import factorial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._utils.arrays import EPSILON, Array, even_slices
from .._utils.threads import Workers
from .boxes import Boxes

_CHUNK = 2**15
"""Keys whose moments are added at once, so that their powers stay in the cache."""


class GaussianExpansion:
    """A Taylor series about each query's box, gathered from the boxes around it."""

    REACH = 10.0
    """In bandwidths. Keys beyond it weigh under 2e-22 each."""

    def __init__(
        self,
        x: Array,
        columns: Array,
        bandwidth: float,
        top_power: int,
        workers: Workers,
    ) -> None:
        # Eight boxes a bandwidth let eight terms reach the tolerance.
        self.boxes = boxes = Boxes(x, bandwidth, 8)
        self.n_terms = n_terms = self.terms_for(top_power)
        step = boxes.side / bandwidth
        self.reach = int(min(np.ceil(self.REACH / max(step, 1e-3)), 160)) + 1
        z = step * np.arange(-self.reach, self.reach + 1)
        self.translation = translation_table(z, step, n_terms, top_power)
        self.envelope = error_envelope(z, step, n_terms, top_power)
        self.tail = (
            columns[:, 0].sum() * np.exp(-((z[-1] - step) ** 2) / 2) * 10**top_power
        )
        # Shape (columns, boxes, terms).
        self.moments = np.zeros((columns.shape[1], len(boxes.ids), n_terms))

        def add_up(chosen: slice) -> None:
            edges = boxes.edges[chosen.start : chosen.stop + 1]
            keys = slice(edges[0], edges[-1])
            places, terms = boxes.places(x[keys]), columns[keys].T.copy()
            for power in range(n_terms):
                self.moments[:, chosen, power] = np.add.reduceat(
                    terms, edges[:-1] - edges[0], axis=1
                )
                terms *= places

        cuts = np.unique(
            np.searchsorted(boxes.edges, [*range(0, len(x), _CHUNK), len(x)])
        )
        workers.map(add_up, [slice(*ends) for ends in pairwise(cuts)])

    @staticmethod
    def terms_for(top_power: int) -> int:
        """Polynomial fits amplify errors, so they take more terms."""
        return {0: 8, 2: 10, 4: 11}[top_power]

    def __call__(self, q: Array) -> tuple[Array, Array]:
        """Return (powers, columns, queries) sums and their error."""
        ids, edges = self.boxes.runs(q)
        ids, box_of_run = np.unique(ids, return_inverse=True)
        size = 2**18 // (len(self.envelope) * self.n_terms * len(self.moments))
        parts = [self._series(ids[chosen]) for chosen in even_slices(len(ids), size)]
        series, error = (
            np.concatenate(part, axis=-1)[..., box_of_run] for part in zip(*parts)
        )
        counts, places = np.diff(edges), self.boxes.places(q)
        totals = series[-1].repeat(counts, axis=-1)
        for coefficients in series[-2::-1]:
            totals *= places
            totals += coefficients.repeat(counts, axis=-1)
        return totals, error.repeat(counts)

    def _series(self, ids: Array) -> tuple[Array, Array]:
        """Return the coefficients and the error for boxes in rising order."""
        filled, width = self.boxes.ids, len(self.envelope)
        # Lay the boxes near these on one strip, with long empty stretches cut short.
        starts = np.append(0, np.minimum(np.diff(ids), width).cumsum()).astype(np.intp)
        first = np.searchsorted(filled, ids[0] - self.reach)
        near = np.arange(first, np.searchsorted(filled, ids[-1] + self.reach, "right"))
        owner = np.searchsorted(ids, filled[near] - self.reach).clip(max=len(ids) - 1)
        offsets = filled[near] - ids[owner]
        inside = np.abs(offsets) <= self.reach
        cells = starts[owner[inside]] + self.reach + offsets[inside].astype(np.intp)
        strip = np.zeros((len(self.moments), starts[-1] + width, self.n_terms))
        strip[:, cells] = self.moments[:, near[inside]]
        windows = sliding_window_view(
            strip.reshape(len(strip), -1), width * self.n_terms, axis=1
        )
        series = np.array(
            [column[starts * self.n_terms] @ self.translation for column in windows]
        )
        series = series.reshape(len(strip), len(ids), self.n_terms, -1)
        masses = sliding_window_view(strip[0, :, 0], width)[starts]
        cut_off = np.maximum(ids - filled[0], filled[-1] - ids) > self.reach
        error = masses @ self.envelope + self.tail * cut_off
        return series.transpose(2, 3, 0, 1), error


class RoughGaussianExpansion(GaussianExpansion):
    """For a search. Its totals are good to about 1e-5."""

    REACH = 7.0

    @staticmethod
    def terms_for(top_power: int) -> int:
        return 4


def translation_table(z: Array, step: float, n_terms: int, top_power: int) -> Array:
    """Map the moments of boxes at offsets z to a series about the query's box.

    The table has shape (offsets × terms j, terms k × powers m).
    """
    derivatives = np.empty((len(z), 2 * n_terms - 1, top_power + 1))
    # The derivatives of exp(-z²/2) zᵐ obey g[m]' = m g[m-1] - g[m+1].
    powers = np.arange(top_power + 2 * n_terms)
    g = np.exp(-(z[:, None] ** 2) / 2) * z[:, None] ** powers
    for order in range(2 * n_terms - 1):
        derivatives[:, order] = g[:, : top_power + 1] * step**order
        g = powers[: g.shape[1] - 1] * np.roll(g, 1, axis=1)[:, :-1] - g[:, 1:]
    orders = np.arange(n_terms)
    inverse = 1 / np.array([factorial(order) for order in orders])
    scale = np.outer(inverse, inverse * (-1.0) ** orders)
    table = derivatives[:, np.add.outer(orders, orders)] * scale[:, :, None]
    return table.reshape(len(z) * n_terms, -1)


def error_envelope(z: Array, step: float, n_terms: int, top_power: int) -> Array:
    """Bound the error for each unit of weight in boxes at offsets z."""
    # Cramér's bound on Hermite functions limits the first term that is dropped.
    dropped = 3 * (step / 2) ** n_terms * factorial(n_terms + top_power) ** 0.5
    fade = np.exp(-(np.maximum(np.abs(z) - step, 0) ** 2) / 4)
    return (dropped / factorial(n_terms) + 16 * EPSILON) * fade
