"""Detecting a remote, or out-of-distribution, query by its distance to the rows.

The distance is that to the nearest training row, as the model measures it. A row that
is held out alone keeps its near neighbours, such as its subject's other rows. One that
is held out with its whole cluster does not, and so shows the error of a remote query.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import ROUNDING, TIE, Array, ratio
from .._weights.keys import Queries
from .held_out import HeldOut
from .rows import Training

MOST_HELD_OUT = 1500
"""The most rows that are held out with their clusters."""

MOST_CORRELATED = 20
"""The cap on the size of a cluster, or of a stretch of time, in its design effect."""


class Transition(NamedTuple):
    """The distances between which a query goes from ordinary to remote, linearly."""

    start: float
    end: float

    def share(self, distances: Array) -> Array:
        """Return how far each query counts as remote, from 0 to 1, as a column."""
        beyond = distances.clip(self.start, self.end) - self.start
        return ratio(beyond, np.array(self.end - self.start))[:, None]


def clumped_share(near: Array, far: Array) -> float:
    """Return the share of rows whose own cluster is twice as near as any other."""
    return float(np.mean(2 * near <= far))


class ByCluster(NamedTuple):
    """The same rows held out in two ways, each with its distances."""

    without_row: HeldOut
    without_cluster: HeldOut
    """The same rows without their clusters, which are this record's units."""
    transition: Transition

    @classmethod
    def of(
        cls,
        training: Training,
        without_row: HeldOut,
        without_cluster: HeldOut,
        distances: Callable[[Queries], Array],
        least: float,
    ) -> ByCluster:
        """Place the transition. A query within ``least`` of a row is never remote.

        It starts at the quantile 0.99 - s of the ordinary rows' distances. s is the
        product of three signs that the rows belong to subjects, each from 0 to 1.
        """
        queries = training.left_out(training.validation_keys.of_row[without_row.rows])
        near, far = distances(queries), without_cluster.distances
        # 1. Without their clusters, the nearest quarter of the rows has larger
        #    residuals than the farthest quarter with them. Without subjects, that
        #    ratio is about 0.7.
        unit = np.abs(without_cluster.residuals).max(axis=0)
        nearest = ratio(without_cluster.residuals[far <= np.quantile(far, 0.25)], unit)
        farthest = ratio(without_row.residuals[near >= np.quantile(near, 0.75)], unit)
        evidence = np.abs(nearest).mean() / (np.abs(farthest).mean() + ROUNDING) - 0.7
        # 2. The rows are nearer to each other than rows with shuffled features are.
        #    This rules out a table of few features without subjects, which can show
        #    the other two signs.
        if training.metric.per_feature:
            shuffled = np.random.default_rng(0).permuted(queries.points, axis=0)
            nearer = 1 - ratio(np.median(near), np.median(distances(Queries(shuffled))))
            evidence *= np.clip(2 * nearer, 0.15, 1)
        # 3. The rows lie in clumps.
        share = 0.95 * np.clip(evidence, 0, 1) * clumped_share(near, far)
        ordinary = np.quantile(near, 0.99 - share)
        # Where the other clusters lie far off, no ordinary row need count as remote.
        start = float(max(ordinary, np.quantile(far, 0.05) / 4, least))
        return cls(
            replace(without_row, distances=near),
            without_cluster,
            Transition(start, 1.5 * start),
        )

    @property
    def remote_share(self) -> float:
        """The share of the ordinary rows that count as remote: a sign of subjects."""
        return float(self.transition.share(self.without_row.distances).mean())

    @property
    def shows_subjects(self) -> bool:
        """Whether many ordinary rows count as remote, or nearly all lie in clumps."""
        near, far = self.without_row.distances, self.without_cluster.distances
        return self.remote_share > 0.1 or clumped_share(near, far) > 0.95

    def transition_for_estimates(
        self, deviance: Callable[[Array], float]
    ) -> Transition:
        """Return the nearest transition that hardly raises ordinary rows' deviance.

        Taking such a row for remote only widens its interval, but can spoil its
        estimate. The larger ``remote_share`` is, the more loss is allowed. ``deviance``
        takes the share by which each ordinary row counts as remote.
        """
        distances = self.without_row.distances
        harm = 0.005 + min(self.remote_share**2, 0.2)
        allowed = (1 + harm) * deviance(np.zeros((1, 1))) + TIE
        transition = Transition(0.6 * self.transition.start, 0.7 * self.transition.end)
        while (
            deviance(transition.share(distances)) > allowed and transition.end < np.inf
        ):
            transition = Transition(*(1.1 * end for end in transition))
        return transition
