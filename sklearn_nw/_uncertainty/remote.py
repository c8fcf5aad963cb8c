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
    """
    training, errors = model.training, np.zeros_like(noise)
    if not (training.has_features and training.metric.per_feature):
        return errors
    (low, high), points = training.ranges, training.clipped_in_time(queries.points)
    edges = _edges(model, points)
    halves = np.nan_to_num(points / 2 - edges / 2)  # so that no difference overflows
    if not len(rows := np.flatnonzero(halves.any(axis=1))):
        return errors
    edges, halves, estimate = edges[rows], halves[rows], model.never_empty.estimate
    with np.errstate(over="ignore"):
        lengths = np.nan_to_num(ratio(abs(halves), high / 4 - low / 4))
    middle = estimate(Queries(edges))
    # One step could span a whole wave or a flat stretch, so the way to the query is
    # taken as 3, 1 and 1 / 3 steps. The data show none longer than half their range.
    for fewest in 3, 1, 1 / 3:
        n_steps = lengths.max(axis=1, keepdims=True).clip(fewest)
        ahead, behind = (
            estimate(Queries(edges + sign * (halves / n_steps))) - middle
            for sign in (2, -2)
        )
        # Short steps would multiply a peak at e, such as one subject's. So for those,
        # the changes on either side cancel whatever their signs.
        bend = abs(behind) - abs(ahead) if fewest > 1 else ahead + behind
        # A change that is small beside the noise is the estimate's own scatter.
        bend = np.maximum(abs(bend), noise[rows] / 2)
        bend *= np.sqrt(1 - ratio(noise[rows] / 2, bend) ** 2)
        growth = np.maximum(n_steps, np.sqrt(n_steps)).clip(max=FARTHEST)
        errors[rows] = np.maximum(errors[rows], growth * bend)
    return errors
