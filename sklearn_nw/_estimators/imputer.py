"""The imputer."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._local.imputation import ColumnImputer
from .._tables.arguments import (
    bandwidth_in_seconds,
    bandwidth_in_ticks,
    read_bandwidth,
    read_periods,
)
from .._tables.columns import is_frame
from .._tables.reading import (
    as_table,
    full_schema,
    is_numeric,
    names_of,
    read_queries,
    read_training,
    series_of,
)
from .._tables.schema import categories_in
from .._tables.writing import assemble, filled_column
from .._training.settings import Settings
from .._utils.arrays import Array, Bandwidth
from .._utils.progress import stage
from .._utils.threads import job, map_tasks
from .._utils.validation import check_count, is_named
from .limits import SizeLimits
from .persistence import all_or_nothing, get_state, set_state
from .states import ImputerState


class NadarayaWatsonImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill each gap with a kernel-weighted mean of the rows that have that cell.

    Each column is predicted from the others, with its own bandwidths. A category gets
    the weighted mode and a cycle the mean direction. Observed cells stay as they are.

    Parameters
    ----------
    kernel : str or callable, default="gaussian"
        As in :class:`NadarayaWatsonRegressor`.
    bandwidth : float, array-like or str, default="loo"
        As in :class:`NadarayaWatsonRegressor`. Learning takes one search per column.
    n_neighbors : int, default=None
        Only this many nearest rows get weight.
    categorical_features : "auto", array-like or None, default="auto"
        The columns that hold categories.
    period : dict, default=None
        The period of each cyclic column, by index or name.
    add_indicator : bool, default=False
        Append a column of 0 and 1 for each feature that had gaps in ``fit``.
    keep_empty_features : bool, default=False
        Keep columns that had no value in ``fit``, with 0 in their gaps.
    n_jobs : int, default=None
        The number of threads.
    verbose : int, default=0
        1 prints each call's progress, with the time left.

    Attributes
    ----------
    bandwidths_ : ndarray of shape (n_features, n_features)
        Row j holds the bandwidths with which column j is predicted.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn_nw import NadarayaWatsonImputer
    >>> NadarayaWatsonImputer(bandwidth=1).fit_transform([[0, 2], [2, 6], [1, None]])
    array([[0., 2.],
           [2., 6.],
           [1., 4.]])
    """

    __module__ = "sklearn_nw"
    __getstate__, __setstate__ = get_state, set_state
    _limits = SizeLimits(columns=2000)
    _library: str | None = None

    def __init__(
        self,
        kernel: Any = "gaussian",
        bandwidth: Any = "loo",
        *,
        n_neighbors: int | None = None,
        categorical_features: Any = "auto",
        period: dict[Any, Any] | None = None,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.n_neighbors = n_neighbors
        self.categorical_features = categorical_features
        self.period = period
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> NadarayaWatsonImputer:
        """Store a copy of the rows and choose each column's bandwidths.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, with NaN, None, NA or NaT in their gaps.
        y : ignored

        Returns
        -------
        self : NadarayaWatsonImputer
        """
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)
        points, schema = read_training(self, _dense(X))
        entries = full_schema(self, schema)
        settings = Settings(
            self.kernel,
            n_neighbors=self.n_neighbors,
            categorical=categories_in(entries),
            periods=read_periods(self.period, entries, names_of(self)),
        )
        given = read_bandwidth(self.bandwidth, entries, names_of(self))
        gaps = np.isnan(points)
        bandwidth = bandwidth_in_ticks(given, entries)
        columns = np.flatnonzero(~gaps.all(axis=0)).tolist()

        def choose(j: int) -> Bandwidth:
            return ColumnImputer(points, j, settings).choose(bandwidth)

        with stage(1, per_pass=1):
            widths = dict(zip(columns, map_tasks(choose, columns, threaded=False)))
        self.bandwidths_ = np.full((len(entries), len(entries)), np.inf)
        for j, width in widths.items():
            self.bandwidths_[j] = bandwidth_in_seconds(width, given, entries)
        np.fill_diagonal(self.bandwidths_, np.inf)
        kept = np.flatnonzero(~gaps.all(axis=0) | self.keep_empty_features)
        flagged = np.flatnonzero(gaps.any(axis=0) & self.add_indicator)
        self._state = ImputerState(
            points, schema, settings, widths, is_named(given, "loo"), kept, flagged
        )
        return self

    @job
    def transform(self, X: ArrayLike) -> Any:
        """Fill the gaps.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        filled : ndarray or data frame of shape (n_samples, n_features_out)
            A float array if every column is numeric, and otherwise a table of the
            kind that came in.
        """
        check_is_fitted(self)
        state, table = self._state, as_table(_dense(X))
        points = read_queries(self, table, state.schema)
        gaps, filled = np.isnan(points), np.nan_to_num(points)
        gapped = [j for j in state.bandwidths if gaps[:, j].any()]

        def fill(j: int) -> None:
            rows, width = gaps[:, j], state.bandwidths[j]
            filled[rows, j] = state.imputers[j].fill(points[rows], width, state.learned)

        map_tasks(fill, gapped, threaded=False)
        flags = gaps[:, state.flagged].astype(float)
        schema = full_schema(self, state.schema)
        if all(entry["kind"] in ("number", "empty") for entry in schema):
            return np.hstack([filled[:, state.kept], flags])
        sources = series_of(table)
        columns = [
            filled_column(sources[j], schema[j], filled[:, j], gaps[:, j])
            for j in state.kept
        ]
        result = assemble(
            table, [*columns, *flags.T], self.get_feature_names_out().tolist()
        )
        if is_frame(result):
            return self._in_output_library(result)
        labelled = any(entry.get("of") == "text" for entry in schema)
        return result.astype(float) if is_numeric(table) and not labelled else result

    def set_output(self, *, transform: str | None = None) -> NadarayaWatsonImputer:
        """Choose the kind of table that ``transform`` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            As in scikit-learn. None keeps the present choice.

        Returns
        -------
        self : NadarayaWatsonImputer
        """
        self._library = transform or self._library
        return super().set_output(transform=transform)

    def __sklearn_clone__(self) -> NadarayaWatsonImputer:
        return super().__sklearn_clone__().set_output(transform=self._library)

    def _in_output_library(self, frame: Any) -> Any:
        """Convert a frame as ``set_output`` asks, and keep its columns' types."""
        library = self._library or get_config()["transform_output"]
        if library not in ("pandas", "polars"):
            return frame
        try:
            return getattr(nw.from_native(frame), f"to_{library}")()
        except ImportError as error:
            raise ImportError(
                f"set_output(transform={library!r}) needs {library} and pyarrow to "
                f"convert this table. Install them, or give X as a {library} frame."
            ) from error

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input names, if ``fit`` saw none.

        Returns
        -------
        names : ndarray of str
        """
        check_is_fitted(self)
        names = super().get_feature_names_out(input_features)
        flags = [f"missingindicator_{name}" for name in names[self._state.flagged]]
        return np.array([*names[self._state.kept], *flags], dtype=object)


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError("NadarayaWatsonImputer takes no sparse X. Use X.toarray().")
    return X
