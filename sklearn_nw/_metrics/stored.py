"""Metrics that hold the training matrix: precomputed, and wide sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from .._utils.arrays import Array, Bandwidth
from .base import Metric


@dataclass(frozen=True)
class StoredRows(Metric):
    """A metric whose keys are row numbers in a matrix that it holds."""

    matrix: Any
    has_slopes = False

    def as_queries(self, keys: Array) -> Any:
        return self.matrix[keys[:, 0].astype(np.intp)]

    def key_points(self, X: Any, usable: Array) -> Array:
        """Number the usable rows, giving identical rows one number."""
        first: dict[int, int] = {}
        numbers = np.arange(len(usable))
        for number in np.flatnonzero(usable).tolist():
            content = self._content(number)
            twin = first.setdefault(hash(content), number)
            if twin != number and self._content(twin) == content:
                numbers[number] = twin
        return numbers[:, None].astype(float)

    def _content(self, row: int) -> bytes:
        matrix = self.matrix
        if not sparse.issparse(matrix):
            return matrix[row].tobytes()
        cells = slice(*matrix.indptr[row : row + 2])
        return matrix.indices[cells].tobytes() + matrix.data[cells].tobytes()


class Precomputed(StoredRows):
    """Each query is its row of distances to the training rows."""

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(over="ignore"):
            return queries.take(keys[:, 0].astype(np.intp), axis=1) / bandwidth


@dataclass(frozen=True)
class WideSparse(StoredRows):
    """Sparse rows with too many columns to make dense for ``cdist``."""

    metric: str

    def distances(self, queries: Any, keys: Array, bandwidth: Bandwidth) -> Array:
        rows = self.as_queries(keys)
        if self.metric == "cityblock":
            return pairwise_distances(queries, rows, metric="cityblock") / bandwidth
        products = (queries @ rows.T).toarray()
        left, right = _squared_norms(queries)[:, None], _squared_norms(rows)
        if self.metric == "cosine":
            if not (left.all() and right.all()):
                raise ValueError(
                    "metric='cosine' is undefined for a row that is all zero. Drop "
                    "such rows or choose another metric."
                )
            return np.abs(1 - products / np.sqrt(left * right)) / bandwidth
        squared = left + right - 2 * products  # |q - x|² = |q|² + |x|² - 2 q·x
        # The expansion cancels for close pairs, so those are subtracted directly.
        i, j = np.nonzero(squared < 1e-3 * (left + right))
        squared[i, j] = _squared_norms(queries[i] - rows[j])
        return np.sqrt(squared) / bandwidth


def _squared_norms(rows: Any) -> Array:
    return np.asarray(rows.multiply(rows).sum(axis=1)).ravel()
