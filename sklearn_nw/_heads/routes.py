"""Choosing how many clusters a query opens, by the full sum on left-out rows."""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .clusters import Clusters, Route, k_means_labels
from .fit import Head
from .model import HeadsModel

_OPEN_KEYS = 4000
"""The fewest that a query opens, in clusters of the usual size."""

_ROWS, _ERROR = 256, 0.001
"""On this many rows, routing may add this share to a head's squared error."""


def needs_routes(n_keys: int) -> bool:
    """Clusters repay their cost once they can halve the keys that a query weighs."""
    return n_keys > 2 * _OPEN_KEYS


def with_routes(model: HeadsModel, workers: Workers) -> tuple[Head, ...]:
    """Return the heads of a model that sums in full, each with its route."""
    source, tables = model.training.validation_keys.source, model.ensemble.embedded
    columns = model.ensemble.key_values(workers).columns
    chosen = sample(len(source), _ROWS)
    keys, left_out = source[chosen], model.training.left_out(chosen).exclusion
    values = columns[keys, 1:] / columns[keys, :1]
    # This changes the process's filters of warnings, which threads must not do.
    clusters = [k_means_labels(table) for table in tables]

    alone = workers.quiet().single()

    def means(head: Head, table: Any, queries: Array) -> Array:
        return head.attention(table, columns).means(queries, left_out, alone)

    def routed(k: int) -> Head:
        head, table, labels = model.fit.heads[k], tables[k], clusters[k]
        queries, n_clusters = table[keys, :-2].astype(float), int(labels.max()) + 1
        full = means(head, table, queries)
        allowed = _ERROR * np.sum((values - full) ** 2)
        own = Clusters(labels, table.__getitem__)
        n_open = ceil(_OPEN_KEYS * n_clusters / len(labels))
        route = Route(labels, n_open, own.centres(columns[:, 0]))
        while route.n_open < n_clusters:
            trial = means(replace(head, route=route), own, queries)
            if np.sum((trial - full) ** 2) <= allowed:
                break
            route = route._replace(n_open=min(2 * route.n_open, n_clusters))
        workers.say(
            f"head {k + 1}: a query opens {route.n_open} of {n_clusters} clusters"
        )
        return replace(head, route=route)

    return tuple(workers.quiet().map(routed, range(len(clusters))))
