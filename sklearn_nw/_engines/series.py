"""One feature, in time linear in the keys and queries, whatever the width."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._ground.arrays import Array, spans, thinned
from .._ground.geometry import Minkowski
from .._ground.keys import Queries
from .._ground.profiles import GAUSSIAN
from .._ground.summand import Summand
from .._ground.sums import Sums
from .._ground.terms import Products
from .._ground.threads import Workers
from .contract import Answer, Engine
from .gaussian_expansion import GaussianExpansion
from .polynomial_expansion import PolynomialExpansion

Expansion = Callable[[Array], tuple[Array, Array]]


class Series(Engine):
    name = "series"

    def refusal(self) -> str | None:
        window = self.window
        if type(window.geometry) is not Minkowski or self.keys.points.shape[1] != 1:
            return "one plain numeric feature under a Minkowski metric"
        if window.kernel is not GAUSSIAN and window.kernel.polynomial is None:
            return "the Gaussian kernel or a polynomial one"
        if window.ranked or window.causal:
            return "a window without n_neighbors, span or causal"
        return None

    @property
    def _bandwidth(self) -> float:
        return float(np.max(self.window.bandwidth))

    def cost(self, queries: Queries, width: int) -> float:
        n_queries, n_keys = len(queries), len(self.keys)
        shape = self.window.kernel.polynomial
        if shape is not None:
            n_terms = shape[0] * shape[1] + 1
            pieces = 3.5 * PolynomialExpansion.boxes_per_width(n_terms) + 2
            per_query = 300 + pieces * (50 + 6 * n_terms * width)
            return 1e6 + n_keys * (30 + 12 * n_terms * width) + n_queries * per_query
        per_point = n_keys * (10 + 8 * width) + n_queries * (60 + 15 * width)
        moments = self._count_boxes(self.keys.points) * 100 * width
        translations = self._count_boxes(queries.points) * (2000 + 3000 * width)
        return 1e6 + per_point + moments + translations

    def _count_boxes(self, points: Array) -> float:
        """Estimate how many of the Gaussian expansion's boxes hold a point."""
        x = np.sort(points[thinned(len(points), 256), 0])
        with np.errstate(over="ignore"):
            between = np.diff(x) / self._bandwidth * 11
        return float(np.minimum(between, len(points) / len(x)).sum())

    def _expansion(
        self, columns: Array, top_power: int, exponent: int, workers: Workers
    ) -> Expansion:
        """Expand the kernel, raised to ``exponent``."""
        x, shape = self.keys.points[:, 0], self.window.kernel.polynomial
        if shape is None:
            bandwidth = self._bandwidth / np.sqrt(exponent)
            return GaussianExpansion(x, columns, bandwidth, top_power, workers.quiet())
        raised = shape[0], shape[1] * exponent
        return PolynomialExpansion(x, columns, self._bandwidth, top_power, raised)

    def sums(self, queries: Queries, summand: Summand, workers: Workers) -> Answer:
        answer = Answer.blank(len(queries), summand)
        if self._bandwidth < 1e-140:  # the boxes' numbers would overflow
            answer.error.fill(np.inf)
            return answer
        powers, columns = _layout(summand)
        expansion = self._expansion(summand.columns, int(powers.max()), 1, workers)
        if summand.squares:
            squared = self._expansion(summand.squared_weights[:, None], 0, 2, workers)
        order = _rough_order(queries.points[:, 0])

        def sum_chunk(chunk: slice) -> None:
            part = queries.take(order[chunk])
            q = part.points[:, 0]
            rows, own, kept = part.own_cells(slice(0, len(self.keys)))
            # Taking a key's own weight off can cancel. The error bound shows when.
            totals, bound = expansion(q)
            totals[0][:, rows] -= (1 - kept) * summand.columns[own].T
            error, squares = _relative(bound, totals[0, 0]), None
            if summand.squares:
                ((squares,),), bound = squared(q)
                squares[rows] -= (1 - kept**2) * summand.squared_weights[own]
                error = np.where(_relative(bound, squares) > 1e-9, np.inf, error)
            origins = part.points[:, : summand.n_coordinates]
            answer.put(
                order[chunk],
                Sums(0.0, totals[powers, columns].T, squares),
                error,
                origins,
            )

        workers.map(sum_chunk, spans(len(queries), max(2**16 // summand.width, 64)))
        return answer


def _rough_order(q: Array) -> Array:
    """Put near queries together, which is all that the expansions need for speed.

    Each number carries its position in its last bits, since ``sort`` is several times
    faster than ``argsort``.
    """
    mask = (1 << len(q).bit_length()) - 1
    packed = q - np.median(q[thinned(len(q), 101)])
    packed[packed == 0] = 1e-300  # a zero would turn denormal
    bits = packed.view(np.int64)
    bits &= ~mask
    bits |= np.arange(len(q))
    packed.sort()
    return bits & mask


def _layout(summand: Summand) -> tuple[Array, Array]:
    """Return the power of z and the base column behind each of the summand's totals."""
    if not isinstance(summand, Products):
        return np.zeros(summand.width, dtype=int), np.arange(summand.width)
    pairs = np.add(*summand.triangle)
    powers, values = np.divmod(np.arange(summand.width - len(pairs)), summand.n_values)
    return np.append(pairs, powers), np.append(0 * pairs, 1 + values)


def _relative(bound: Array, total: Array) -> Array:
    """Return a relative error. An empty window is exact, with a bound of 0."""
    with np.errstate(over="ignore"):
        return bound / np.maximum(total, 1e-300)
