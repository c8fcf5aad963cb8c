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
from .origins import Forecasts
from .rows import Training
from .scores import Scores
from .strangers import Strangers


class Outlook(NamedTuple):
    """Some estimates, and what foretells the size of their misses."""

    estimates: Array
    places: Any
    """Where the queries lie in the model's ``NoiseSpace``."""
    gain: Array
    """How much each estimate magnifies the noise there, as one column."""
    remoteness: Array | None = None
    """Each query's distance to the nearest row, where that tells strangers apart."""


class NoiseSpace(NamedTuple):
    """Coordinates along which the size of a model's misses changes smoothly."""

    points: Array
    """Those of the held-out rows."""
    spread: Array
    least_width: Bandwidth
    """A narrower window would let a row's own miss vouch for it."""
    n_tuned: int
    """How many of the model's parameters were tuned on the held-out rows too."""
    trend: Array | None = None
    """What the model learned of the sizes. It is handed back to ``outlook``."""


class Model(ABC):
    """X is checked and coded already. Queries have only the features that are used."""

    noise_window: Window
    """The Gaussian window in its ``NoiseSpace``."""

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
    def judges(self, workers: Workers) -> Array:
        """Return the validation keys that it can fairly and affordably hold out."""

    @abstractmethod
    def strangers(self, workers: Workers) -> Strangers | None:
        """Predict rows without their clusters; None if ``groups`` are the clusters."""

    @abstractmethod
    def forecasts(self, workers: Workers) -> Forecasts:
        """Predict rows from earlier ones, by rolling origins. It needs a clock."""

    @abstractmethod
    def outlook(
        self, queries: Queries, trend: Array | None, workers: Workers
    ) -> Outlook:
        """Estimate, and place the queries in the noise's space."""

    @abstractmethod
    def noise_space(
        self, misses: Keys, places: Any, units: Array, workers: Workers
    ) -> NoiseSpace:
        """Take held-out keys with their misses, places, and what left together."""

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
