"""What all the regressors and classifiers share: pickling, queries, explanations."""

from __future__ import annotations

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._explanation.contributions import contributions
from .._explanation.similar_rows import attention_weights, top_rows
from .._explanation.summary import Summary, summarise
from .._explanation.support import support
from .._heads.learning import learn_heads
from .._local.model import WindowModel
from .._tables.reading import full_schema, names_of, read_queries
from .._tables.schema import Schema
from .._training.model import Model
from .._training.rows import Training
from .._utils.arrays import Array
from .._utils.threads import job
from .._utils.validation import check_count, check_fits_in_memory
from .persistence import get_state, set_state
from .rows import in_layout
from .states import ModelState


class Estimator(BaseEstimator):
    """The base of the four regressors and classifiers."""

    _state: ModelState
    __getstate__, __setstate__ = get_state, set_state
    # Unless asked for, groups that are meant for a splitter alone are not an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    @property
    def _schema(self) -> Schema:
        return full_schema(self, self._state.schema)

    def _fitted_model(self) -> Any:
        """Return the ``WindowModel`` or the ``HeadsModel``."""
        check_is_fitted(self, "_state")
        return self._state.model

    def _queries(self, X: Any) -> Any:
        """Check X against the fit, and code it."""
        rows = self._fitted_model().given
        if rows.settings.metric == "precomputed":
            check_array(X, accept_sparse=True, input_name="X")
        X = read_queries(self, X, self._state.schema)
        return in_layout(self, X, rows.settings, sparse.issparse(rows.X))

    @job
    def _estimates(self, X: Any) -> Array:
        """Return the estimates at X, as (queries, value columns)."""
        queries = self._queries(X)
        return self._state.model.predict(queries)

    def _like_y(self, result: Array) -> Array:
        """Drop the second axis, that of the targets or classes, if y had one column."""
        return result[:, 0] if self._state.flat else result

    @job
    def predict_contributions(self, X: ArrayLike) -> Array:
        """Return each feature's contribution to each prediction: its Shapley value.

        A query is compared with a fixed sample of 64 training rows. The values are
        exact for up to 8 features that the model uses, and beyond that sampled with a
        fixed seed. Each query costs thousands of predictions.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        contributions : ndarray of shape (n_queries, n_features + 1)
            The last column is the base value, the sample's mean prediction. So a row
            sums to ``predict``. With classes or 2-D y, the second axis is the class or
            target, and a classifier's sum is ``predict_proba``.
        """
        model = self._fitted_model()
        rows = model.given
        if rows.settings.metric == "precomputed":
            raise ValueError(
                "Contributions need features, and metric='precomputed' has only "
                "distances. Use top_rows, or fit on the features."
            )
        if sparse.issparse(rows.X):
            raise ValueError(
                "Contributions need dense rows, and this sparse X is too large, with "
                f"{rows.n_features:,} features. Use top_rows, or reduce X first, as "
                "TruncatedSVD does."
            )
        queries, n_values = self._queries(X), rows.values.shape[1]
        n_values = len(getattr(self, "classes_", range(n_values)))
        shape = len(queries), n_values * (rows.n_features + 1)
        check_fits_in_memory("The contributions", shape, 1, "Ask for fewer queries.")
        return self._like_y(contributions(model, queries))

    @job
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
        return attention_weights(self._fitted_model(), queries)

    @job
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
        queries, n_rows = self._queries(X), check_count("n_rows", n_rows)
        return top_rows(self._fitted_model(), queries, n_rows)

    @job
    def support(self, X: ArrayLike) -> Array:
        """Return how far inside the training data each query lies.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        support : ndarray of shape (n_queries,)
            The share of training rows that lie in a thinner part of the data. It is
            about uniform for rows like those, and near 0 outside them, where a
            prediction should not be trusted.
        """
        queries = self._queries(X)
        return support(self._fitted_model(), queries)

    @job
    def summary(self) -> Summary:
        """Describe the fit: each feature's kind, width and importance, and the error.

        For an unbiased score, the first call repeats the fit on up to five folds, and
        on the earlier rows if they have times.

        Returns
        -------
        summary : Summary
            It prints as a short table, and has ``cv_score``, ``cv_log_loss``,
            ``cluster_score``, ``forward_score``, ``baseline_score``,
            ``baseline_log_loss``, ``loo_score``, ``degrees_of_freedom``,
            ``effective_rows``, ``importances`` and ``importance_errors``.
        """
        model, schema = self._fitted_model(), self._schema
        names = names_of(self) or [f"x{j}" for j in range(len(schema))]
        bandwidth = getattr(self, "bandwidth_", None)
        fit = model.fit

        def refit(rows: Training) -> Model:
            """Repeat the fit on other rows, whatever the arguments are by now."""
            if isinstance(model, WindowModel):
                return model.refit(rows)
            choices = fit.loss, len(fit.heads), fit.n_steps, fit.seed
            return learn_heads(rows, schema, *choices)

        return summarise(model, names, schema, bandwidth, refit)
