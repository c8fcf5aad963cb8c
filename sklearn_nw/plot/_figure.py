"""Axes and artists. matplotlib is imported late, since it is optional."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tables.zones import zone_named
from .._utils.arrays import Array


def new_axes(
    n_columns: int = 1, n_rows: int = 1, size: tuple[float, float] | None = None
) -> Any:
    """Return the axes of a new figure, of ``size`` inches or matplotlib's default."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "sklearn_nw.plot needs matplotlib: pip install matplotlib."
        ) from error
    return plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1]


def clip_to(cells: Array, artists: list[Any], ax: Any) -> None:
    """Show these artists only over the range of the cells."""
    from matplotlib.transforms import Bbox, TransformedBbox

    cells = cells[cells == cells]
    low, high = (
        ax.xaxis.convert_units(np.sort(cells)[[0, -1]]) if len(cells) else (0, 0)
    )
    box = TransformedBbox(Bbox([[low, 0], [high, 1]]), ax.get_xaxis_transform())
    for artist in artists:
        artist.set_clip_box(box)


def concise_dates(axis: Any, zone: str | None) -> None:
    """Label an axis of dates in UTC by the clocks of a zone."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    clocks = zone_named(zone) if zone else None
    axis.set_major_locator(locator := AutoDateLocator(clocks, minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator, clocks))
