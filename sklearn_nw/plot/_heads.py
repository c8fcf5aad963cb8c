"""What the learned heads made of each feature."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tables.arguments import position
from .._tables.schema import decoded
from .._utils.arrays import Array
from .._utils.validation import check_count
from ._common import concise_dates, feature_names, new_axes, plain, unwrap

_FEATURES = 4
"""How many are drawn unless the caller chooses: more make the panels too narrow."""

_MOST_LEVELS = 12


class HeadsDisplay:
    """Each feature's additive trend, above each head's warp of it.

    That trend leaves out the interactions and the attention.

    A warp is steep where the head tells close values apart, and flat where it pools
    them. For a category it shows how far each level lies from the usual row.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    curves : dict of str to (cells, trend, warps)
        For each feature by name: its values or levels, the trend at each, and an array
        of shape (n_heads, n_cells).

    Attributes
    ----------
    axes_, figure_ : ndarray of shape (2, n_features) of matplotlib Axes, and Figure
        Where it was drawn.
    """

    def __init__(self, *, curves: dict[str, tuple[Array, Array, Array]]) -> None:
        self.curves = curves

    @classmethod
    def from_estimator(
        cls, estimator: Any, features: Any = None, *, target: int = 0, ax: Any = None
    ) -> HeadsDisplay:
        """Read the trend and the warps of a fitted model, and draw them.

        Parameters
        ----------
        estimator : AttentionRegressor or AttentionClassifier
            It must be fitted, and may end a pipeline or a search.
        features : list of str or int, default=None
            Names or indices. None takes the four most important.
        target : int, default=0
            For a classifier, the position of the class whose trend is shown.
        ax : array-like of shape (2, n_features) of matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : HeadsDisplay
        """
        steps, model = unwrap(estimator)
        names, curves = feature_names(steps, model), {}
        if hasattr(model, "bandwidth_"):
            raise ValueError(
                "HeadsDisplay draws learned heads. Use BandwidthDisplay here."
            )
        if check_count("target", target, 0) >= len(getattr(model, "classes_", [0])):
            raise ValueError(
                f"target={target} is beyond the model's classes. Use a lower one."
            )
        if features is None:
            shares = model.feature_importances_
            features = [j for j in np.argsort(-shares)[:_FEATURES] if shares[j]]
        for feature in np.atleast_1d(np.array(features, dtype=object)):
            j = position("features", feature, names, len(names))
            cells, trend, warps = model._local_model.feature_curves(j)
            entry, trend = model._schema[j], trend[:, target]
            shown = np.arange(len(cells))
            if entry["kind"] == "category":  # the commonest come first
                shown = np.argsort(trend[:_MOST_LEVELS])
            name = names[j] + " (seconds)" * (entry["kind"] == "duration")
            curves[name] = decoded(cells[shown], entry), trend[shown], warps[:, shown]
        return cls(curves=curves).plot(ax)

    def plot(self, ax: Any = None) -> HeadsDisplay:
        """Draw on two rows of axes, or on a new figure, and return the display."""
        self.axes_ = np.reshape(
            new_axes(len(self.curves), 2) if ax is None else ax, (2, -1)
        )
        self.figure_ = self.axes_[0, 0].figure
        for (name, (cells, trend, warps)), (top, bottom) in zip(
            self.curves.items(), self.axes_.T
        ):
            levels = cells.dtype.kind == "U"
            x = [plain(level) for level in cells] if levels else cells
            top.plot(x, trend, "ko" if levels else "k.-")
            bottom.plot(x, warps.T, "o" if levels else "-", alpha=0.8)
            top.tick_params(labelbottom=False)
            bottom.set_xlabel(plain(name))
            if levels:
                bottom.tick_params("x", labelrotation=90, labelsize="small")
            elif cells.dtype.kind == "M":
                concise_dates(bottom.xaxis)
        for row, label in zip(self.axes_, ("trend", "warp of each head")):
            row[0].set_ylabel(label)
            for other in row[1:]:  # one scale, so that features can be compared
                other.sharey(row[0])
            row[0].autoscale(axis="y")
        return self
