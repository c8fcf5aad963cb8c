"""The interface of a fitted model, which uncertainty and explanation use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._utils.arrays import SUBSET, Array, Bandwidth
from .._utils.progress import setting, stage
from .._utils.threads import COMPILED, serial_blas
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .held_out import HeldOut, Performance, record_left_out
from .remote import ByCluster
from .rows import Training
from .series import SeriesPosition


class Prediction(NamedTuple):
    """The estimates of new queries, with what their intervals need."""

    estimates: Array
    distances: Array
    """From each query to the nearest training row."""
    gain: Array | float = 1.0
    """The norm of each estimate's equivalent kernel, at least 1, as a column."""


class NoiseSpace(NamedTuple):
    """Coordinates along which the size of a model's residuals changes smoothly."""

    points: Array
    """The coordinates of the held-out rows."""
    spread: Array
    least_width: Bandwidth
    """In a narrower window, a row's neighbours would mirror its own residual."""
    trend: Array | None = None
    """The coefficients, if any, that ``Model.noise_points`` needs for new queries."""


class Model(ABC):
    """A fitted model: ``WindowModel`` or ``HeadsModel``.

    Methods take X, which is checked and coded and has all the features, or ``Queries``,
    which have only the features that are ``used``.
    """

    noise_window: Window
    """The Gaussian window in the model's ``NoiseSpace``."""
    n_scored = SUBSET
    """The most rows on which each feature's importance is affordable."""

    def __init__(self, training: Training, ignored: Array) -> None:
        self.given = replace(training)
        """The rows with all their features, without what a search has cached on
        them."""
        self.training, self.used = training.without(ignored)
        self.cache: dict[Any, Any] = {}
        """What was computed after the fit, and from the fit alone. See ``cached``."""

    @abstractmethod
    def estimate(self, queries: Queries) -> Array:
        """Return (queries, value columns) estimates, without the rows they exclude."""

    @abstractmethod
    def key_weights(self, queries: Queries) -> Array:
        """Return the (queries, keys) weights."""

    @abstractmethod
    def cv_scores(self) -> Performance | None:
        """Return cross-validated scores; None if leave-one-out is unbiased already."""

    @abstractmethod
    def held_out(self) -> HeldOut:
        """Predict as many rows as is affordable, each without its own target.

        A window's widths are learned again without those rows only if the table is
        small.
        """

    @abstractmethod
    def by_cluster(self) -> ByCluster | None:
        """Predict rows without their clusters; None if ``groups`` are the clusters."""

    @abstractmethod
    def forecasts(self) -> HeldOut:
        """Predict rows from earlier ones, by rolling origins of the time feature."""

    @abstractmethod
    def predict_with_distances(self, queries: Queries) -> Prediction:
        """Estimate new queries, and measure their distances to the nearest row."""

    @abstractmethod
    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """Return the ``NoiseSpace`` of held-out keys with absolute residuals."""

    def noise_points(self, queries: Queries, estimates: Array, trend: Any) -> Any:
        """Return the queries' coordinates in the ``NoiseSpace``."""
        return queries.points

    def locate(self, X: Any) -> SeriesPosition:
        """Return the queries' series and horizons. It needs a time feature."""
        return self.given.series.locate(X)

    def leave_out(self, keys: Array) -> HeldOut:
        """Predict some validation keys, each without the rows of its own unit."""
        training = self.training
        estimates = self.never_empty.estimate(training.left_out(keys))
        return record_left_out(training, keys, estimates)

    @property
    def distance_scales(self) -> Bandwidth:
        """Each feature's scale in the distance that ``support`` measures."""
        return np.where(self.training.spread > 0, self.training.spread, np.inf)

    @property
    def never_empty(self) -> Model:
        """This model, or one like it that leaves no empty window unanswered."""
        return self

    @property
    def approximate(self) -> Model:
        """This model, or a faster one whose estimates agree to some five digits."""
        return self

    def queries(self, X: Any) -> Queries:
        """Return X as queries, with only the features that are used."""
        whole = len(self.used) == self.given.n_features
        return Queries(X if whole else X.take(self.used, axis=1))

    def predict(self, X: Any) -> Array:
        return self.estimate(self.queries(X))

    def loo_predict(self) -> Array:
        """Predict each of the caller's rows without itself, or without its group."""
        training = self.training
        if training.keys.n_rows < 2:
            raise ValueError(
                "loo_predict needs at least two training rows with weight."
            )
        queries, used = training.row_queries(slice(None)), training.key_of_row >= 0
        if used.all() or training.groups is not None:
            return self.estimate(queries)
        estimates = self.estimate(queries.take(used))
        result = np.empty((len(used), estimates.shape[1]))
        result[used] = estimates
        result[~used] = self.estimate(Queries(queries.points[~used]))
        return result


Fitted = TypeVar("Fitted", bound=Model)
Result = TypeVar("Result")


def cached(compute: Callable[[Fitted], Result]) -> Callable[[Fitted], Result]:
    """Keep a function's result in the model's cache, under the function's name.

    The result does not depend on the size of the call that first needs it.
    """

    @wraps(compute)
    def once(model: Fitted) -> Result:
        if compute.__name__ not in model.cache:
            with stage(0.5), setting(COMPILED, False), serial_blas():
                model.cache[compute.__name__] = compute(model)
        return model.cache[compute.__name__]

    return once
