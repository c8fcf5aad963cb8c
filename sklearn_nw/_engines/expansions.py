"""Sums along a line in linear time, from power sums of the keys in small boxes.

An expansion returns ``Σ K(z) zᵐ column`` for ``z = (key - query) / bandwidth`` and
each power m, with a bound on its error. A box's side is a power of two, so that a
point's box and its place in it are exact at any offset.
"""

from __future__ import annotations

from itertools import pairwise
from math import factorial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import polynomial

from .._ground.arrays import EPSILON, Array, spans
from .._ground.threads import Workers

_CHUNK = 2**15


class Boxes:
    """Sorted keys, cut into boxes with at most the given side."""

    def __init__(self, x: Array, side: float) -> None:
        self.x = x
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
        self.boxes = boxes = Boxes(x, min(bandwidth, max(x[-1] - x[0], 1e-140)) / 8)
        self.n_terms = n_terms = self.terms_for(top_power)
        step = boxes.side / bandwidth
        self.reach = int(min(np.ceil(self.REACH / max(step, 1e-3)), 160)) + 1
        z = step * np.arange(-self.reach, self.reach + 1)
        self.translation = _translation(z, step, n_terms, top_power)
        # Cramér's bound on Hermite functions limits the first term that is dropped.
        dropped = 3 * (step / 2) ** n_terms * factorial(n_terms + top_power) ** 0.5
        fade = np.exp(-(np.maximum(np.abs(z) - step, 0) ** 2) / 4)
        self.envelope = (dropped / factorial(n_terms) + 16 * EPSILON) * fade
        self.tail = (
            columns[:, 0].sum() * np.exp(-((z[-1] - step) ** 2) / 2) * 10**top_power
        )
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
        parts = [self._series(ids[chosen]) for chosen in spans(len(ids), size)]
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


def _translation(z: Array, step: float, n_terms: int, top_power: int) -> Array:
    """Map the moments of boxes at offsets z to a series about the query's box."""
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


class PolynomialExpansion:
    """Prefix sums for a kernel ``(1 - |z|**p)**k``.

    Over all the keys they would cancel, so they restart in each box.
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
        side = min(bandwidth, max(x[-1] - x[0], 1e-140))
        self.boxes = boxes = Boxes(x, side / self.boxes_per_width(self.n_terms))
        self.step = step = boxes.side / bandwidth
        signs = (-1, 1) if p % 2 else (1,)
        self.shifts = [_shift(p, k, sign, step, top_power) for sign in signs]
        counts = np.diff(boxes.edges)
        self.box_of = np.repeat(np.arange(len(counts)), counts)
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
        boxes, ends = self.boxes, [self._edge(q, -1), self._edge(q, 1)]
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

    def _edge(self, q: Array, side: int) -> Array:
        """Bisect for one end of each window, by the very test that ``cdist`` makes."""
        x = self.boxes.x
        below = np.zeros(len(q), dtype=np.intp)
        for bit in reversed(range(len(x).bit_length())):
            trial = np.minimum(below + (1 << bit), len(x))
            with np.errstate(over="ignore"):
                z = (x[trial - 1] - q) / self.bandwidth
            below = np.where(z <= -1 if side < 0 else z < 1, trial, below)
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
