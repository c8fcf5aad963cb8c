"""What uncertainty and explanation may ask of a fitted model, and no more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._utils.arrays import Array, Bandwidth
from .._utils.threads import Workers
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .held_out import HeldOut, Scores, left_out_alone
from .remote import ByCluster
from .rows import Training
from .series import Place


class Outlook(NamedTuple):
    """Some new queries' estimates, and what makes them less sure."""

    estimates: Array
    distances: Array
    """From each query to the nearest training row."""
    gain: Array | float = 1.0
    """The factor by which each estimate magnifies the noise, as a column."""


class NoiseSpace(NamedTuple):
    """Coordinates along which the size of a model's residuals changes smoothly."""

    points: Array
    """Those of the held-out rows."""
    spread: Array
    least_width: Bandwidth
    """In a narrower window, a row's neighbours would mirror its own residual."""
    trend: Array | None = None
    """What the model learned of the sizes. It is handed back to ``noise_points``."""


class Model(ABC):
    """X is checked and coded already. Queries have only the features that are used."""

    noise_window: Window
    """The Gaussian window in its ``NoiseSpace``."""
    n_scored = 4000
    """The most rows on which each feature's importance is affordable."""

    def __init__(self, training: Training, ignored: Array) -> None:
        self.given = replace(training)
        """The rows with all their features, and none of the keys that a search made."""
        self.training, self.used = training.without(ignored)
        self.cache: dict[Any, Any] = {}
        """What was computed after the fit, and from the fit alone. See ``cached``."""

    @abstractmethod
    def estimate(self, queries: Queries, workers: Workers) -> Array:
        """Return (queries, value columns) estimates, without the rows they exclude."""

    @abstractmethod
    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        """Return the (queries, keys) weights."""

    @abstractmethod
    def cv_scores(self, workers: Workers) -> Scores | None:
        """Score unseen rows; None if leaving one out is enough to make it unseen."""

    @abstractmethod
    def held_out(self, workers: Workers) -> HeldOut:
        """Predict as many rows as is affordable, each by a fit that did not see it."""

    @abstractmethod
    def by_cluster(self, workers: Workers) -> ByCluster | None:
        """Predict rows without their clusters; None if ``groups`` are the clusters."""

    @abstractmethod
    def forecasts(self, workers: Workers) -> HeldOut:
        """Predict rows from earlier ones, by rolling origins. It needs a clock."""

    @abstractmethod
    def outlook(self, queries: Queries, workers: Workers) -> Outlook:
        """Estimate new queries, and measure their distances."""

    @abstractmethod
    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """Take held-out keys whose values are their absolute residuals."""

    def noise_points(self, queries: Queries, estimates: Array, trend: Any) -> Any:
        """Return where some queries lie in the ``NoiseSpace``."""
        return queries.points

    def locate(self, X: Any) -> Place:
        """Return the queries' series and horizons. It needs a clock."""
        return self.given.series.locate(X)

    def leave_out(self, keys: Array, workers: Workers) -> HeldOut:
        """Predict some validation keys, each without the rows of its own unit."""
        training = self.training
        estimates = self.answering_all.estimate(training.left_out(keys), workers)
        return left_out_alone(training, keys, estimates)

    @property
    def distance_units(self) -> Bandwidth:
        """The unit of each feature in the distance between a query and the rows."""
        return np.where(self.training.spread > 0, self.training.spread, np.inf)

    @property
    def answering_all(self) -> Model:
        """This model, or one like it that leaves no empty window unanswered."""
        return self

    @property
    def rough(self) -> Model:
        """This model, or a faster one whose estimates agree to some five digits."""
        return self

    def queries(self, X: Any) -> Queries:
        whole = len(self.used) == self.given.n_features
        return Queries(X if whole else X.take(self.used, axis=1))

    def predict(self, X: Any, workers: Workers) -> Array:
        return self.estimate(self.queries(X), workers)

    def loo_predict(self, workers: Workers) -> Array:
        training = self.training
        if training.keys.n_rows < 2:
            raise ValueError(
                "loo_predict needs at least two training rows with weight."
            )
        queries, used = training.row_queries(slice(None)), training.key_of_row >= 0
        if used.all() or training.groups is not None:
            return self.estimate(queries, workers)
        estimates = self.estimate(queries.take(used), workers)
        result = np.empty((len(used), estimates.shape[1]))
        result[used] = estimates
        result[~used] = self.estimate(Queries(queries.points[~used]), workers)
        return result


Fitted = TypeVar("Fitted", bound=Model)
Result = TypeVar("Result")


def cached(
    compute: Callable[[Fitted, Workers], Result],
) -> Callable[[Fitted, Workers], Result]:
    """Keep a function's result in the model's cache, under the function's name."""

    @wraps(compute)
    def once(model: Fitted, workers: Workers) -> Result:
        if compute.__name__ not in model.cache:
            model.cache[compute.__name__] = compute(model, workers.part(0.5))
        return model.cache[compute.__name__]

    return once
