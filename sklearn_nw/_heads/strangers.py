"""The trend for strangers, which learns only what carries over between clusters.

The heads and their trends learn a subject by heart, since that predicts its other rows
best. This is one more smooth trend. It takes each cluster for a subject, as if
``groups`` had named them, and folds of whole clusters choose its penalty.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._training.clusters import find_clusters
from .._training.strangers import MOST_JUDGES, Strangers, Trial, clumped_share, shuffled
from .._utils.arrays import Array, even_slices, sample
from .._utils.threads import Workers
from .._weights.keys import Queries
from .ensemble import ALL, Ensemble
from .fit import StrangerFit
from .kernel import distances, with_norms
from .remote import Remote
from .sample import draw_sample
from .special_days import learned_values
from .trends import Trends

CLUMPED = 0.7
"""Where a lower share of the rows lies in clumps, this trend gains nothing."""

_FOLDS = 8

_MOST_ALIKE = 20
"""The most rows of a cluster that count as repeating each other."""

_MOST_SHARE = 0.85
"""The rest of a stranger's estimate stays the heads': the two err differently."""

_LEAST_REMOTENESS = 0.1
"""Rounding puts a training row nearer than this to itself, and it is no stranger."""


def learn_strangers(
    ensemble: Ensemble, seed: int, workers: Workers, least_clumped: float = 0.0
) -> StrangerFit | None:
    """Return None with ``groups``, with one cluster, or with too few rows in clumps."""
    fit, training, loss = ensemble.fit, ensemble.training, ensemble.loss
    if training.groups is not None:
        return None
    values = (
        learned_values(training, fit.loss, ensemble.basis) - fit.centre
    ) / fit.unit
    rows = draw_sample(training, values, len(fit.heads), seed)[0]
    columns = ensemble.basis(rows.points, np.float32)
    embedded = [columns @ head.matrix for head in fit.heads]
    clusters = _clusters_of(rows.points, np.hstack(embedded))
    judges = np.flatnonzero(fit.folds[rows.keys] != ALL)
    judges = judges[sample(len(judges), MOST_JUDGES)]
    if len(np.unique(clusters[judges])) < 2:
        return None
    weights = rows.weights[judges]
    gaps = [_gaps(each, judges, [rows.units, clusters]) for each in embedded]
    to_other_units, to_other_clusters = np.mean(gaps, axis=0)
    clumped = clumped_share(to_other_units, to_other_clusters, weights)
    if clumped < least_clumped:
        return None

    rng, n_clusters = np.random.default_rng([seed, len(fit.heads)]), clusters.max() + 1
    folds = rng.permutation(n_clusters)[clusters] % _FOLDS
    # A cluster that is no clump is a region and not a subject, and all its rows count.
    alike = 1 + _MOST_ALIKE * clumped
    apart = replace(rows, units=clusters, folds=folds, most_alike=alike)
    trend = Trends(apart, ensemble.basis, columns).across_folds(loss, fit.n_steps, rng)
    by_refit = loss.mean(trend.scores(columns[judges], rows.points[judges], workers))
    without_cluster = by_refit[np.arange(len(judges)), folds[judges]]

    remote = Remote(ensemble)

    def remoteness_of(queries: Queries) -> Array:
        """Return it under all the heads, without the rows that the queries exclude."""
        nearest = ensemble.parts(queries, workers, np.full(len(queries), ALL))[1]
        return remote.remoteness(queries.points, nearest, workers)

    queries = training.left_out(rows.keys[judges])
    alone = fit.blend.estimate(*ensemble.parts(queries, workers)[0])
    remoteness = remoteness_of(queries)
    record = Strangers.of(
        training.values_of(training.row_of_validation_key[rows.keys[judges]]),
        weights,
        clusters[judges],
        Trial(ensemble.in_units_of_y(alone), remoteness),
        Trial(ensemble.in_units_of_y(without_cluster), to_other_clusters),
        remoteness_of(shuffled(queries)),
        _LEAST_REMOTENESS,
    )
    step = _MOST_SHARE * (without_cluster - alone)

    def deviance(share: Array) -> float:
        losses = loss.deviance(alone + share * step, rows.values[judges])
        return weights @ losses.sum(axis=1)

    ramp = record.ramp_for_estimates(remoteness, deviance)
    return StrangerFit(trend.last_refit(), ramp, _MOST_SHARE, record)


def _clusters_of(points: Array, embedded: Array) -> Array:
    """Cluster the rows in all the heads' embeddings at once."""
    table = with_norms(embedded.astype(float))
    return find_clusters(points, lambda a, b: distances(table[a, :-2], table[b]))


def _gaps(embedded: Array, judges: Array, labellings: list[Array]) -> Array:
    """Return the judges' distances to the nearest row with another label.

    There is a line for each labelling, and each must be coarser than the one before.
    """
    table, gaps = with_norms(embedded), np.empty((len(labellings), len(judges)))
    for some in even_slices(len(judges), 2**17 // len(table)):
        d = distances(embedded[judges[some]], table)
        for labels, line in zip(labellings, gaps):
            d[labels[judges[some], None] == labels] = np.inf
            line[some] = d.min(axis=1)
    return gaps
