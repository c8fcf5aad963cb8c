"""Telling a remote query, which is unlike the training rows, by its distance.

The distance is that to the nearest training row, as the model measures it. A row that
is held out alone keeps its near neighbours, such as its subject's other rows. One that
is held out with its whole cluster does not, and so shows how a remote query fares.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, ratio
from .._weights.keys import Queries
from .held_out import HeldOut
from .rows import Training

MOST_CLUSTERED, MOST_HELD_OUT = 20_000, 1500
"""The rows that are clustered, and those among them that are held out."""


class Ramp(NamedTuple):
    """The distances at which a query starts to count as remote, and fully does."""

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

    alone: HeldOut
    apart: HeldOut
    """Without their clusters, which are its units."""
    ramp: Ramp

    @classmethod
    def of(
        cls,
        training: Training,
        alone: HeldOut,
        apart: HeldOut,
        distances: Callable[[Queries], Array],
        least: float,
    ) -> ByCluster:
        """Place the ramp. A query within ``least`` of a row is never remote.

        It starts beyond nearly all the ordinary rows, and reaches down among them as
        far as the table shows three signs of subjects.
        """
        queries = training.left_out(training.validation_keys.of_row[alone.rows])
        near, far = distances(queries), apart.distances
        # 1. Without their clusters, the nearest quarter of the rows has larger
        #    residuals than the farthest quarter with them. Elsewhere the ratio is 0.7.
        unit = np.abs(apart.residuals).max(axis=0)
        nearest = ratio(apart.residuals[far <= np.quantile(far, 0.25)], unit)
        farthest = ratio(alone.residuals[near >= np.quantile(near, 0.75)], unit)
        evidence = np.abs(nearest).mean() / (np.abs(farthest).mean() + 1e-9) - 0.7
        # 2. The rows are nearer to each other than rows with shuffled features are.
        #    Rows that are spread evenly over a plane show the other two signs.
        if training.metric.per_feature:
            shuffled = np.random.default_rng(0).permuted(queries.points, axis=0)
            nearer = 1 - ratio(np.median(near), np.median(distances(Queries(shuffled))))
            evidence *= np.clip(2 * nearer, 0.15, 1)
        # 3. The rows lie in clumps.
        suspected = 0.95 * np.clip(evidence, 0, 1) * clumped_share(near, far)
        among = np.quantile(near, 0.99 - suspected)
        # Where the other clusters lie far off, no ordinary row need be in doubt.
        start = float(max(among, np.quantile(far, 0.05) / 4, least))
        return cls(replace(alone, distances=near), apart, Ramp(start, 1.5 * start))

    @property
    def suspected(self) -> float:
        """The share of the ordinary rows that count as remote: a sign of subjects."""
        return float(self.ramp.share(self.alone.distances).mean())

    def ramp_for_estimates(self, deviance: Callable[[Array], float]) -> Ramp:
        """Return the nearest ramp that hardly raises the ordinary rows' deviance.

        Taking such a row for remote only widens its interval, but can spoil its
        estimate. The more rows are suspected, the more harm is allowed. ``deviance``
        takes the share by which each ordinary row counts as remote.
        """
        distances = self.alone.distances
        harm = 0.005 + min(self.suspected**2, 0.2)
        allowed = (1 + harm) * deviance(np.zeros((1, 1))) + 1e-12
        ramp = Ramp(0.6 * self.ramp.start, 0.7 * self.ramp.end)
        while deviance(ramp.share(distances)) > allowed and ramp.end < np.inf:
            ramp = Ramp(1.1 * ramp.start, 1.1 * ramp.end)
        return ramp
