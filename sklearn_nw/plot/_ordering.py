"""An order of the rows and columns of attention weights that shows their structure."""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from .._utils.arrays import Array, even_slices, ratio, sample

_MOST_CLUSTERED = 500
"""The most queries that are clustered, at a cubic cost. The others join the nearest."""


def similar_together(weights: Array) -> tuple[Array, Array]:
    """Order the queries so that neighbours share keys, and the keys by who uses them.

    Two queries overlap by Σ √(a_i b_i), the Bhattacharyya coefficient.
    """
    centres = np.sqrt(np.abs(weights[sample(len(weights), _MOST_CLUSTERED)]))
    centres = ratio(centres, np.linalg.norm(centres, axis=1, keepdims=True))
    if len(centres) > 2:
        distances = (1 - centres @ centres.T)[np.triu_indices(len(centres), 1)].clip(0)
        centres = centres[
            leaves_list(linkage(distances, "average", optimal_ordering=True))
        ]
    nearest = [
        (np.sqrt(np.abs(weights[block])) @ centres.T).argmax(axis=1)
        for block in even_slices(len(weights), _MOST_CLUSTERED)
    ]
    queries = np.argsort(np.concatenate(nearest), kind="stable")
    # A key goes to the query that weighs it most, and one that none uses goes last.
    strongest = weights.max(axis=0)
    place = np.argsort(queries)[weights.argmax(axis=0)]
    return queries, np.lexsort([-strongest, place, strongest <= 0])
