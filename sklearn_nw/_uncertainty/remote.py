"""remote(x): the error that a query adds by lying far from the training rows.

    remote² = transition(distance) × excess(distance)² + extrapolation²

The excess is the change in rows' estimates when they are held out with their clusters.
It holds as far as those rows lay from the others. Further out, in a hole or beyond the
data, y may go on changing as it did on the way there, which is the extrapolation.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._training.model import Model, Prediction, cached
from .._training.remote import ByCluster
from .._utils.arrays import FARTHEST, TINY, Array, ratio
from .._weights.keys import Queries
from .log_linear import LogLinearScale

_HOLE = 0.05
"""A stretch of a feature without rows is a hole from this share of its range on."""

_N_STEPS = 6
"""The steps of the extrapolation are 1 / 2, 1 / 4 and so on of a feature's range."""

_MARGIN = 1.5
"""y may change faster than over the last step. With 1, waves are covered too seldom."""


def remote_errors(
    model: Model, queries: Queries, prediction: Prediction, noise: Array
) -> Array:
    """Return remote(x) as (queries, targets). ``noise`` is local(x)."""
    estimates, distances, _ = prediction
    errors = _extrapolation(model, queries, noise)
    record = model.by_cluster()
    if record and (shares := record.transition.share(distances)).any():
        curves = zip(_excess_curves(model), estimates.T)
        excess = np.transpose([curve(column, distances) for curve, column in curves])
        errors = np.hypot(errors, np.sqrt(shares) * excess)
    return errors


@cached
def _excess_curves(model: Model) -> list[Callable]:
    record = model.by_cluster()
    assert record
    return [
        _excess_curve(record, j) for j in range(record.without_cluster.targets.shape[1])
    ]


def _excess_curve(record: ByCluster, target: int) -> Callable[[Array, Array], Array]:
    """Return the excess as a function of the estimates and the distances."""
    without_row, without_cluster, _ = record
    low, middle, high = np.quantile(without_cluster.distances, [0.01, 0.5, 0.99]) + TINY

    def rising(distances: Array) -> Array:
        return np.log(distances.clip(low, 2 * high) / middle + 0.05)[:, None]

    estimates = without_cluster.estimates[:, target]
    changes, penalty = (
        estimates - without_row.estimates[:, target],
        0.1 / len(set(without_cluster.units)),
    )
    size = LogLinearScale(
        changes,
        without_cluster.weights,
        estimates,
        rising(without_cluster.distances),
        penalty,
    )
    # A deviation is 1.25 mean sizes for a normal error, and 1.41 for Laplace's.
    return lambda estimates, distances: 4 / 3 * size(estimates, rising(distances))


@cached
def _holes(model: Model) -> tuple[Array, Array, Array]:
    """Return the feature, the start and the end of each hole."""
    (low, high), cells = model.training.ranges, np.sort(model.training.keys.points, 0)
    wide = np.diff(cells / 2, axis=0) > _HOLE * (high / 2 - low / 2)
    ranks, features = np.nonzero(wide)
    return features, cells[ranks, features], cells[ranks + 1, features]


def _edges(model: Model, points: Array) -> Array:
    """Move each cell that lies in a hole, or beyond its range, to the nearest edge."""
    low, high = model.training.ranges
    edges = np.where(np.isnan(low), points, points.clip(low, high))
    features, starts, ends = _holes(model)
    cells = points[:, features]
    rows, holes = np.nonzero((starts < cells) & (cells < ends))
    past_middle = cells[rows, holes] > (starts / 2 + ends / 2)[holes]
    edges[rows, features[holes]] = np.where(past_middle, ends[holes], starts[holes])
    return edges


def _extrapolation(model: Model, queries: Queries, noise: Array) -> Array:
    """Return how far the estimate f is from continuing linearly past the data.

    With e the query's nearest edge and s a step towards the query, that is the second
    difference f(e + s) - 2 f(e) + f(e - s). A mean levels off, so it is the change over
    the last step within the data. For a local line it is only the bend.

    One step could span a whole wave or a flat stretch, so the largest error of several
    counts. Their lengths are fixed, so that it never falls as the query moves away.
    """
    training, errors = model.training, np.zeros_like(noise)
    if not (training.has_features and training.metric.per_feature):
        return errors
    (low, high), points = training.ranges, training.clipped_in_time(queries.points)
    edges, half_ranges = _edges(model, points), np.nan_to_num(high / 2 - low / 2)
    with np.errstate(over="ignore"):
        offsets = np.nan_to_num(2 * ratio(points / 2 - edges / 2, half_ranges))
    if not len(rows := np.flatnonzero(offsets.any(axis=1))):
        return errors
    # The longest step is half the range of the feature in which the query is farthest.
    distances = abs(offsets[rows]).max(axis=1, keepdims=True)
    longest = offsets[rows] / distances * half_ranges
    edges, estimate = edges[rows], model.never_empty.estimate
    middle, scatter = estimate(Queries(edges)), noise[rows] / 2
    for fraction in 0.5 ** np.arange(_N_STEPS):
        ahead, behind = (
            estimate(Queries(edges + sign * fraction * longest)) - middle
            for sign in (1, -1)
        )
        growth = _MARGIN * distances.clip(max=FARTHEST) / fraction
        # A short step may show only one wave or one subject, so it counts once at most.
        n_steps = growth if fraction == 1 else growth.clip(max=1)
        bend = n_steps * _above_scatter(ahead + behind, scatter)
        # A peak at e changes f on both sides. What one side alone shows counts twice.
        slope = growth.clip(max=2) * _above_scatter(abs(behind) - abs(ahead), scatter)
        errors[rows] = np.maximum.reduce([errors[rows], bend, slope])
    return errors


def _above_scatter(changes: Array, scatter: Array) -> Array:
    """Return √(change² - scatter²), or 0 for a change within the estimate's scatter."""
    sizes = np.maximum(abs(changes), scatter)
    return sizes * np.sqrt(1 - ratio(scatter, sizes) ** 2)
