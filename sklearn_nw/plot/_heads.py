"""Each feature's effect under the learned heads, and their warps of it."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._explanation.background import partial_dependence
from .._tables.arguments import position
from .._tables.schema import decoded
from .._utils.arrays import SMALL_SAMPLE, Array
from ._figure import concise_dates, new_axes
from ._labels import label_text
from ._pipelines import chosen_target, feature_names, unwrap

_FEATURES = 4
"""The features that are drawn by default. More make the panels too narrow."""

_MOST_LEVELS, _MOST_TICKS = 12, SMALL_SAMPLE
"""The most levels of a category, and the most ticks in a rug."""


_N_CELLS = 150
"""The points along a curve that follows a cycle."""

_RUG = 0.02
"""The height of the rug, as a share of the panel's."""

_short = partial(label_text, width=26)
"""Fits a label to the width of one panel."""


class _Panel(NamedTuple):
    """The annotations of one feature's curves."""

    rug: Array = np.empty(0)
    """A sample of the training values; for a category, each level's count."""
    if_missing: float | None = None
    note: str = ""
    joined: bool = True
    """Whether the effect is smooth between the cells."""
    zone: str | None = None


class HeadsDisplay:
    """Each feature's effect on the prediction, above each head's warp of it.

    The effect is the whole model's partial dependence: the mean prediction if every
    training row had that value. A rug shows where the rows are.

    A warp is steep where the head separates close values, and flat where it pools
    them. For a category it shows how far each level lies from the usual row.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    curves : dict of str to (cells, effect, warps)
        For each feature by name: its values or levels, the effect at each, and an array
        of shape (n_heads, n_cells).
    label : str, default="prediction"
        What is predicted.

    Attributes
    ----------
    axes_, figure_ : ndarray of shape (2, n_features) of matplotlib Axes, and Figure
        Where it was drawn.
    """

    def __init__(
        self,
        *,
        curves: dict[str, tuple[Array, Array, Array]],
        label: str = "prediction",
    ) -> None:
        self.curves, self.label = curves, label
        self._panels: dict[str, _Panel] = {}

    @classmethod
    def from_estimator(
        cls, estimator: Any, features: Any = None, *, target: int = 0, ax: Any = None
    ) -> HeadsDisplay:
        """Compute the effects and the warps of a fitted model, and draw them.

        Parameters
        ----------
        estimator : AttentionRegressor or AttentionClassifier
            It must be fitted, and may end a pipeline or a search.
        features : list of str or int, default=None
            Names or indices. None takes the four most important.
        target : int, default=0
            For a classifier, the position of the class whose probability is shown.
        ax : array-like of shape (2, n_features) of matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : HeadsDisplay
        """
        steps, model = unwrap(estimator)
        if hasattr(model, "bandwidth_"):
            raise ValueError(
                "HeadsDisplay draws learned heads. Use BandwidthDisplay here."
            )
        names, used = feature_names(steps, model), model._fitted_model().used.tolist()
        display = cls(curves={}, label=chosen_target(model, target)[0])
        if features is None:
            shares = model.feature_importances_
            features = [j for j in np.argsort(-shares) if shares[j] and j in used]
            features = features[:_FEATURES]
        for feature in np.atleast_1d(np.array(features, dtype=object)):
            j = position("features", feature, names, len(names))
            if j not in used:
                raise ValueError(
                    f"Feature {names[j]!r} tells no rows apart, and is ignored. Leave "
                    "it out."
                )
            name = names[j] + " (seconds)" * (model._schema[j]["kind"] == "duration")
            display.curves[name], panel = _sweep(model, j, target)
            if steps and model._schema[j]["kind"] == "number":
                panel = panel._replace(note="as the pipeline gives it")
            display._panels[name] = panel
        return display.plot(ax)

    def plot(self, ax: Any = None) -> HeadsDisplay:
        """Draw on two rows of axes, or on a new figure, and return the display."""
        size = 2.5 + 2.8 * len(self.curves), 6.5
        self.axes_ = np.reshape(
            new_axes(len(self.curves), 2, size) if ax is None else ax, (2, -1)
        )
        self.figure_ = self.axes_[0, 0].figure
        for (name, curves), pair in zip(self.curves.items(), self.axes_.T):
            _draw(name, curves, self._panels.get(name, _Panel()), *pair)
        effect = f"mean {_short(self.label)}\nif every row had this value"
        for row, label in zip(self.axes_, (effect, "warp of each head")):
            row[0].set_ylabel(label)
            for other in row[1:]:  # one scale, so that features can be compared
                other.sharey(row[0])

            row[0].autoscale(axis="y")
        return self


def _sweep(
    model: Any, j: int, target: int
) -> tuple[tuple[Array, Array, Array], _Panel]:
    """Return a feature's curves, at values that training rows have."""
    heads, entry = model._fitted_model(), model._schema[j]
    j, training = heads.used.tolist().index(j), heads.training
    column = training.points[training.weights > 0, j]
    known, note = column[~np.isnan(column)], ""
    cells, rug = np.unique(known, return_counts=True)
    parts = [part for part in heads.basis.parts if part.feature == j]
    has_calendar = any(part.calendar for part in parts)
    if entry["kind"] == "category":
        if len(cells) > _MOST_LEVELS:
            note = f"the {_MOST_LEVELS} commonest of {len(cells):,} levels"
        common = np.argsort(-rug, kind="stable")[:_MOST_LEVELS]
        cells, rug = cells[common], rug[common]
    elif parts[0].period:
        cells = np.linspace(0, parts[0].period, _N_CELLS)
        rug = decoded(known[:: -(-len(known) // _MOST_TICKS)] % cells[-1], entry)
    else:
        rug = training.points[training.some_rows(_MOST_TICKS), j]
        rug = decoded(rug[~np.isnan(rug)], entry)
        # Weekdays and hours repeat far faster than a line could show.
        note = "dots: it follows the calendar" * has_calendar
        levels = np.linspace(0, 1, _N_CELLS if has_calendar else 30)
        cells = np.quantile(known, levels, method="nearest")
        if parts[0].knots is not None:
            cells = np.union1d(cells, parts[0].knots)
    asked = np.append(cells, np.nan)
    effect = partial_dependence(heads, j, asked)[:, target]
    if_missing = effect[-1] if len(known) < len(column) else None
    order = np.arange(len(cells))
    if entry["kind"] == "category":
        ranks = entry.get("ranks")
        order = np.argsort(np.take(ranks, cells.astype(int)) if ranks else effect[:-1])
        rug = rug[order]
    curves = decoded(cells[order], entry), effect[order], heads.warps(j, cells[order])
    return curves, _Panel(rug, if_missing, note, not has_calendar, entry.get("zone"))


def _draw(
    name: str, curves: tuple[Array, ...], panel: _Panel, top: Any, bottom: Any
) -> None:
    """Draw one feature's effect on the axes ``top``, and its warps on ``bottom``."""
    cells, effect, each_warp = curves
    levels, floor = cells.dtype.kind == "U", top.get_xaxis_transform()
    x = np.arange(len(cells)) if levels else cells
    marker = "o" if levels or len(x) <= _MOST_LEVELS else "" if panel.joined else "."
    top.plot(x, effect, "k" + marker + "-" * (panel.joined and not levels))
    bottom.plot(x, each_warp.T, "o" if levels else "-")
    top.sharex(bottom)
    top.tick_params(labelbottom=False)
    bottom.set_xlabel(f"{_short(name, n_lines=2)}\n{panel.note}".strip())
    if panel.if_missing is not None:
        top.axhline(panel.if_missing, color="C3", ls=":", label="if it is missing")
        top.legend(fontsize="small")
    if levels:
        texts = [_short(level) for level in cells]
        for i, count in enumerate(panel.rug):
            width = 0.9 * count / panel.rug.max()
            top.bar(i, 2 * _RUG, width, color="0.6", ec="0.6", transform=floor)
            texts[i] += f" ({count:,})"
        bottom.set_xticks(x, texts, rotation=90, fontsize="small")
        bottom.set_xlim(-0.5, len(x) - 0.5)
        for ax in top, bottom:  # they lead the eye from a dot down to its level
            ax.grid(axis="x", color="0.92")
            ax.set_axisbelow(True)
        return
    heights = np.full(len(panel.rug), _RUG)
    top.plot(panel.rug, heights, "|", color="0.4", alpha=0.25, transform=floor)
    if cells.dtype.kind == "M":
        concise_dates(bottom.xaxis, panel.zone)
    else:
        bottom.locator_params("x", nbins=4)
