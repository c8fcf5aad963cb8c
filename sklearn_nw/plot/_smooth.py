"""The data, the curve and its band."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._estimators.regressor import NadarayaWatsonRegressor
from .._tables.columns import Column, is_frame, seconds_of
from .._tables.reading import as_table, column_names, columns_of
from .._tables.writing import assemble
from .._utils.arrays import Array
from .._utils.validation import check_count
from ._common import new_axes, plain, transformed, unwrap


class SmoothDisplay:
    """The data with the fitted curve and a band; for two features, a surface.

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

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    scatter_, line_, band_, surface_ : matplotlib artists
        None for those that the picture lacks.

    Examples
    --------
    >>> from sklearn_nw import NadarayaWatsonRegressor, datasets, plot
    >>> X, y = datasets.make_sine_trend(random_state=0)
    >>> model = NadarayaWatsonRegressor().fit(X, y)
    >>> plot.SmoothDisplay.from_estimator(model, X, y).interval.shape
    (200, 2)
    """

    def __init__(
        self,
        *,
        grid: list[Array],
        prediction: Array,
        points: list[Array],
        y: Array,
        labels: list[str],
        interval: Array | None = None,
        band_label: str | None = None,
    ) -> None:
        self.grid, self.prediction = grid, prediction
        self.points, self.y, self.labels = points, y, labels
        self.interval, self.band_label = interval, band_label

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
        """Evaluate a fitted regressor over the range of X, and draw it.

        Parameters
        ----------
        estimator : regressor, or a pipeline or search that ends in one
            It must be fitted.
        X : array-like or data frame of shape (n_samples, 1) or (n_samples, 2)
            The points to show: numbers or dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        coverage : float or None, default=0.9
            The band's coverage. None draws no band, and neither does a surface.
        kind : {"prediction", "confidence"}, default="prediction"
            What the band bounds: new rows, or the mean.
        target : int, default=0
            The column of y to show.
        grid_resolution : int, default=200
            The number of values along each feature.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure.

        Returns
        -------
        display : SmoothDisplay
        """
        steps, model = unwrap(estimator)
        X = as_table(X)
        if not isinstance(model, NadarayaWatsonRegressor) or X.shape[1] > 2:
            raise ValueError(
                "SmoothDisplay draws a regressor of one or two features. Otherwise use "
                "scikit-learn's PartialDependenceDisplay or DecisionBoundaryDisplay."
            )
        values = np.asarray(y, dtype=float).reshape(len(y), -1)
        if check_count("target", target, 0) >= values.shape[1]:
            raise ValueError(
                f"target must be below {values.shape[1]}, the columns of y."
            )
        names = [str(name) for name in column_names(X) or ["x0", "x1"][: X.shape[1]]]
        columns, size = (
            columns_of(X, names),
            check_count("grid_resolution", grid_resolution, 2),
        )
        grid = [_along(column, name, size) for column, name in zip(columns, names)]
        queries = transformed(steps, _grid_like(X, grid, columns))
        prediction = np.reshape(model.predict(queries), (*[size] * len(grid), -1))[
            ..., target
        ]
        interval = band_label = None
        if coverage is not None and len(grid) == 1:
            interval = model.predict_interval(queries, coverage, kind).reshape(
                size, -1, 2
            )[:, target]
            band_label = f"{100 * coverage:g}% {kind} interval"
        y_name = (
            (column_names(y) or [])[target] if is_frame(y) else getattr(y, "name", None)
        )
        points = [c.cells.astype(g.dtype) for c, g in zip(columns, grid)]
        for j in (j for j, column in enumerate(columns) if column.kind == "duration"):
            grid[j], points[j] = seconds_of(grid[j]), seconds_of(points[j])
            names[j] += " (seconds)"
        return cls(
            grid=grid,
            prediction=prediction,
            points=points,
            y=values[:, target],
            labels=[*names, str(y_name or "y")],
            interval=interval,
            band_label=band_label,
        ).plot(ax)

    def plot(self, ax: Any = None) -> SmoothDisplay:
        """Draw on ``ax``, or on a new figure, and return the display."""
        self.ax_ = ax = new_axes() if ax is None else ax
        self.figure_ = ax.figure
        self.line_ = self.band_ = self.surface_ = None
        ax.set(xlabel=plain(self.labels[0]), ylabel=plain(self.labels[1]))
        if len(self.grid) == 1:
            self._draw_curve(ax)
        else:
            self._draw_surface(ax)
        if self.grid[0].dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(
                ConciseDateFormatter(ax.xaxis.get_major_locator())
            )
        return self

    def _draw_curve(self, ax: Any) -> None:
        x = self.grid[0]
        self.scatter_ = ax.scatter(
            *self.points, self.y, s=9, c="0.35", alpha=0.6, lw=0, label="data"
        )
        (self.line_,) = ax.plot(x, self.prediction, linewidth=2, label="fit")
        if self.interval is not None:
            style = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
            self.band_ = ax.fill_between(
                x, *self.interval.T, label=self.band_label, **style
            )
        ax.legend()

    def _draw_surface(self, ax: Any) -> None:
        self.surface_ = surface = ax.contourf(*self.grid, self.prediction.T, levels=20)
        colours = {"c": self.y, "cmap": surface.cmap, "norm": surface.norm}
        self.scatter_ = ax.scatter(
            *self.points, s=14, edgecolors="white", lw=0.4, **colours
        )
        self.figure_.colorbar(surface, ax=ax, label=plain(self.labels[2]))


def _along(column: Column, name: str, size: int) -> Array:
    cells = column.cells[~column.missing]
    if column.declared or column.kind in ("text", "boolean", "empty"):
        raise ValueError(
            f"SmoothDisplay needs numbers or dates, and {name!r} holds none."
        )
    if column.kind == "number":
        return np.linspace(float(cells.min()), float(cells.max()), size)
    cells = cells.astype(np.result_type(cells.dtype, f"{cells.dtype.kind}8[us]"))
    return cells.min() + (cells.max() - cells.min()) * np.linspace(0, 1, size)


def _grid_like(X: Any, grid: list[Array], columns: list[Column]) -> Any:
    """Return every point of the grid, as the kind of table that X is."""
    axes = [axis.ravel() for axis in np.meshgrid(*grid, indexing="ij")]
    names = column_names(X) or []
    table = assemble(X, axes, names)
    zoned = [name for name, c in zip(names, columns) if c.kind == "zoned date"]
    if zoned:
        in_utc = nw.col(zoned).dt.replace_time_zone("UTC")
        return nw.from_native(table).with_columns(in_utc).to_native()
    return table
