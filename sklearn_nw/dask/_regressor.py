"""The regressor for training rows that stay spread over a cluster."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimators.regressor import NadarayaWatsonRegressor
from .._metrics.resolve import metric_name, needs_rows
from .._model.training import Settings, Training
from .._selection.line_search import step_downhill
from .._selection.search import SUBSET, Hyperparameters
from .._tables.reading import full_schema, names_of
from .._tables.targets import require_target
from .._utils.validation import LEARNED, RULES
from ._graph import as_array, blocks, regrouped, tree_merged
from ._model import ShardedModel, ShardedWidthError
from ._shards import Recipe, Shard, Summary, read_shard


class DaskNadarayaWatsonRegressor(NadarayaWatsonRegressor):
    """:class:`~sklearn_nw.NadarayaWatsonRegressor` on Dask arrays and data frames.

    Each partition is summed where it lies, and the partial sums are merged. It uses
    the active ``Client``, or else Dask's local scheduler. The rows are not copied:
    each call reads them again, so ``persist`` them first if they fit in memory.

    The arguments are those of the single-machine regressor, with ``n_jobs`` as the
    threads of each task. It serves ``fit``, ``predict`` and ``score`` at degrees 0 and
    1, on numbers without gaps. ``fit`` refuses other settings by name.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn_nw.dask import DaskNadarayaWatsonRegressor
    >>> X = da.arange(100.0, chunks=30)[:, None]
    >>> model = DaskNadarayaWatsonRegressor(bandwidth=2, degree=1).fit(X, 3 * X[:, 0])
    >>> model.predict([[10.5]]).round(6)
    array([31.5])
    """

    _model: ShardedModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = False
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> DaskNadarayaWatsonRegressor:
        """Check the rows and settle the bandwidth.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
            The keys. Partitions may be uneven or empty.
        y : Dask or local array of shape (n_samples,) or (n_samples, n_targets)
            The values, in the same row order.
        sample_weight : Dask or local array of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : DaskNadarayaWatsonRegressor
        """
        self._forget()
        require_target(self, y)
        degree, alpha = self._polynomial()
        self._refuse_unserved()
        points, y = self._as_points(X, reset=True), as_array("y", y)
        params = dict(self.metric_params or {})
        settings = self._settings(params, full_schema(self, None), False, degree)
        shards = self._shards(points, y, sample_weight, settings)
        summary = tree_merged(
            [dask.delayed(Summary.of)(shard) for shard in shards]
        ).compute()
        if not summary.n_rows:
            raise ValueError("sample_weight is zero for all rows; make one positive.")
        sample: Shard = summary.sample
        pilot = Training(sample.X, sample.values, sample.weights, settings)
        choice = pilot.choose(self.bandwidth, alpha, self._workers)
        state = {
            "settings": dict(vars(settings)),
            "bandwidth": choice.bandwidth,
            "alpha": choice.alpha,
            "heaviest": float(summary.heaviest),
            "level": np.clip(0.0, summary.low, summary.high),
            "flat": y.ndim == 1,
        }
        learned = isinstance(self.bandwidth, str) and self.bandwidth in LEARNED
        if learned and len(pilot.keys) == SUBSET < summary.n_rows:
            error = ShardedWidthError(
                self._sharded(state, shards), pilot, self._workers
            )
            log = pilot.search(alpha, self._workers).full_data_factor(
                error, summary.n_rows
            )
            if log is not None:
                # Each trial is a pass over the cluster, so follow only clear gains.
                log = step_downhill(error, log, 0.3, gain=2e-3)
                state["bandwidth"] = choice.bandwidth * float(np.exp(log))
        # The ridge counts identical rows as one, so they have to meet.
        shards = regrouped(shards) if degree and choice.alpha else shards
        self._model = self._sharded(state, shards)
        self._keep(choice._replace(bandwidth=state["bandwidth"]))
        self.alpha_, self.algorithm_, self._state = choice.alpha, self.algorithm, state
        return self

    def _refuse_unserved(self) -> None:
        metric, listed = metric_name(self.metric), self.categorical_features
        from_data = needs_rows(metric, self.metric_params)
        unserved = {
            "degree": self.degree == 2,
            "n_neighbors": self.n_neighbors is not None,
            "span": self.span is not None,
            "bandwidth": isinstance(self.bandwidth, str) and self.bandwidth in RULES,
            "metric": from_data or metric in ("precomputed", "nan_euclidean"),
            "categorical_features": not (
                listed is None or (isinstance(listed, str) and listed == "auto")
            ),
        }
        for name, refused in unserved.items():
            if refused:
                raise ValueError(
                    f"The Dask regressor does not serve {name}={getattr(self, name)!r}"
                    ". Use its default, or NadarayaWatsonRegressor on one machine."
                )

    def _as_points(self, X: Any, reset: bool) -> da.Array:
        points = as_array("X", X, sized=reset)
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(
                f"X has shape {points.shape}. Reshape it to (rows, features)."
            )
        header = np.empty((1, points.shape[1]))
        if hasattr(X, "columns"):
            header = (
                sys.modules["pandas"].DataFrame(header, columns=X.columns)
                if hasattr(X, "to_dask_array")
                else X
            )
        validate_data(self, header, reset=reset, skip_check_array=True)
        return points

    def _shards(
        self, points: da.Array, y: da.Array, sample_weight: Any, settings: Settings
    ) -> list[Any]:
        lengths = tuple(length for length in points.chunks[0] if length)
        if sample_weight is None:
            sample_weight = da.ones(len(points), chunks=(points.chunks[0],))
        weights = as_array("sample_weight", sample_weight)
        if (
            not (lengths and len(points) == len(y) == len(weights))
            or y.ndim > 2
            or weights.ndim > 1
        ):
            raise ValueError(
                "X, y and sample_weight need the same, positive number of rows; "
                f"got shapes {points.shape}, {y.shape} and {weights.shape}."
            )
        parts = zip(*(blocks(array, lengths) for array in (points, y, weights)))
        read = dask.delayed(
            partial(read_shard, settings=settings, names=names_of(self))
        )
        return [read(*part) for part in parts]

    def _sharded(self, state: dict[str, Any], shards: list[Any]) -> ShardedModel:
        settings = Settings(**state["settings"])
        choice = Hyperparameters(state["bandwidth"], state["alpha"])
        recipe = Recipe(
            settings, choice, state["heaviest"], state["level"], self.n_jobs
        )
        return ShardedModel(recipe, shards, names_of(self))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Estimate the mean of y at each query.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_queries, n_features)
            The queries.
        return_std : bool, default=False
            Not served here.

        Returns
        -------
        y : array of shape (n_queries,) or (n_queries, n_targets)
            A lazy Dask array if X is a Dask collection, and otherwise a NumPy array.
        """
        result = super().predict(X, return_std)
        return result if dask.is_dask_collection(X) else np.asarray(result)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R². The predictions and y are brought to this machine."""
        y, predictions, weights = dask.compute(y, self.predict(X), sample_weight)
        return float(r2_score(y, predictions, sample_weight=weights))

    def _queries(self, X: Any) -> da.Array:
        check_is_fitted(self)
        return self._as_points(X, reset=False)

    def __getstate__(self) -> dict[str, Any]:
        """Gather the rows, so that the pickle outlives the cluster."""
        state = super().__getstate__()
        if "_state" in state:
            rows = [tuple(shard) for shard in dask.compute(*self._model.shards)]
            state["_state"] = {**self._state, "shards": rows}
        return state

    def _rebuild(self) -> ShardedModel:
        shards = [Shard(*rows) for rows in self._state["shards"]]
        return self._sharded(
            self._state, [dask.delayed(shard, traverse=False) for shard in shards]
        )
