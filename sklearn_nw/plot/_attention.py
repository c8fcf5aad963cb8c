"""Which keys each query used."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tables.reading import column_names
from .._utils.arrays import Array
from ._common import new_axes, plain, transformed, unwrap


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
        weights = np.nan_to_num(self.weights)
        # A few large weights would wash out all the others.
        top = np.quantile(np.abs(weights), 0.99) or weights.max() or 1.0
        signed = weights.min() < 0
        colours = {
            "cmap": "RdBu" if signed else "Blues",
            "vmin": -top * signed,
            "vmax": top,
        }
        self.image_ = ax.imshow(
            self.weights,
            aspect="auto",
            interpolation="nearest" if max(weights.shape) <= 500 else "antialiased",
            **colours,
        )
        self.figure_.colorbar(
            self.image_, ax=ax, label="attention weight", extend="max"
        )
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
