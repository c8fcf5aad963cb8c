"""Sums along a line under a polynomial kernel."""

from __future__ import annotations

from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from .._utils.arrays import EPSILON, Array
from .boxes import Boxes


class PolynomialExpansion:
    """Prefix sums for a kernel ``(1 - |z|**p)**k``.

    On each side of the query, f(z) = K(z) zᵐ is a polynomial. For a key s sides from
    the centre of a box that is c bandwidths from the query, with δ = side / bandwidth:

        f(c + δ s) = Σ_j f⁽ʲ⁾(c) δʲ sʲ / j!

    So a run of keys enters through Σ sʲ column, a difference of prefix sums. This is
    the updating method of Seifert, Brockmann, Engel and Gasser (1994). Over all the
    keys the prefix sums would cancel, so they restart in each box.
    """

    def __init__(
        self,
        x: Array,
        columns: Array,
        bandwidth: float,
        top_power: int,
        shape: tuple[int, int],
    ) -> None:
        p, k = shape
        self.bandwidth, self.n_terms = bandwidth, p * k + top_power + 1
        self.boxes = boxes = Boxes(x, bandwidth, self.boxes_per_width(self.n_terms))
        self.step = step = boxes.side / bandwidth
        signs = (-1, 1) if p % 2 else (1,)
        self.shifts = [_shift(p, k, sign, step, top_power) for sign in signs]
        counts = np.diff(boxes.edges)
        self.box_of = np.repeat(np.arange(len(counts)), counts)
        # Shape (keys + one zero for each box, powers of s, columns).
        self.prefix = np.zeros((len(x) + len(counts), self.n_terms, columns.shape[1]))
        cells = np.arange(len(x)) + self.box_of + 1
        resets = boxes.edges[1:-1] + np.arange(1, len(counts))
        places, terms = boxes.places(x)[:, None], columns.copy()
        for power in range(self.n_terms):
            self.prefix[cells, power] = terms
            self.prefix[resets, power] = -np.add.reduceat(terms, boxes.edges[:-1])[:-1]
            terms *= places
        np.cumsum(self.prefix, axis=0, out=self.prefix)
        mass = np.add.reduceat(columns[:, 0], boxes.edges[:-1])
        growth = (1 + (1 + step) ** p) ** k * (1 + step) ** top_power
        carried = 1e3 * EPSILON * mass.sum()
        self.box_error = EPSILON * growth * (mass * (2 + np.sqrt(counts) / 8) + carried)

    @staticmethod
    def boxes_per_width(n_terms: int) -> int:
        """High powers need small boxes to stay accurate."""
        return 1 if n_terms <= 5 else 4

    def __call__(self, q: Array) -> tuple[Array, Array]:
        """Return (powers, columns, queries) sums and their error."""
        boxes = self.boxes
        ends = [window_edge(boxes.x, q, side, self.bandwidth) for side in (-1, 1)]
        if len(self.shifts) == 2:
            ends.insert(1, np.searchsorted(boxes.x, q))
        n_powers = self.shifts[0].shape[1] // self.n_terms
        totals = np.zeros((len(q), n_powers, self.prefix.shape[2]))
        error, positions = np.zeros(len(q)), q / boxes.side
        for shift, start, stop in zip(self.shifts, ends, ends[1:]):
            while (live := start < stop).any():
                box = self.box_of.take(start, mode="clip")
                end = np.where(live, np.minimum(boxes.edges[box + 1], stop), start)
                sums = self.prefix.take(end + box, axis=0) - self.prefix.take(
                    start + box, axis=0
                )
                centres = (boxes.ids[box] - positions + 0.5) * live * self.step
                factors = polynomial.polyvander(centres, self.n_terms - 1) @ shift
                totals += factors.reshape(len(q), n_powers, -1) @ sums
                error += self.box_error[box] * live
                start = end
        return totals.transpose(1, 2, 0), error


def window_edge(
    x: Array, q: Array, side: int, bandwidth: float, radius: Any = 1.0
) -> Array:
    """Bisect for one end of each window, by the very test that ``cdist`` makes."""
    below = np.zeros(len(q), dtype=np.intp)
    for bit in reversed(range(len(x).bit_length())):
        trial = np.minimum(below + (1 << bit), len(x))
        with np.errstate(over="ignore"):
            z = (x[trial - 1] - q) / bandwidth
        below = np.where(z <= -radius if side < 0 else z < radius, trial, below)
    return below


def _shift(p: int, k: int, sign: int, step: float, top_power: int) -> Array:
    """Map powers of a box's offset to the factors on its power sums."""
    n_terms = p * k + top_power + 1
    kernel = polynomial.polypow([1.0] + [0.0] * (p - 1) + [-(sign**p)], k)
    table = np.zeros((n_terms, top_power + 1, n_terms))
    for power in range(top_power + 1):
        function = np.append(np.zeros(power), kernel)
        for order in range(len(function)):
            taylor = (
                polynomial.polyder(function, order) * step**order / factorial(order)
            )
            table[: len(taylor), power, order] = taylor
    return table.reshape(n_terms, -1)
