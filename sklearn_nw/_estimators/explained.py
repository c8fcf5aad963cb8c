"""What every regressor and classifier can say about its fit."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._model.protocol import FittedModel
from .._model.summary import Summary, width_with_unit
from .._tables.reading import full_schema, names_of
from .._tables.schema import Schema
from .._utils.arrays import Array
from .._utils.validation import check_count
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

    def top_rows(self, X: ArrayLike, n_rows: int = 5) -> tuple[Array, Array]:
        """Find the training rows that each query attends to most, in linear memory.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        n_rows : int, default=5
            How many rows to return for each.

        Returns
        -------
        weights : ndarray of shape (n_queries, n_rows)
            Their attention weights, the largest in size first.
        indices : ndarray of shape (n_queries, n_rows)
            Their positions among the rows given to ``fit``, as ``iloc`` takes them.
        """
        queries = self._queries(X)
        return self._model.top_rows(
            queries, check_count("n_rows", n_rows), self._workers
        )

    def support(self, X: ArrayLike) -> Array:
        """Say how far inside the training data each query lies.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        support : ndarray of shape (n_queries,)
            The share of training rows that lie in a thinner part of the data. It is
            about uniform for rows like those, and near 0 outside them, where neither
            a prediction nor its interval should be trusted.
        """
        queries = self._queries(X)
        return self._model.support(queries, self._workers)

    def summary(self) -> Summary:
        """Describe the fit: each feature's kind, width and importance, and the error.

        Returns
        -------
        summary : Summary
            It prints as a short table, and has ``loo_score``, ``degrees_of_freedom``,
            ``effective_rows`` and ``importances``.
        """
        check_is_fitted(self)
        diagnostics, schema = self._model.diagnostics(self._workers), self._schema
        periods, widths = self._state["settings"]["periods"], None
        if hasattr(self, "bandwidth_"):
            widths = list(
                map(
                    width_with_unit,
                    np.broadcast_to(self.bandwidth_, len(schema)),
                    schema,
                )
            )
        return Summary(
            names_of(self) or [f"x{j}" for j in range(len(schema))],
            [
                "cycle" if j in periods else entry["kind"]
                for j, entry in enumerate(schema)
            ],
            widths,
            "accuracy" if hasattr(self, "classes_") else "R²",
            *deepcopy(diagnostics),
        )

    @property
    def _schema(self) -> Schema:
        return full_schema(self, self._state.get("schema"))
