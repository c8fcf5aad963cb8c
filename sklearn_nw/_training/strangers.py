"""Telling a stranger, which is a query unlike the training rows, by its remoteness.

Remoteness is the distance to the nearest training row, as the model measures it. A row
that is left out alone keeps its near neighbours, such as its subject's other rows. One
that is left out with its whole cluster does not, and shows how a stranger fares.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, ratio, sample, weighted_quantiles
from .._weights.keys import Queries
from .scores import Scores, score_estimates

MOST_ROWS, MOST_JUDGES = 20_000, 1500
"""The rows that are clustered, and those among them that are left out."""


class Ramp(NamedTuple):
    """The remoteness at which a query starts to be a stranger, and fully is one."""

    start: float
    end: float

    def share(self, remoteness: Array) -> Array:
        """Return it as a column."""
        beyond = remoteness.clip(self.start, self.end) - self.start
        return ratio(beyond, np.array(self.end - self.start))[:, None]


class Trial(NamedTuple):
    """How some rows fared when they were left out one way."""

    estimates: Array
    remoteness: Array


def shuffled(rows: Queries) -> Queries:
    """Return queries whose features are each like these rows', but unrelated."""
    points = rows.points[sample(len(rows), 500)]
    return Queries(np.random.default_rng(0).permuted(points, axis=0))


def clumped_share(alone: Array, apart: Array, weights: Array) -> float:
    """Return the share of rows whose own cluster is twice as near as any other."""
    return float(np.average(2 * alone <= apart, weights=weights))


@dataclass(frozen=True)
class Strangers:
    """Some rows, each predicted without its cluster. They judge a remote query."""

    targets: Array
    weights: Array
    clusters: Array
    estimates: Array
    remoteness: Array
    ramp: Ramp
    suspected: float
    """The most ordinary rows, as a share, that lie past the middle of the ramp."""
    are_harder: bool
    """Whether the rows were missed by more than when left out alone, beyond luck."""

    @classmethod
    def of(
        cls,
        targets: Array,
        weights: Array,
        clusters: Array,
        alone: Trial,
        apart: Trial,
        by_chance: Array | float,
        least: float = 0.0,
    ) -> Strangers:
        """Take the rows as left out ``alone``, and ``apart`` with their clusters.

        ``by_chance`` is the remoteness of ``shuffled`` rows. A query that is within
        ``least`` of a row is no stranger.
        """
        own, other = (
            ratio(np.abs(targets - trial.estimates), np.ptp(targets, axis=0))
            for trial in (alone, apart)
        )

        def quantile(trial: Trial, level: float) -> float:
            return float(weighted_quantiles(trial.remoteness, weights, np.array(level)))

        def mean(misses: Array, chosen: Array) -> float:
            return np.average(misses.sum(axis=1), weights=weights * chosen) + 1e-300

        # A query beyond all ordinary rows is a stranger in any table. One among them is
        # suspected as far as the table shows three signs of subjects.
        # 1. Its rows lie in clumps.
        clumped = clumped_share(alone.remoteness, apart.remoteness, weights)
        # 2. Its nearest strangers are missed by more than its remotest ordinary rows.
        #    In other tables the latter are outliers, and that ratio is near 0.7.
        worse = mean(other, apart.remoteness <= quantile(apart, 0.25))
        worse /= mean(own, alone.remoteness >= quantile(alone, 0.75))
        # 3. Its rows are nearer than its features' values alone would make them.
        #    Rows that are spread evenly over a plane can show the other two.
        nearer = 1 - alone.remoteness.mean() / (np.mean(by_chance) + 1e-200)
        evidence = max(worse - 0.7, 0.1) * float(np.clip(2.5 * nearer, 0.15, 1))
        suspected = min(0.7 * clumped**2 * min(evidence, 1), 0.6)
        start = max(
            quantile(alone, 1 - suspected) / 1.4,
            # In many dimensions all distances are alike, and that would reach too far.
            quantile(alone, max(0.99 - 4 * suspected, 0)),
            # Where strangers lie far beyond the ordinary rows, none need be in doubt.
            quantile(apart, 0.05) / 4,
            least,
        )
        # The clusters are the independent draws behind the rise in the squared error.
        rises, shares = (other**2 - own**2).sum(axis=1), weights / weights.sum()
        luck = np.linalg.norm(np.bincount(clusters, (rises - shares @ rises) * shares))
        return cls(
            targets,
            weights,
            clusters,
            apart.estimates,
            apart.remoteness,
            Ramp(start, 1.8 * start),
            float(suspected),
            are_harder=bool(shares @ rises > 2 * luck),
        )

    def ramp_for_estimates(
        self, remoteness: Array, deviance: Callable[[Array], float]
    ) -> Ramp:
        """Move the ramp out until it hardly raises the ordinary rows' deviance.

        Taking such a row for a stranger only widens its interval, but can spoil its
        estimate. ``deviance`` takes the share by which each of them counts as one.
        """
        harm = 0.005 + min(self.suspected**2, 0.15)
        ramp, allowed = self.ramp, (1 + harm) * deviance(np.zeros((1, 1))) + 1e-12
        while deviance(ramp.share(remoteness)) > allowed and ramp.end < np.inf:
            ramp = Ramp(1.1 * ramp.start, 1.1 * ramp.end)
        return ramp

    def scores(self, classes: bool) -> Scores:
        targets = self.targets.argmax(axis=1) if classes else self.targets
        return score_estimates(self.estimates, targets, self.weights, classes)
