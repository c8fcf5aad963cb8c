"""The trend for remote queries, which learns what carries over between clusters.

The heads and their trends learn a subject by heart, since that predicts its other rows
best. This is one more smooth trend. It takes each cluster for a subject, as if
``groups`` had named them, and folds of whole clusters choose its penalty.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._training.clusters import find_clusters
from .._training.held_out import left_out_alone
from .._training.remote import MOST_HELD_OUT, ByCluster, clumped_share
from .._utils.arrays import Array, even_slices, sample
from .._utils.threads import Workers
from .._weights.keys import Queries
from .ensemble import ALL, Ensemble
from .fit import Fallback
from .kernel import distances, with_norms
from .sample import draw_sample
from .special_days import learned_values
from .trends import Trends

CLUMPED = 0.7
"""Where a lower share of the rows lies in clumps, this trend gains nothing."""

_FOLDS = 8

_MOST_ALIKE = 20
"""The most rows of a cluster that count as repeating each other."""

_MOST_SHARE = 0.85
"""The rest of a remote query's estimate stays the heads': the two err differently."""

_LEAST_DISTANCE = 0.1
"""Rounding puts a training row nearer than this to itself, and it is not remote."""


def learn_fallback(
    ensemble: Ensemble, workers: Workers, least_clumped: float = 0.0
) -> tuple[Fallback, ByCluster] | None:
    """Return None with ``groups``, with one cluster, or with too few rows in clumps."""
    fit, training, loss = ensemble.fit, ensemble.training, ensemble.loss
    if training.groups is not None:
        return None
    values = (
        learned_values(training, fit.loss, ensemble.basis) - fit.centre
    ) / fit.unit
    rows = draw_sample(training, values, len(fit.heads), fit.seed)[0]
    columns = ensemble.basis(rows.points, np.float32)
    embedded = [columns @ head.matrix for head in fit.heads]
    clusters = _clusters_of(rows.points, np.hstack(embedded))
    held = np.flatnonzero(fit.folds[rows.keys] != ALL)
    held = held[sample(len(held), MOST_HELD_OUT)]
    if len(np.unique(clusters[held])) < 2:
        return None
    weights = rows.weights[held]
    gaps = [_gaps(each, held, [rows.units, clusters]) for each in embedded]
    to_other_units, to_other_clusters = np.mean(gaps, axis=0)
    clumped = clumped_share(to_other_units, to_other_clusters)
    if clumped < least_clumped:
        return None

    rng, n_clusters = (
        np.random.default_rng([fit.seed, len(fit.heads)]),
        clusters.max() + 1,
    )
    folds = rng.permutation(n_clusters)[clusters] % _FOLDS
    # A cluster that is no clump is a region and not a subject, and all its rows count.
    alike = 1 + _MOST_ALIKE * clumped
    by_cluster = replace(rows, units=clusters, folds=folds, most_alike=alike)
    trend = Trends(by_cluster, ensemble.basis, columns).across_folds(
        loss, fit.n_steps, rng
    )
    by_refit = loss.mean(trend.scores(columns[held], rows.points[held], workers))
    without_cluster = by_refit[np.arange(len(held)), folds[held]]

    keys = rows.keys[held]
    queries = training.left_out(keys)
    own = fit.blend.estimate(*ensemble.parts(queries, workers)[0])
    alone = left_out_alone(training, keys, ensemble.in_units_of_y(own))
    alone = replace(alone, weights=weights)
    apart = replace(
        alone,
        estimates=ensemble.in_units_of_y(without_cluster),
        units=clusters[held],
        distances=to_other_clusters,
    )

    def nearest(queries: Queries) -> Array:
        """Return the distance as a new query gets it: the mean over all the heads."""
        return ensemble.parts(queries, workers, np.full(len(queries), ALL))[1]

    record = ByCluster.of(training, alone, apart, nearest, _LEAST_DISTANCE)
    step = _MOST_SHARE * (without_cluster - own)

    def deviance(share: Array) -> float:
        losses = loss.deviance(own + share * step, rows.values[held])
        return weights @ losses.sum(axis=1)

    ramp = record.ramp_for_estimates(deviance)
    return Fallback(trend.last_refit(), ramp, _MOST_SHARE), record


def _clusters_of(points: Array, embedded: Array) -> Array:
    """Cluster the rows in all the heads' embeddings at once."""
    table = with_norms(embedded.astype(float))
    return find_clusters(points, lambda a, b: distances(table[a, :-2], table[b]))


def _gaps(embedded: Array, held: Array, labellings: list[Array]) -> Array:
    """Return some rows' distances to the nearest row with another label.

    There is a line for each labelling, and each must be coarser than the one before.
    """
    table, gaps = with_norms(embedded), np.empty((len(labellings), len(held)))
    for some in even_slices(len(held), 2**17 // len(table)):
        d = distances(embedded[held[some]], table)
        for labels, line in zip(labellings, gaps):
            d[labels[held[some], None] == labels] = np.inf
            line[some] = d.min(axis=1)
    return gaps
