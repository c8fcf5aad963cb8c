"""One prediction: what each feature added, and which training rows are like it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.arrays import ROUNDING, Array
from ._figure import new_axes
from ._labels import (
    axis_text,
    cell_texts,
    coded_texts,
    label_text,
    number_text,
    plain,
    tick_text,
)
from ._pipelines import chosen_target, feature_names, names_after, unwrap
from ._row import before_steps, read_row

_MOST_BARS, _MOST_ROWS = 10, 4
"""More features, or more similar rows, would not be read."""

_UP, _DOWN = "#d9822b", "#3b7dbf"


@dataclass(kw_only=True, eq=False, repr=False)
class PredictionDisplay:
    """One prediction: each feature's contribution, beside the most similar rows.

    The bars lead from the base value down to the prediction. The table gives the same
    features for the training rows with the most attention, and their targets.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    contributions : ndarray of shape (n_features + 1,)
        From ``predict_contributions``, with the base value last.
    names, values : list of str
        Each feature's name, and the row's value of it.
    label : str
        What is predicted.
    rows, weights : ndarray of shape (n_rows,)
        The similar rows' positions in the training data, and their attention weights.
    targets : ndarray of shape (n_rows,)
        Their targets or classes.
    table : dict of str to list of str
        For each column of the table, by its title, a text for each feature.

    Attributes
    ----------
    ax_, rows_ax_, figure_ : matplotlib Axes, Axes or None, and Figure
        Where the contributions and the similar rows were drawn.
    bars_ : matplotlib BarContainer
        The largest contributions, then the sum of the others.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_nw import NadarayaWatsonClassifier, plot
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = NadarayaWatsonClassifier().fit(X[1:], y[1:])
    >>> plot.PredictionDisplay.from_estimator(model, X[:1]).targets
    array([0, 0, 0, 0])
    """

    contributions: Array
    names: list[str]
    values: list[str]
    label: str
    rows: Array
    weights: Array
    targets: Array
    table: dict[str, list[str]]
    _finest = 0.0
    """A change below this is not magnified to fill the picture."""

    @classmethod
    def from_estimator(
        cls, estimator: Any, row: Any, *, target: int | None = None, ax: Any = None
    ) -> PredictionDisplay:
        """Explain a fitted model's prediction for one row, and draw it.

        Parameters
        ----------
        estimator : regressor or classifier, or a pipeline or search that ends in one
            It must be fitted.
        row : data frame or array-like of shape (1, n_features) or (n_features,)
            The query, such as ``X[:1]`` or ``X.iloc[0]``.
        target : int, default=None
            The position of a class, or of a column of y. None takes the predicted
            class, or the first column.
        ax : matplotlib Axes or a pair of them, default=None
            Where to draw the contributions and, given two, the similar rows. None makes
            a figure.

        Returns
        -------
        display : PredictionDisplay
        """
        steps, model = unwrap(estimator)
        (query, written), names = read_row(steps, row), feature_names(steps, model)
        by_target = np.atleast_2d(model.predict_contributions(query)[0])
        if np.isnan(by_target).any():
            raise ValueError(
                "No training row has weight for this row, so there is no prediction to "
                "explain. Widen the bandwidth or set on_empty='nearest'."
            )
        if target is None:
            target = int(by_target.sum(axis=1).argmax()) * hasattr(model, "classes_")
        label, targets = chosen_target(model, target)
        (weights,), (rows,) = model.top_rows(query, min(_MOST_ROWS, len(targets)))
        weights, rows = weights[weights != 0], rows[weights != 0]
        keys = model._fitted_model().given.X
        points = np.vstack([keys[rows], model._queries(query)])
        texts = map(coded_texts, points.T, model._schema, keys.T)
        *similar, values = map(list, zip(*texts))
        table = {f"row {i}": cells for i, cells in zip(rows, similar)}
        if steps:  # the model holds its rows as the steps gave them
            table = {"this row,\ntransformed": values, **table}
            values = before_steps(written, names_after(steps, model), values)
        else:
            for j, text in enumerate(written.values()):
                if model._schema[j]["kind"] == "category" and points[-1, j] < 0:
                    values[j] = f"{text} (new)"
        display = cls(
            contributions=by_target[target],
            names=names,
            values=values,
            label=label,
            rows=rows,
            weights=weights,
            targets=targets[rows],
            table=table,
        )
        display._finest = 0.01 * hasattr(model, "classes_")
        return display.plot(ax)

    def plot(self, ax: Any = None) -> PredictionDisplay:
        """Draw on one or two axes, or on a new figure, and return the display."""
        sizes = np.abs(self.contributions[:-1])
        shown = np.argsort(-sizes, kind="stable")
        # A last bar would not be needed for one feature alone.
        shown = shown[: _MOST_BARS + (len(shown) == _MOST_BARS + 1)]
        size = 13.0, 2.4 + 0.4 * len(shown)
        axes = np.ravel(new_axes(2, size=size) if ax is None else ax)
        self.ax_, self.figure_, self.rows_ax_ = axes[0], axes[0].figure, None
        self._draw_bars(self.ax_, shown)
        if len(axes) > 1:
            self.rows_ax_ = axes[1]
            self._draw_rows(self.rows_ax_, shown)
        return self

    def _draw_bars(self, ax: Any, shown: Array) -> None:
        """Draw a waterfall from the base value to the prediction."""
        base, steps = self.contributions[-1], self.contributions[shown]
        labels = [
            _named(label_text(self.names[j]), label_text(self.values[j])) for j in shown
        ]
        if len(others := np.delete(self.contributions[:-1], shown)):
            steps = np.append(steps, others.sum())
            labels.append(f"{len(others)} other features")
        ends = base + np.append(0, steps.cumsum())
        # One precision for all, so that the figures visibly add up.
        scale = max(np.abs(steps).max(), self._finest) or abs(base) or 1.0
        digits = max(2 - int(np.floor(np.log10(scale))), 0)
        form = f",.{digits}f" if 1e-6 < scale < 1e10 else ".4g"
        ends[np.abs(ends) < ROUNDING * scale] = 0.0  # or rounding could give it a sign
        places, colours = np.arange(len(steps)), np.where(steps > 0, _UP, _DOWN)
        self.bars_ = ax.barh(places, steps, left=ends[:-1], color=colours)
        ax.bar_label(
            self.bars_, [f"{s:+{form}}" if s else "0" for s in steps], padding=4
        )
        ax.vlines(ends, np.r_[-1, places], np.r_[places, len(steps)], "0.4", lw=1)
        ax.plot(ends[[0, -1]], [-1, len(steps)], "kD")
        first = f"base value, on average: {base:{form}}"
        labels = [first, *labels, f"{label_text(self.label)}: {ends[-1]:{form}}"]
        ax.set_yticks(np.arange(-1, len(steps) + 1), labels)
        for end in 0, -1:
            ax.get_yticklabels()[end].set_fontweight("bold")
        ax.use_sticky_edges = False
        ax.update_datalim([(ends.mean() + side * scale / 2, 0) for side in (-1, 1)])
        ax.margins(x=0.22)
        ax.locator_params("x", nbins=4)
        ax.xaxis.set_major_formatter(lambda x, _: number_text(x, scale))
        ax.set(ylim=(len(steps) + 0.5, -2), xlabel=axis_text(self.label))
        ax.set_title("What each feature added")

    def _draw_rows(self, ax: Any, shown: Array) -> None:
        """Draw the table of similar rows, each line level with its feature's bar."""
        bottom, top = self.ax_.get_ylim()
        lead = [""] * (len(self.table) - len(self.rows))
        weights = lead + [
            f"{weight:.1%}" if abs(weight) > 1e-3 else "under 0.1%"
            for weight in self.weights
        ]
        targets = lead + cell_texts(self.targets, np.abs(self.contributions[:-1]).sum())
        style = {"ha": "center", "va": "center", "fontsize": "small"}
        for i, (title, cells) in enumerate(self.table.items()):
            ax.text(i, -1, plain(title), weight="bold", **style)
            for place, j in enumerate(shown):
                ax.text(i, place, tick_text(cells[j]), **style)
            ax.text(i, bottom - 0.5, tick_text(targets[i]), weight="bold", **style)
        for place in range(0, len(shown), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="0.94", lw=0)
        ax.set_xticks(range(len(weights)), weights, fontsize="small")
        ax.set_xlabel("each row's share of the attention")
        ax.set_yticks([bottom - 0.5], ["actual"], weight="bold")
        ax.tick_params(length=0)
        ax.set(xlim=(-0.5, len(weights) - 0.5), ylim=(bottom, top), frame_on=False)
        ax.set_title("The most similar training rows")


def _named(name: str, value: str) -> str:
    return f"{name} = {value}" if len(name + value) < 40 else f"{name}\n= {value}"
