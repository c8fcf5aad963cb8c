"""What both regressors answer about a new y."""

from __future__ import annotations

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._tables.targets import read_numbers, read_query_weights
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

    def predict_quantiles(
        self, X: ArrayLike, quantiles: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Estimate quantiles of y, which follow the noise's size and its skew.

        They spread as a query lies further from the training rows, or after them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels strictly between 0 and 1. A single number drops the last axis.
        sample_weight : array-like of shape (n_queries,), default=None
            The queries' own weights, such as exposures, on the scale of those in
            ``fit``. None is that of a typical training row near each.

        Returns
        -------
        y : ndarray of shape (n_queries, n_quantiles)
            With 2-D y the second axis is the target. Quantiles never cross.
        """
        levels = check_levels("quantiles", quantiles, most_axes=1)
        queries, model = self._queries(X), self._local_model()
        weights = read_query_weights(sample_weight, queries.shape[0])
        result = quantiles_of(model, queries, levels.ravel(), weights, self._workers)
        return self._like_y(result if levels.ndim else result[..., 0])

    def _prediction_interval(
        self, X: ArrayLike, coverage: float, sample_weight: ArrayLike | None
    ) -> Array:
        level = float(check_levels("coverage", coverage, most_axes=0))
        tail = max((1 - level) / 2, EPSILON)
        return self.predict_quantiles(X, [tail, 1 - tail], sample_weight)
