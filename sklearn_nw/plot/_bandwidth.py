"""The leave-one-out error against the width, and the features' relevance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._explanation.summary import width_with_unit
from .._tables.schema import time_unit
from .._tables.times import TIMES
from .._utils.arrays import Array
from ._figure import new_axes
from ._labels import axis_text, label_text
from ._pipelines import feature_names, unwrap

_MOST_BARS = 20
"""More bars than this leave their labels unreadable."""


@dataclass(kw_only=True, eq=False, repr=False)
class BandwidthDisplay:
    """Leave-one-out error against width, with the chosen one marked; feature relevance.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    widths : ndarray
        The bandwidths tried; with one per feature, the common factors on them.
    errors : ndarray
        The leave-one-out error at each, over that of a constant: the squared error, or
        for classes the log loss.
    chosen : float
        The model's own width.
    width_label : str
        The title of that axis.
    relevance : dict of str to float, default=None
        Each feature's importance, where several bandwidths were learned.
    in_seconds : bool, default=False
        Whether the widths are durations, to be drawn in a unit that suits them.

    Attributes
    ----------
    ax_, relevance_ax_, figure_ : matplotlib Axes, Axes or None, and Figure
        Where it was drawn.
    line_, marker_, bars_ : matplotlib artists
        ``bars_`` is None if relevance is not drawn.
    """

    widths: Array
    errors: Array
    chosen: float
    width_label: str
    relevance: dict[str, float] | None = None
    in_seconds: bool = False

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> BandwidthDisplay:
        """Score widths from a tenth to ten times the model's, and draw them.

        Parameters
        ----------
        estimator : regressor or classifier, or a pipeline or search that ends in one
            It must be fitted.
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw the error and, given two, the relevance. None makes a figure.

        Returns
        -------
        display : BandwidthDisplay
        """
        steps, model = unwrap(estimator)
        if not hasattr(model, "bandwidth_"):
            raise NotImplementedError(
                "Learned heads have no bandwidth. HeadsDisplay draws what they learned."
            )
        factors, names = np.logspace(-1, 1, 25), feature_names(steps, model)
        errors = model._fitted_model().error_curve(factors)
        chosen, label, in_seconds = 1.0, "multiple of the bandwidths", False
        if np.size(model.bandwidth_) == 1 and np.isfinite(model.bandwidth_):
            chosen = float(np.max(model.bandwidth_))
            in_seconds = all(entry["kind"] in TIMES for entry in model._schema)
            label = f"bandwidth of {names[0]}" if len(names) == 1 else "bandwidth"
        relevance = None
        if hasattr(model, "feature_importances_") and len(names) > 1:
            relevance = dict(zip(names, model.feature_importances_))
        return cls(
            widths=chosen * factors,
            errors=errors,
            chosen=chosen,
            width_label=label,
            relevance=relevance,
            in_seconds=in_seconds,
        ).plot(ax)

    def plot(self, ax: Any = None) -> BandwidthDisplay:
        """Draw on one or two axes, or on a new figure, and return the display."""
        if ax is None and self.relevance:
            height = 1.2 + 0.2 * np.clip(len(self.relevance), 12, _MOST_BARS)
            ax = new_axes(2, size=(10.0, height))
        axes = np.ravel(new_axes() if ax is None else ax)
        self.ax_ = ax = axes[0]
        self.figure_ = ax.figure
        unit, length = time_unit(self.chosen) if self.in_seconds else ("", 1.0)
        chosen = width_with_unit(
            self.chosen, {"kind": "duration" if unit else "number"}
        )
        (self.line_,) = ax.semilogx(self.widths / length, self.errors)
        error = np.interp(self.chosen, self.widths, self.errors)
        (self.marker_,) = ax.plot(
            self.chosen / length, error, "o", label=f"chosen: {chosen}"
        )
        ax.set(
            xlabel=axis_text(self.width_label) + f" ({unit})" * bool(unit),
            ylabel="leave-one-out error\n/ that of a constant",
        )
        ax.xaxis.set_major_formatter("{x:g}")
        ax.legend()
        self.relevance_ax_ = self.bars_ = None
        if self.relevance and len(axes) > 1:
            self.relevance_ax_ = ax = axes[1]
            ranked = sorted(self.relevance.items(), key=lambda item: item[1])
            names, shares = zip(*ranked[-_MOST_BARS:])
            labels = [label_text(name) for name in names]
            self.bars_ = ax.barh(range(len(names)), shares, tick_label=labels)
            ax.set_xlabel("relevance: spread / bandwidth, as a share")
            if len(names) < len(ranked):
                ax.set_title(f"the {len(names)} highest of {len(ranked):,} features")
        return self
