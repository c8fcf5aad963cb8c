"""What every regressor and classifier can say about its fit."""

from __future__ import annotations

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._model.protocol import FittedModel
from .._utils.arrays import Array
from .persistence import Persistent


class Explained(Persistent):
    _model: FittedModel
    # Unless asked for, groups that are meant for a splitter alone are not an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _queries(self, X: Any) -> Any:
        """Check X against the fit, and code it."""
        raise NotImplementedError

    def _loo_estimate(self) -> Array:
        check_is_fitted(self)
        return self._model.loo_predict(self._workers)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_state" in state:
            state["_state"] = {**self._state, "calibration": self._model.calibration}
        return state

    def attention_weights(self, X: ArrayLike) -> Array:
        """Return the weight that each query gives to each training row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        weights : ndarray of shape (n_queries, n_training_rows)
            In the order of the rows given to ``fit``. Each row sums to 1. Times y, or
            with learned heads times the trend's residuals, they give the estimate.
            Above degree 0 some can be negative.
        """
        queries = self._queries(X)
        return self._model.attention_weights(queries, self._workers)
