"""Names and values as short texts that matplotlib draws as they are."""

from __future__ import annotations

import textwrap
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import iqr

from .._explanation.summary import width_with_unit
from .._tables.schema import decoded
from .._tables.times import seconds_of
from .._tables.zones import local_times
from .._utils.arrays import Array


def plain(text: Any) -> str:
    """Keep matplotlib from reading what lies between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def shortened(text: Any, length: int) -> str:
    """Cut the middle out of a long text, since its ends tell names apart."""
    text, half = " ".join(str(text).split()), length // 2
    return f"{text[: half - 1]}…{text[-half:]}" if len(text) > length else text


def label_text(text: Any, width: int = 40, n_lines: int = 1) -> str:
    """Shorten a text to lines of ``width`` characters, and escape it for matplotlib."""
    text = shortened(text, width * n_lines - width // 4 * (n_lines - 1))
    return plain(textwrap.fill(text, width, break_on_hyphens=False))


axis_text = partial(label_text, n_lines=2)
"""Fits the title of an axis."""

tick_text = partial(label_text, width=14, n_lines=2)
"""Fits the label of a tick, or a cell of a table."""


def number_text(value: float, spread: float) -> str:
    """Write four digits, or more where the spread is small. A year gets no comma."""
    size = abs(value)
    digits = 4 + int(np.log10(np.clip(size / (spread or np.inf), 1, 1e11)))
    if 9999.5 <= size < 1e10:
        return f"{value:,.{max(digits, len(f'{size:.0f}'))}g}"
    return f"{value:.{digits}g}"


def cell_texts(cells: Array, spread: float = np.inf, zone: Any = None) -> list[str]:
    """Return cells of any kind as a reader would write them."""
    texts, known = np.full(len(cells), "missing", object), cells == cells
    cells = cells[known]
    if cells.dtype.kind == "M":
        cells = local_times(cells, zone)
        texts[known] = [
            t.replace("T", " ") for t in np.datetime_as_string(cells, "auto")
        ]
    elif cells.dtype.kind == "m":
        texts[known] = list(map(_duration_text, seconds_of(cells)))
    else:
        texts[known] = [
            number_text(cell, spread) if isinstance(cell, float) else str(cell)
            for cell in cells.tolist()
        ]
    return texts.tolist()


def coded_texts(cells: Array, entry: dict[str, Any], among: Array) -> list[str]:
    """Return the texts of coded cells, as precise as the column ``among`` needs."""
    texts, known = np.full(len(cells), "missing", object), ~np.isnan(cells)
    values = decoded(cells[known], entry)
    if entry["kind"] == "duration":
        texts[known] = list(map(_duration_text, values))
    else:
        texts[known] = cell_texts(values, spread_of(among), entry.get("zone"))
    return texts.tolist()


def spread_of(cells: Array) -> float:
    """Return the range of the middle half of some numbers; of anything else, inf."""
    cells = cells[cells == cells]
    if cells.dtype.kind != "f" or not len(cells):
        return np.inf
    return float(iqr(cells))


def _duration_text(seconds: float) -> str:
    size = width_with_unit(abs(seconds), {"kind": "duration"}) if seconds else "0"
    return "-" * bool(seconds < 0) + size
