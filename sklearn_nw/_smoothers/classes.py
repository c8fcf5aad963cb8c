"""The share of attention on each of many classes, with no dense indicators."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .mean import Attention, Smoother


def class_shares(
    smoother: Smoother,
    labels: Array,
    n_classes: int,
    queries: Queries,
    workers: Workers,
) -> Array:
    """Return (queries, classes) shares; ``labels`` number the keys' classes."""

    def shares(_: Smoother, attention: Attention) -> Array:
        codes = labels[attention.keys]
        rows = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return attention.weights @ sparse.csr_matrix(rows, (len(codes), n_classes))

    return smoother.per_query(queries, shares, (n_classes,), workers)
