"""Which keys each query used."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tables.reading import column_names
from .._utils.arrays import Array, even_slices
from ._common import new_axes, plain, transformed, unwrap

_PIXELS = 2.5
"""The least side of a cell. Smaller ones vanish when the image is drawn."""


class AttentionDisplay:
    """A heat map of the attention weights: queries down, training rows across.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    weights : ndarray of shape (n_queries, n_training_rows)
        The weights.
    query_values : ndarray of shape (n_queries,), default=None
        Labels for the queries, in place of their row numbers.
    query_label : str, default="query (row of X)"
        The title of that axis.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    image_ : matplotlib AxesImage
        The heat map.
    """

    def __init__(
        self,
        *,
        weights: Array,
        query_values: Array | None = None,
        query_label: str = "query (row of X)",
    ) -> None:
        self.weights = weights
        self.query_values, self.query_label = query_values, query_label

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, ax: Any = None
    ) -> AttentionDisplay:
        """Compute the weights for some queries, and draw them.

        Parameters
        ----------
        estimator : regressor or classifier, or a pipeline or search that ends in one
            It must be fitted. Its rows are shown in the order given to ``fit``.
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : AttentionDisplay
        """
        steps, model = unwrap(estimator)
        display = cls(weights=model.attention_weights(transformed(steps, X)))
        if np.shape(X)[1:] == (1,):
            display.query_values = np.asarray(X)[:, 0]
            display.query_label = f"query: {(column_names(X) or ['x0'])[0]}"
        return display.plot(ax)

    def plot(self, ax: Any = None) -> AttentionDisplay:
        """Draw on ``ax``, or on a new figure, and return the display."""
        self.ax_ = ax = new_axes() if ax is None else ax
        self.figure_ = ax.figure
        from matplotlib.colors import CenteredNorm, PowerNorm

        weights = np.nan_to_num(self.weights)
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
        ax.set(xlabel="key (training row)", ylabel=plain(self.query_label))
        ax.locator_params(integer=True)
        if self.query_values is not None:
            rows = np.unique(np.linspace(0, len(weights) - 1, 6).round().astype(int))
            values = self.query_values[rows]
            if values.dtype.kind == "M":
                values = np.datetime_as_string(values, unit="auto")
            ax.set_yticks(
                rows, [f"{v:.3g}" if isinstance(v, float) else plain(v) for v in values]
            )
        return self


def _pooled(weights: Array, most: int) -> Array:
    """Merge rows into cells that keep their largest weight, which a mean loses."""
    starts = [
        cell.start for cell in even_slices(len(weights), -(-len(weights) // most))
    ]
    high = np.maximum.reduceat(weights, starts)
    low = np.minimum.reduceat(weights, starts)
    return np.where(high >= -low, high, low)
