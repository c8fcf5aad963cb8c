"""Choosing how many clusters a query opens, by the full sum on left-out rows."""

from __future__ import annotations

from math import ceil
from typing import Any

import numpy as np

from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .clusters import by_cluster, find_clusters
from .model import HeadsModel

_OPEN_KEYS = 4000
"""The fewest that a query opens, in clusters of the usual size."""

_ROWS, _ERROR = 256, 0.001
"""On this many rows, routing may add this share to a head's squared error."""


def needs_routes(n_keys: int) -> bool:
    """Clusters repay their cost once they can halve the keys that a query weighs."""
    return n_keys > 2 * _OPEN_KEYS


def learn_routes(model: HeadsModel, workers: Workers) -> list[dict[str, Any]]:
    """Return each head's ``labels`` of the keys' clusters, and its ``n_open``."""
    source, columns = model.training.validation_keys[1], model.key_values().columns
    chosen = sample(len(source), _ROWS)
    keys, left_out = source[chosen], model.training.left_out(chosen).exclusion
    values = columns[keys, 1:] / columns[keys, :1]
    # This changes the process's filters of warnings, which threads must not do.
    clusters = [find_clusters(table) for table, _ in model.at_keys]

    def route_of(k: int) -> dict[str, Any]:
        table, labels = model.at_keys[k][0], clusters[k]
        queries = table[keys, :-2].astype(float)

        def means(**route: Any) -> Array:
            attention = model.attention(k, columns, route)
            return attention.means(queries, left_out, Workers())

        full, n_clusters = means(), int(labels.max()) + 1
        allowed = _ERROR * np.sum((values - full) ** 2)
        by_cluster(table, labels)
        n_open = ceil(_OPEN_KEYS * n_clusters / len(labels))
        while n_open < n_clusters:
            if np.sum((means(labels=labels, n_open=n_open) - full) ** 2) <= allowed:
                break
            n_open = min(2 * n_open, n_clusters)
        workers.say(f"head {k + 1}: a query opens {n_open} of {n_clusters} clusters")
        return {"labels": labels, "n_open": n_open}

    return workers.quiet().map(route_of, range(len(model.heads)))
