"""Names and values as short texts that matplotlib draws as they are."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np

from .._model.summary import width_with_unit
from .._tables.schema import decoded
from .._utils.arrays import Array


def plain(text: Any) -> str:
    """Keep matplotlib from reading what lies between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def shortened(text: Any, length: int) -> str:
    """Cut the middle out of a long text, since its ends tell names apart."""
    text, half = " ".join(str(text).split()), length // 2
    return f"{text[: half - 1]}…{text[-half:]}" if len(text) > length else text


def fitted(text: Any, width: int, n_lines: int = 1) -> str:
    """Shorten and wrap a text, for matplotlib."""
    text = shortened(text, width * n_lines - width // 4 * (n_lines - 1))
    return plain(textwrap.fill(text, width, break_on_hyphens=False))


def number_text(value: float) -> str:
    """Give four digits, or all the whole ones. A year gets no comma."""
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value:.4g}"


def cell_texts(cells: Array) -> list[str]:
    """Return cells of any kind as a reader would write them."""
    if cells.dtype.kind == "M":
        return np.datetime_as_string(cells, unit="auto").tolist()
    if cells.dtype.kind == "m":
        return list(map(_duration_text, cells / np.timedelta64(1, "s")))
    return [
        number_text(cell) if isinstance(cell, float) else str(cell)
        for cell in cells.tolist()
    ]


def coded_texts(cells: Array, entry: dict[str, Any]) -> list[str]:
    """Return the texts of a column that the model holds as numbers."""
    texts, known = np.full(len(cells), "missing", object), ~np.isnan(cells)
    values = decoded(cells[known], entry)
    as_durations = entry["kind"] == "duration"
    texts[known] = (
        list(map(_duration_text, values)) if as_durations else cell_texts(values)
    )
    texts[known] += " UTC" * (entry["kind"] == "zoned date")
    return texts.tolist()


def _duration_text(seconds: float) -> str:
    size = width_with_unit(abs(seconds), {"kind": "duration"}) if seconds else "0"
    return "-" * bool(seconds < 0) + size
