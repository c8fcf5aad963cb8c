"""Learning the trend for remote queries, from what generalises across clusters.

The heads and their trends memorise each subject, since that predicts its other rows
best. This is one more smooth trend. It takes each cluster for a subject, as if
``groups`` had named them, and folds of whole clusters choose its penalty.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._training.clusters import find_clusters
from .._training.held_out import record_left_out
from .._training.remote import MOST_CORRELATED, MOST_HELD_OUT, ByCluster, clumped_share
from .._utils.arrays import Array, blocks, sample
from .._weights.keys import Queries
from .ensemble import ALL, Ensemble
from .fit import RemoteTrend
from .kernel import distances, with_norms
from .sample import draw_sample
from .special_days import learned_values
from .trend_learning import Trends

CLUMPED = 0.7
"""Where a lower share of the rows lies in clumps, this trend gains nothing."""

_FOLDS = 8
"""The folds of clusters that choose the penalty."""


_MOST_SHARE = 0.85
"""This trend's largest share of an estimate. It errs differently from the heads."""

_LEAST_DISTANCE = 0.1
"""Rounding puts a training row nearer than this to itself, and it is not remote."""


def learn_remote_trend(
    ensemble: Ensemble, least_clumped: float = 0.0
) -> tuple[RemoteTrend, ByCluster] | None:
    """Return the trend, and the rows that were held out by cluster.

    The result is None with ``groups``, with one cluster, or if under the share
    ``least_clumped`` of the rows lies in clumps.
    """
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
    by_head = [
        _nearest_other(of_head, held, [rows.units, clusters]) for of_head in embedded
    ]
    to_other_units, to_other_clusters = np.mean(by_head, axis=0)
    clumped = clumped_share(to_other_units, to_other_clusters)
    if clumped < least_clumped:
        return None

    rng, n_clusters = (
        np.random.default_rng([fit.seed, len(fit.heads)]),
        clusters.max() + 1,
    )
    folds = rng.permutation(n_clusters)[clusters] % _FOLDS
    # A cluster that is no clump is a region and not a subject, and all its rows count.
    correlated = 1 + MOST_CORRELATED * clumped
    by_cluster = replace(rows, units=clusters, folds=folds, most_correlated=correlated)
    trend = Trends(by_cluster, ensemble.basis, columns).across_folds(
        loss, fit.n_steps, rng
    )
    by_refit = loss.mean(trend.scores(columns[held], rows.points[held]))
    without_cluster = by_refit[np.arange(len(held)), folds[held]]

    keys = rows.keys[held]
    queries = training.left_out(keys)
    ordinary = fit.blend.estimate(*ensemble.parts(queries)[0])
    without_row = record_left_out(training, keys, ensemble.in_units_of_y(ordinary))
    without_row = replace(without_row, weights=weights)
    held_out = replace(
        without_row,
        estimates=ensemble.in_units_of_y(without_cluster),
        units=clusters[held],
        distances=to_other_clusters,
    )

    def nearest(queries: Queries) -> Array:
        """Return the distance as a new query gets it: the mean over all the heads."""
        return ensemble.parts(queries, np.full(len(queries), ALL))[1]

    record = ByCluster.of(training, without_row, held_out, nearest, _LEAST_DISTANCE)
    step = _MOST_SHARE * (without_cluster - ordinary)

    def deviance(share: Array) -> float:
        losses = loss.deviance(ordinary + share * step, rows.values[held])
        return weights @ losses.sum(axis=1)

    transition = record.transition_for_estimates(deviance)
    return RemoteTrend(trend.last_refit(), transition, _MOST_SHARE), record


def _clusters_of(points: Array, embedded: Array) -> Array:
    """Cluster the rows in all the heads' embeddings at once."""
    table = with_norms(embedded.astype(float))
    return find_clusters(points, lambda a, b: distances(table[a, :-2], table[b]))


def _nearest_other(embedded: Array, held: Array, labellings: list[Array]) -> Array:
    """Return the (labellings, held) distances to the nearest row of another label.

    Each labelling must be coarser than the one before.
    """
    table, result = with_norms(embedded), np.empty((len(labellings), len(held)))
    for block in blocks(len(held), len(table)):
        d = distances(embedded[held[block]], table)
        for labels, line in zip(labellings, result):
            d[labels[held[block], None] == labels] = np.inf
            line[block] = d.min(axis=1)
    return result
