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
from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .attention import Attention, squared_distances, summed_columns, with_norms
from .fit import StrangerFit
from .model import HeadsModel
from .sample import Sample
from .trends import Trends

_FOLDS = 8

_MOST_ALIKE = 20
"""The most rows of a cluster that count as repeating each other."""

_MOST_SHARE = 0.85
"""The rest of a stranger's estimate stays the heads': the two err differently."""

_LEAST_REMOTENESS = 0.1
"""Rounding puts a training row nearer than this to itself, and it is no stranger."""


def learn_strangers(
    model: HeadsModel, rows: Sample, columns: Array, seed: int, workers: Workers
) -> StrangerFit | None:
    """Take heads that are complete otherwise, and their rows in the basis."""
    fit, training = model.fit, model.training
    embedded = [with_norms(columns @ head.matrix) for head in fit.heads]
    clusters, judges = _clusters_of(rows, embedded), np.flatnonzero(rows.folds >= 0)
    judges = judges[sample(len(judges), MOST_JUDGES)]
    if len(np.unique(clusters[judges])) < 2:
        return None
    rng, n_clusters = np.random.default_rng([seed, len(fit.heads)]), clusters.max() + 1
    folds = rng.permutation(n_clusters)[clusters] % _FOLDS
    apart, weights = replace(rows, units=clusters, folds=folds), rows.weights[judges]
    queries = training.left_out(rows.keys[judges])
    remoteness = model.remoteness(queries, workers)
    to_others = _to_other_clusters(apart, judges, embedded, workers)

    # A cluster that is no clump is a region and not a subject, and all its rows count.
    alike = 1 + _MOST_ALIKE * clumped_share(remoteness, to_others, weights)
    trends = Trends(replace(apart, most_alike=alike), model.basis, columns)
    trend = trends.across_folds(model.loss, fit.n_steps, rng)

    by_refit = model.loss.mean(
        trend.scores(columns[judges], rows.points[judges], workers)
    )
    without_cluster = by_refit[np.arange(len(judges)), folds[judges]]
    parts = model.ensemble.parts(queries, workers, rows.folds[judges])[0]
    alone = fit.blend.estimate(*parts)
    record = Strangers.of(
        training.values_of(training.row_of_validation_key[rows.keys[judges]]),
        weights,
        clusters[judges],
        Trial(model.in_units_of_y(alone), remoteness),
        Trial(model.in_units_of_y(without_cluster), to_others),
        model.remoteness(shuffled(queries), workers),
        _LEAST_REMOTENESS,
    )

    step = _MOST_SHARE * (without_cluster - alone)

    def deviance(share: Array) -> float:
        scores = model.loss.link(alone + share * step)
        return weights @ model.loss.value(scores, rows.values[judges]).sum(axis=1)

    workers.say(f"strangers: a trend learned across {n_clusters} clusters")
    ramp = record.ramp_for_estimates(remoteness, deviance)
    return StrangerFit(trend.last_refit(), ramp, _MOST_SHARE, record)


def _clusters_of(rows: Sample, embedded: list[Array]) -> Array:
    """Cluster the rows in all the heads' embeddings at once."""
    table = with_norms(np.hstack([each[:, :-2] for each in embedded]).astype(float))

    def distances(some: Array, others: Array) -> Array:
        squares = squared_distances(table[some, :-2], table[others])
        return np.sqrt(squares.clip(0, out=squares), out=squares)

    return find_clusters(rows.points, distances)


def _to_other_clusters(
    rows: Sample, judges: Array, embedded: list[Array], workers: Workers
) -> Array:
    """Return the judges' remoteness from the rows outside their units."""
    columns = summed_columns(rows.weights, rows.values[:, :0]).astype(np.float32)
    left_out, total = rows.exclusion.take(judges), np.zeros(len(judges))
    for table in embedded:
        attention, queries = Attention(table, columns, 0.0), table[judges, :-2]
        total += attention.nearest(queries, left_out, workers)
    return total / len(embedded)
