"""What both regressors answer about a new y."""

from __future__ import annotations

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._tables.targets import read_numbers
from .._uncertainty.intervals import quantiles as quantiles_of
from .._utils.arrays import EPSILON, Array
from .._utils.validation import check_levels
from .explained import Explained


class Quantiles(RegressorMixin, Explained):
    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of ``predict``. It reads y as ``fit`` does."""
        return super().score(X, *read_numbers(X, y, sample_weight))

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike) -> Array:
        """Estimate quantiles of y, which follow the noise's size and its skew.

        They spread as a query lies further from the training rows, or after them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels strictly between 0 and 1. A single number drops the last axis.

        Returns
        -------
        y : ndarray of shape (n_queries, n_quantiles)
            With 2-D y the second axis is the target. Quantiles never cross.
        """
        levels = check_levels("quantiles", quantiles, most_axes=1)
        queries = self._queries(X)
        result = quantiles_of(self._local_model, queries, levels.ravel(), self._workers)
        return self._like_y(result if levels.ndim else result[..., 0])

    def _prediction_interval(self, X: ArrayLike, coverage: float) -> Array:
        level = float(check_levels("coverage", coverage, most_axes=0))
        tail = max((1 - level) / 2, EPSILON)
        return self.predict_quantiles(X, [tail, 1 - tail])
