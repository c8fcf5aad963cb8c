"""What estimators and plots may ask of a fitted model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from .._utils.arrays import Array
from .._utils.threads import Workers
from .scoring import Scores


class Diagnostics(NamedTuple):
    left_out: Scores
    degrees_of_freedom: float | None
    effective_rows: float
    importances: Array | None
    n_rows: int
    n_rows_used: int


class Intervals(Protocol):
    """Results have a target axis, the second."""

    def prediction_interval(
        self, X: Any, coverage: float, workers: Workers
    ) -> Array: ...

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array: ...


class FittedModel(ABC):
    """X is checked and coded already. Estimates have shape (rows, value columns).

    A model overrides what it serves, and says in ``refusal`` what to do for the rest.
    """

    refusal = ""
    calibration: dict[str, Any] | None = None
    """What the intervals have learned, as plain data for the pickle."""

    def _refuse(self) -> Any:
        raise NotImplementedError(self.refusal)

    @abstractmethod
    def predict(self, X: Any, workers: Workers) -> Any:
        """Estimate each value column."""

    def loo_predict(self, workers: Workers) -> Array:
        """Estimate each training row without itself, in the caller's order."""
        return self._refuse()

    def attention_weights(self, X: Any, workers: Workers) -> Array:
        """Return the (queries, training rows) weights behind the estimates."""
        return self._refuse()

    def top_rows(self, X: Any, n_rows: int, workers: Workers) -> tuple[Array, Array]:
        """Return the largest of those weights, and their rows."""
        return self._refuse()

    def support(self, X: Any, workers: Workers) -> Array:
        """Return the share of the rows that lie in a thinner part of the data."""
        return self._refuse()

    def diagnostics(self, workers: Workers) -> Diagnostics:
        return self._refuse()

    def feature_curves(self, feature: int) -> tuple[Array, Array, Array]:
        """Return cells along a feature, the trend at each, and each head's warp."""
        return self._refuse()

    def gradient(self, X: Any, workers: Workers) -> Array:
        """Return the slopes, of shape (queries, value columns, features)."""
        return self._refuse()

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        """Return the search's leave-one-out error at multiples of the bandwidth."""
        return self._refuse()

    def uncertainty(self, workers: Workers) -> Intervals:
        """Return the source of intervals, calibrating it if this is the first call."""
        return self._refuse()
