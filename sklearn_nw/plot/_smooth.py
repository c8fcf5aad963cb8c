"""The data, the curve and its band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.classes import places_among
from .._tables.reading import as_table, column_names
from .._tables.targets import numbers_in
from .._tables.times import seconds_of
from .._utils.arrays import Array
from .._utils.validation import check_choice, check_count, lowered, warn_unreliable
from ._figure import clip_to, concise_dates, new_axes
from ._grid import along, columns_as_read, commonest, grid_like, levels_of
from ._labels import axis_text, cell_texts, label_text, shortened
from ._pipelines import transformed, unwrap

_FULL_SUPPORT = 0.03
"""From this support on a surface has its full colour, so nearly all rows lie on it."""

_OTHER = {"color": "0.7", "lw": 1}
"""The style of levels and classes that are too rare for a colour."""


@dataclass(kw_only=True, eq=False, repr=False)
class SmoothDisplay:
    """The data with the fitted curve and a band; for two numbers, a surface.

    Beside a category there is a curve for each of its ten commonest levels, and for a
    classifier the curves are probabilities. A level's curve ends with its rows, and a
    surface fades where there is no data.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    grid : list of ndarray
        The values along each feature.
    prediction : ndarray
        The fit on the grid, with one axis per feature.
    points : list of ndarray
        The data along each feature.
    y : ndarray
        The data's targets.
    labels : list of str
        The features' names, then the target's.
    interval : ndarray of shape (n_grid, 2), default=None
        The band.
    band_label : str, default=None
        Its name in the legend.
    curve_labels : list of str, default=None
        For several curves, their names. They are then the second axis of
        ``prediction`` and ``interval``.
    curve_of_point : ndarray of int, default=None
        The curve whose colour each point takes, or -1.
    support : ndarray, default=None
        The model's ``support`` on the grid of a surface.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    scatter_, line_, band_, surface_, veil_ : matplotlib artists
        None for those that the picture lacks.
    lines_ : list of matplotlib lines
        Every curve; ``line_`` is the first.

    Examples
    --------
    >>> from sklearn_nw import NadarayaWatsonRegressor, datasets, plot
    >>> X, y = datasets.make_sine_trend(random_state=0)
    >>> model = NadarayaWatsonRegressor().fit(X, y)
    >>> plot.SmoothDisplay.from_estimator(model, X, y).interval.shape
    (200, 2)
    """

    grid: list[Array]
    prediction: Array
    points: list[Array]
    y: Array
    labels: list[str]
    interval: Array | None = None
    band_label: str | None = None
    curve_labels: list[str] | None = None
    curve_of_point: Array | None = None
    support: Array | None = None

    def __post_init__(self) -> None:
        self._zones: list[str | None] = [None] * len(self.grid)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        coverage: float | None = 0.9,
        kind: str = "prediction",
        target: int = 0,
        grid_resolution: int = 200,
        ax: Any = None,
    ) -> SmoothDisplay:
        """Evaluate a fitted model over the range of X, and draw it.

        Parameters
        ----------
        estimator : regressor or classifier, or a pipeline or search that ends in one
            It must be fitted.
        X : array-like or data frame of shape (n_samples, 1) or (n_samples, 2)
            The points to show: numbers or dates, or one of those and a category.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        coverage : float or None, default=0.9
            The band's coverage. None draws no band, and neither does a surface.
        kind : {"prediction", "confidence", "simultaneous"}, default="prediction"
            What the band bounds: new rows, the mean at each point, or the whole curve.
            A classifier has a band only with ``"confidence"``.
        target : int, default=0
            The column of y to show, or a class's position. Along a single feature, a
            classifier shows every class.
        grid_resolution : int, default=200
            The number of values along each feature.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : SmoothDisplay
        """
        steps, model = unwrap(estimator)
        X, size = as_table(X), check_count("grid_resolution", grid_resolution, 2)
        names = [
            str(name)
            for name in column_names(X) or [f"x{j}" for j in range(X.shape[1])]
        ]
        columns = columns_as_read(X, names, None if steps else model._schema)
        swept = [
            j
            for j, c in enumerate(columns)
            if not (c.declared or c.kind in ("text", "boolean", "empty"))
        ]
        if len(columns) > 2 or not swept:
            raise ValueError(
                "SmoothDisplay draws one or two features, of which one needs numbers "
                "or dates. Otherwise use scikit-learn's PartialDependenceDisplay."
            )
        values, y_names = _targets(model, y)
        if check_count("target", target, 0) >= len(y_names):
            raise ValueError(f"target must be below {len(y_names)}.")
        category = None if len(swept) == len(columns) else 1 - swept[0]
        grid = [along(columns[j], size) for j in swept]
        optional: dict[str, Any] = {}
        axes = list(grid)
        if category is not None:
            rows, optional["curve_of_point"] = levels_of(columns[category])
            optional["curve_labels"] = [
                f"{shortened(names[category], 18)}: {level}"
                for level in cell_texts(columns[category].cells[rows])
            ]
            axes.insert(category, rows)
        try:
            queries = transformed(steps, grid_like(X, axes, columns, category))
        except (AttributeError, TypeError) as error:
            raise ValueError(
                "SmoothDisplay sweeps a feature as numbers or dates, and the pipeline "
                "refused those. Convert text before the pipeline."
            ) from error

        def on_grid(result: Array, *last: int) -> Array:
            """Give each feature an axis, the category last, then the targets."""
            result = np.reshape(result, (*map(len, axes), -1, *last))
            return result.swapaxes(0, 1) if category == 0 else result

        prediction = on_grid(getattr(model, "predict_proba", model.predict)(queries))
        shown_target: int | slice = target
        if hasattr(model, "classes_") and len(columns) == 1:
            shown_target = slice(None)
            optional |= {
                "curve_labels": [str(c) for c in model.classes_],
                "curve_of_point": values.argmax(axis=1),
            }
            shown, y_name = np.ones(len(values)), "probability"
        else:
            prediction = prediction[..., target]
            shown = values[:, target]
            y_name = y_names[target]
        if len(swept) == 2:
            optional["support"] = on_grid(model.support(queries))[..., 0]
        elif coverage is not None and (
            band := _band(model, queries, coverage, lowered(kind))
        ):
            optional["interval"] = on_grid(band[0], 2)[..., shown_target, :]
            optional["band_label"] = f"{100 * coverage:g}% {band[1]}"
        points, labels = [], [names[j] for j in swept]
        for i, column in enumerate(columns[j] for j in swept):
            cells = np.where(
                column.missing, np.array(None).astype(grid[i].dtype), column.cells
            )
            points.append(cells.astype(grid[i].dtype))
            if column.kind == "duration":
                grid[i], points[i] = seconds_of(grid[i]), seconds_of(points[i])
                labels[i] += " (seconds)"
        display = cls(
            grid=grid,
            prediction=prediction,
            points=points,
            y=shown,
            labels=[*labels, y_name],
            **optional,
        )
        display._zones = [columns[j].zone for j in swept]
        return display.plot(ax)

    def plot(self, ax: Any = None) -> SmoothDisplay:
        """Draw on ``ax``, or on a new figure, and return the display."""
        size = (9, 4) if self._crowded else None
        self.ax_ = ax = new_axes(size=size) if ax is None else ax
        self.figure_ = ax.figure
        self.line_ = self.band_ = self.surface_ = self.veil_ = None
        self.lines_: list[Any] = []
        ax.set(xlabel=axis_text(self.labels[0]), ylabel=axis_text(self.labels[1]))
        if len(self.grid) == 1:
            self._draw_curve(ax)
        else:
            self._draw_surface(ax)
        for axis, cells, zone in zip((ax.xaxis, ax.yaxis), self.grid, self._zones):
            if cells.dtype.kind == "M":
                concise_dates(axis, zone)
        return self

    @property
    def _crowded(self) -> bool:
        """Whether a legend inside would hide the curves."""
        return len(self.curve_labels or ()) > 4

    @property
    def _dots(self) -> dict[str, float]:
        """The style of the markers, which shrink and fade as they multiply."""
        crowd = max(len(self.y) / 300, 1.0)
        return {"s": max(9 / crowd**0.5, 1.5), "alpha": 0.6 / crowd**0.25, "lw": 0}

    def _draw_curve(self, ax: Any) -> None:
        x, labels = self.grid[0], self.curve_labels or ["fit"]
        owner = (
            np.zeros(len(self.y), int)
            if self.curve_of_point is None
            else self.curve_of_point
        )
        of_classes = self.curve_of_point is not None and (self.y == 1).all()
        named = commonest(np.bincount(owner[owner >= 0], minlength=len(labels)))
        for i, curve in enumerate(self.prediction.reshape(len(x), -1).T):
            label = " " * labels[i].startswith("_") + label_text(labels[i])
            style: dict[str, Any] = {"lw": 2, "label": label}
            self.lines_ += ax.plot(x, curve, **(style if i in named else _OTHER))
        self.line_, colours = self.lines_[0], [line.get_color() for line in self.lines_]
        if self.curve_of_point is None:
            style = {"c": "0.35", "label": "data"}
        else:
            style = {"c": [[*colours, _OTHER["color"]][curve] for curve in owner]}
        heights = self.y
        if of_classes:  # a rug for each, above the probabilities
            place = np.where(
                np.isin(owner, named), named.searchsorted(owner), len(named)
            )
            heights = 1.04 + 0.025 * place
            ax.set_yticks([0, 0.5, 1])
        self.scatter_ = ax.scatter(
            *self.points, heights, zorder=1, **style, **self._dots
        )
        bands = self._draw_bands(ax, colours)
        if self.curve_of_point is not None and not of_classes:
            for i, line in enumerate(self.lines_):
                clip_to(self.points[0][owner == i], [line, *bands[i : i + 1]], ax)
        if not np.isin(owner, named).all():
            ax.plot(x[:0], [], "-" if of_classes else ".", label="the others", **_OTHER)
        outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
        # The space before a label kept matplotlib from hiding one that starts with "_".
        for text in ax.legend(**(outside if self._crowded else {})).get_texts():
            text.set_text(text.get_text().lstrip())

    def _draw_bands(self, ax: Any, colours: list[Any]) -> list[Any]:
        if self.interval is None:
            return []
        x, alpha = self.grid[0], 0.2 / len(colours) ** 0.5
        by_curve = self.interval.reshape(len(x), -1, 2).swapaxes(0, 1)
        bands = [
            ax.fill_between(x, *ends.T, color=colour, alpha=alpha, linewidth=0)
            for ends, colour in zip(by_curve, colours)
        ]
        self.band_ = bands[0]
        self.band_.set_label(self.band_label)
        return bands

    def _draw_surface(self, ax: Any) -> None:
        self.surface_ = surface = ax.contourf(*self.grid, self.prediction.T, levels=20)
        if self.support is not None:
            veil = np.ones((*self.support.T.shape, 4))
            veil[..., 3] = 0.92 * (1 - self.support.T / _FULL_SUPPORT).clip(0)
            x, y = (
                axis.convert_units(g[[0, -1]])
                for axis, g in zip((ax.xaxis, ax.yaxis), self.grid)
            )
            self.veil_ = ax.imshow(
                veil,
                extent=(*x, *y),
                origin="lower",
                aspect="auto",
                interpolation="bilinear",
                zorder=1,
            )
        colours: Any = "black"
        if self.labels[2].startswith("P("):  # y says which rows are of that class
            colours = np.where(self.y == 1, "red", "black")
            ax.set_title(f"red rows: {label_text(self.labels[2][2:-1])}")
        self.scatter_ = ax.scatter(*self.points, c=colours, zorder=2, **self._dots)
        self.figure_.colorbar(surface, ax=ax, label=axis_text(self.labels[2]))


def _band(model: Any, queries: Any, coverage: float, kind: str) -> Any:
    """Return the ends of the band and its name, or None if there is none to draw."""
    name = "simultaneous band" if kind == "simultaneous" else f"{kind} interval"
    has_window = hasattr(model, "bandwidth_")
    if not hasattr(model, "classes_"):
        if kind == "prediction":
            return model.predict_interval(queries, coverage), name
        if has_window:
            return model.predict_interval(queries, coverage, kind), name
        raise ValueError(
            f"Learned heads have no {kind!r} interval. Use kind='prediction'."
        )
    check_choice("For a classifier, kind", kind, ("prediction", "confidence"))
    if kind == "confidence" and has_window:
        return model.predict_interval(queries, coverage), name
    if kind == "confidence":
        warn_unreliable(
            "Learned heads have no confidence interval, so no band is drawn. Use "
            "NadarayaWatsonClassifier for one."
        )
    return None


def _targets(model: Any, y: Any) -> tuple[Array, list[str]]:
    """Return y as columns with their names; for a classifier, as indicators."""
    if hasattr(model, "classes_"):
        indicators = places_among(model.classes_, y, "y")[:, None] == range(
            len(model.classes_)
        )
        return indicators.astype(float), [f"P({label})" for label in model.classes_]
    values = numbers_in(y, "y").reshape(len(y), -1)
    names = column_names(y) or [getattr(y, "name", None) or "y"] * values.shape[1]
    return values, [str(name) for name in names]
