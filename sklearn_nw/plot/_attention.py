"""A heat map of attention weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.reading import column_names
from .._utils.arrays import Array, even_slices
from ._figure import new_axes
from ._labels import axis_text, cell_texts, coded_texts, spread_of, tick_text
from ._ordering import similar_together
from ._pipelines import feature_names, transformed, unwrap

_PIXELS = 2.5
"""The least side of a cell. Smaller ones vanish when the image is drawn."""

_TICKS = 5
"""The labels on an axis that has too many rows to label each."""


@dataclass(kw_only=True, eq=False, repr=False)
class AttentionDisplay:
    """A heat map of the attention weights: queries down, training rows across.

    Both are sorted by the model's feature, if it has only one. Otherwise similar rows
    are put next to each other; ``order`` says which is where.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    weights : ndarray of shape (n_queries, n_training_rows)
        The weights, in the order of the rows that were given.
    query_values : ndarray of shape (n_queries,), default=None
        Labels for the queries, in place of their row numbers.
    query_label : str, default="query (row of X)"
        The title of that axis.
    order : pair of ndarray, default=None
        The queries and the training rows, in the order to draw. None keeps theirs.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    image_ : matplotlib AxesImage
        The heat map.
    """

    weights: Array
    query_values: Array | None = None
    query_label: str = "query (row of X)"
    order: tuple[Array, Array] | None = None

    def __post_init__(self) -> None:
        self._key_label = "key (training row)"
        self._key_texts: Array | None = None
        self._query_texts: Array | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, ax: Any = None
    ) -> AttentionDisplay:
        """Compute the weights for some queries, and draw them.

        Parameters
        ----------
        estimator : regressor or classifier, or a pipeline or search that ends in one
            It must be fitted.
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : AttentionDisplay
        """
        steps, model = unwrap(estimator)
        queries = transformed(steps, X)
        display = cls(weights=model.attention_weights(queries))
        keys, used = model._fitted_model().given.X, model._fitted_model().used
        if len(used) > 1:
            display.order = similar_together(np.nan_to_num(display.weights))
            display.query_label = "queries, similar ones together"
            display._key_label = "training rows, by the query that uses each most"
            return display.plot(ax)
        name, entry = feature_names(steps, model)[used[0]], model._schema[used[0]]
        query_cells, key_cells = model._queries(queries)[:, used[0]], keys[:, used[0]]
        display.order = _rising(query_cells, entry), _rising(key_cells, entry)
        display._key_label = f"training rows, sorted by {name}"
        display.query_label = f"queries, sorted by {name}"
        if not steps:  # or the keys are in other units than the caller's
            display._key_texts = np.array(coded_texts(key_cells, entry, key_cells))
            display._query_texts = np.array(coded_texts(query_cells, entry, key_cells))
        if np.shape(X)[1:] == (1,):
            name = (column_names(X) or ["x0"])[0]
            display.query_values = np.asarray(X)[:, 0]
            display.query_label = f"query: {name}"
        return display.plot(ax)

    def plot(self, ax: Any = None) -> AttentionDisplay:
        """Draw on ``ax``, or on a new figure, and return the display."""
        self.ax_ = ax = new_axes() if ax is None else ax
        self.figure_ = ax.figure
        from matplotlib.colors import CenteredNorm, PowerNorm

        rows, keys = self.order or map(np.arange, self.weights.shape)
        weights = np.nan_to_num(self.weights[np.ix_(rows, keys)], copy=False)
        top, (n_queries, n_keys) = np.abs(weights).max() or 1.0, weights.shape
        # On a root scale, a few large weights do not wash out all the others.
        cmap, norm = (
            ("RdBu", CenteredNorm(0, top))
            if weights.min() < 0
            else ("Blues", PowerNorm(0.5, 0, top))
        )
        across, down = (int(pixels // _PIXELS) + 1 for pixels in ax.bbox.size)
        shown = _pooled(_pooled(weights, down).T, across).T
        self.image_ = ax.imshow(
            shown,
            cmap,
            norm,
            aspect="auto",
            interpolation="nearest",
            extent=(-0.5, n_keys - 0.5, n_queries - 0.5, -0.5),
        )
        label = (
            "largest weight in a cell"
            if shown.size < weights.size
            else "attention weight"
        )
        self.figure_.colorbar(self.image_, ax=ax, label=label)
        ax.set_xlabel(axis_text(self._key_label))
        ax.set_ylabel(axis_text(self.query_label))
        _mark(ax.xaxis, keys, self._key_texts, _TICKS)
        texts = self.query_values if self._query_texts is None else self._query_texts
        _mark(ax.yaxis, rows, texts, 16)
        return self


def _rising(cells: Array, entry: dict[str, Any]) -> Array:
    """Return the order that sorts a coded feature, by rank if it is ordered."""
    if "ranks" in entry:  # a gap or a new level goes last
        cells = np.append(entry["ranks"], np.inf)[
            np.nan_to_num(cells, nan=-1).astype(int)
        ]
    return cells.argsort(kind="stable")


def _mark(axis: Any, rows: Array, values: Array | None, most: int) -> None:
    """Label every place if they are few, and else some, by value or by row number."""
    n_ticks = len(rows) if len(rows) <= most else _TICKS
    if values is None and n_ticks < len(rows) and (np.diff(rows) < 0).any():
        n_ticks = 0  # scattered numbers would pass for a scale
    places = np.linspace(0, len(rows) - 1, n_ticks).round().astype(int)
    texts = [f"row {i}" for i in rows[places]]
    if values is not None:
        texts = cell_texts(values[rows[places]], spread_of(values))
    axis.set_ticks(places, [tick_text(text) for text in texts])


def _pooled(weights: Array, most: int) -> Array:
    """Merge the rows into at most ``most``, each with its largest weights in size."""
    starts = [
        cell.start for cell in even_slices(len(weights), -(-len(weights) // most))
    ]
    high = np.maximum.reduceat(weights, starts)
    low = np.minimum.reduceat(weights, starts)
    return np.where(high >= -low, high, low)
