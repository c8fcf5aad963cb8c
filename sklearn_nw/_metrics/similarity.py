"""Similarities as a metric: under the kernel ``exp(-u)``, ``u = -score / h²``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.arrays import LARGEST, TINY, Array, Bandwidth
from .._utils.validation import checked_weights, is_named
from ..kernels import Similarity
from .base import Metric


def is_similarity(kernel: Any) -> bool:
    return isinstance(kernel, Similarity) or is_named(kernel, "dot_product")


@dataclass(frozen=True)
class SimilarityMetric(Metric):
    """The score is ``log function(q, x)``, or without a function the dot product."""

    function: Callable[[Array, Array], Any] | None

    has_slopes = always_finite = is_distance = False

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        if self.function is None:
            scores = queries @ keys.T
        else:
            result = self.function(queries.copy(), keys.copy())
            with np.errstate(divide="ignore"):
                scores = np.log(checked_weights(result, (len(queries), len(keys))))
        with np.errstate(over="ignore"):
            scores *= -np.clip(np.float64(bandwidth) ** -2, TINY, LARGEST)
        return scores.clip(-1 / TINY, np.inf, out=scores)

    def gradient_obstacle(self) -> str | None:
        return None if self.function is None else "for a Similarity. Use 'dot_product'."

    def distance_slopes(
        self, queries: Array, keys: Array, u: Array, bandwidth: Bandwidth
    ) -> Iterator[Array]:
        # A shift that all keys share cancels in the weights, and would cost digits.
        return iter((keys[0] - keys).T / bandwidth**2)
