"""What every regressor and classifier can say about its fit."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._model.protocol import FittedModel
from .._model.rows_model import RowsModel
from .._model.scoring import Scores, cross_validate
from .._model.settings import Settings
from .._model.summary import Summary, width_with_unit
from .._model.training import Training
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

    def _refitter(self) -> Callable[[Training], RowsModel] | None:
        """Return what repeats the fit on other rows, or None if it learned nothing."""
        raise NotImplementedError

    def _stored_rows(self) -> Training:
        state = self._state
        rows = state["X"], state["values"], state["weights"]
        return Training(*rows, Settings(**state["settings"]), state["groups"])

    def _cv_scores(self) -> Scores | None:
        model, refit = cast(RowsModel, self._model), self._refitter()
        if refit and model.cv_scores is None:
            X, workers = self._state["X"], self._workers.quiet()
            model.cv_scores = cross_validate(
                self._stored_rows(),
                model.targets,
                lambda others, rows: (
                    refit(others).answering().predict(X[rows], workers)
                ),
            )
        return model.cv_scores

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

        For an honest score, the first call repeats the fit on up to five folds.

        Returns
        -------
        summary : Summary
            It prints as a short table, and has ``cv_score``, ``cv_log_loss``,
            ``loo_score``, ``degrees_of_freedom``, ``effective_rows`` and
            ``importances``.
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
        cv = self._cv_scores() or diagnostics.left_out
        return Summary(
            names_of(self) or [f"x{j}" for j in range(len(schema))],
            [
                "cycle" if j in periods else entry["kind"]
                for j, entry in enumerate(schema)
            ],
            widths,
            "accuracy" if hasattr(self, "classes_") else "R²",
            cv.score,
            cv.log_loss,
            diagnostics.left_out.score,
            *deepcopy(diagnostics[1:]),
        )

    @property
    def _schema(self) -> Schema:
        return full_schema(self, self._state.get("schema"))
