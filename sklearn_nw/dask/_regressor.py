"""The regressor for training rows that stay spread over a cluster."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._estimators.persistence import all_or_nothing, get_state
from .._estimators.regressor import NadarayaWatsonRegressor
from .._estimators.states import ShardedState
from .._estimators.window import (
    WINDOW_LIMITS,
    power_of,
    request_of,
    set_window_attributes,
)
from .._local.choosing import choose
from .._local.model import WindowFit, WindowModel
from .._metrics.resolve import metric_name, needs_rows
from .._selection.search import Hyperparameters
from .._tables.arguments import read_periods
from .._tables.columns import is_frame
from .._tables.reading import full_schema, names_of
from .._tables.targets import require_target
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import SUBSET
from .._utils.validation import RULES, check_alpha, is_named, lowered
from ._graph import partitions, regrouped, tree_merged
from ._model import ShardedModel
from ._reading import as_array, boolean_columns, header_of, read_rows
from ._shards import Overview, Shard, ShardSmoother, blanked, read_shard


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

    __module__ = "sklearn_nw.dask"
    _limits = WINDOW_LIMITS._replace(rows=np.inf)
    _state: ShardedState  # type: ignore[assignment]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = False
        return tags

    @all_or_nothing
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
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
        groups : None
            Not served here.

        Returns
        -------
        self : DaskNadarayaWatsonRegressor
        """
        require_target(self, y)
        settings, alpha = self._polynomial_settings(), check_alpha(self.alpha)
        self._refuse_unserved(groups)
        points, y, weights = read_rows(X, y, sample_weight)
        self._check_columns(X, points, reset=True)
        schema, params = full_schema(self, None), dict(self.metric_params or {})
        periods = read_periods(self.period, schema, names_of(self))
        settings = replace(settings, metric_params=params, periods=periods)
        if self.categorical_features and power_of(self) is not None:
            settings = replace(settings, categorical=boolean_columns("X", X))
        shards = self._shards(points, y, weights, settings)
        overview = tree_merged(
            [dask.delayed(Overview.of)(shard) for shard in shards]
        ).compute()
        if not overview.n_rows:
            raise ValueError("sample_weight is zero for all rows; make one positive.")
        sample: Shard = overview.sample
        pilot = Training(sample.X, sample.values, sample.weights, settings)
        _, request = request_of(self, schema, alpha)
        choice = choose(pilot, request)
        y_offset, flat = np.clip(0.0, overview.low, overview.high), y.ndim == 1
        state = ShardedState(
            settings,
            choice.bandwidth,
            choice.alpha,
            overview.max_weight,
            y_offset,
            flat,
            shards,
        )
        if request.learns_width and len(pilot.keys) == SUBSET < overview.n_rows:
            free = request.free(len(schema))
            width = self._sharded(state).width_for_all_rows(
                pilot, overview.n_rows, request.adjust, free
            )
            state = state._replace(bandwidth=width)
        # The ridge counts identical rows as one, so they have to meet.
        if settings.degree and choice.alpha:
            shards = regrouped(
                [dask.delayed(blanked)(s, choice.bandwidth) for s in shards]
            )
        set_window_attributes(self, choice._replace(bandwidth=state.bandwidth))
        self.alpha_, self._state = choice.alpha, state._replace(shards=shards)
        self.algorithm_ = WindowModel(pilot, WindowFit(choice)).engine_name(sample.X)
        return self

    def _fitted_model(self) -> Any:
        check_is_fitted(self)
        raise NotImplementedError(
            "The Dask regressor serves fit, predict and score. For summary, top_rows, "
            "support, return_std, attention_weights, loo_predict, predict_interval, "
            "predict_quantiles, predict_gradient, predict_contributions or a plot, "
            "use NadarayaWatsonRegressor."
        )

    def _refuse_unserved(self, groups: Any) -> None:
        """Refuse by name each argument that needs all the rows on one machine."""
        metric, listed = metric_name(self.metric), self.categorical_features
        from_data = needs_rows(metric, self.metric_params)
        unserved = {
            "degree": self.degree == 2,
            "n_neighbors": self.n_neighbors is not None,
            "span": self.span is not None,
            "bandwidth": is_named(self.bandwidth, *RULES, "correlated"),
            "robust_steps": self.robust_steps,
            "parametric": self.parametric is not None,
            "time_feature": lowered(self.time_feature) not in (None, "auto"),
            "metric": from_data or metric in ("precomputed", "nan_euclidean"),
            "categorical_features": not (listed is None or is_named(listed, "auto")),
        }
        if groups is not None:
            raise ValueError(
                "The Dask regressor does not serve groups. Use NadarayaWatsonRegressor."
            )
        for name, refused in unserved.items():
            if refused:
                raise ValueError(
                    f"The Dask regressor does not serve {name}={getattr(self, name)!r}"
                    ". Use its default, or NadarayaWatsonRegressor on one machine."
                )

    def _check_columns(self, X: Any, points: da.Array, reset: bool) -> None:
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(
                f"X has shape {points.shape}. Reshape it to (rows, features)."
            )
        header = header_of(X)
        header = header if is_frame(header) else np.empty((1, points.shape[1]))
        validate_data(self, header, reset=reset, skip_check_array=True)

    def _shards(
        self, points: da.Array, y: da.Array, weights: da.Array, settings: Settings
    ) -> list[Any]:
        """Return a delayed, checked ``Shard`` for each partition of X."""
        lengths = tuple(length for length in points.chunks[0] if length)
        parts = zip(*(partitions(array, lengths) for array in (points, y, weights)))
        read = dask.delayed(
            partial(read_shard, settings=settings, names=names_of(self))
        )
        return [read(*part) for part in parts]

    def _sharded(self, state: ShardedState) -> ShardedModel:
        """Return the model of a state, whose shards may have come from a pickle."""
        choice = Hyperparameters(state.bandwidth, state.alpha)
        smoother = ShardSmoother(
            state.settings, choice, state.max_weight, state.y_offset, self.n_jobs
        )
        shards = [
            dask.delayed(Shard(*rows), traverse=False) if type(rows) is tuple else rows
            for rows in state.shards
        ]
        return ShardedModel(smoother, shards, names_of(self))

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
        check_is_fitted(self)
        points, y, weights = read_rows(X, y, sample_weight)
        self._check_columns(X, points, reset=False)
        lazy = self._sharded(self._state).predict(points)
        y, predictions, weights = dask.compute(y, lazy, weights, optimize_graph=False)
        return float(r2_score(y, predictions, sample_weight=weights))

    def _estimates(self, X: Any) -> Any:
        check_is_fitted(self)
        points = as_array("X", X, sized=False)
        self._check_columns(X, points, reset=False)
        return self._sharded(self._state).predict(points)

    def __getstate__(self) -> dict[str, Any]:
        """Gather the rows, so that the pickle outlives the cluster."""
        gathered: Any = object.__new__(type(self))
        vars(gathered).update(vars(self))
        if hasattr(self, "_state"):
            shards = dask.compute(*self._sharded(self._state).shards)
            gathered._state = self._state._replace(shards=list(map(tuple, shards)))
        return get_state(gathered)
