"""Which cells are the same label."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.validation import warn_unreliable
from .columns import Column, factorised
from .times import TIMES

_INVISIBLE = "\ufeff\u200b"
"""The byte order mark and the space of no width, which ``strip`` would keep."""


def text_of(cell: Any) -> str:
    """Return a cell as text in one Unicode form, without spaces around it."""
    if type(cell) is not str:
        if isinstance(cell, bytes):
            cell = cell.decode(errors="backslashreplace")
        elif isinstance(cell, float | np.floating) and cell.is_integer():
            cell = int(cell)
        cell = str(cell)
    return unicodedata.normalize("NFC", cell).strip().strip(_INVISIBLE).strip()


def texts_of(cells: list[Any]) -> tuple[list[str], set[type]]:
    """Return each cell's ``text_of``, and the cells' types."""
    types = set(map(type, cells))
    plain = types == {str} and all(map(str.isascii, cells))
    return list(map(str.strip if plain else text_of, cells)), types


def distinct(column: Column) -> tuple[list[Any], Array]:
    """Return the labels as they first come, and each row's, or -1 for a gap.

    Cells with the same ``text_of`` are one label, and a blank is a gap.
    """
    labels, places = column.factorised
    if column.kind == "text":
        texts, _ = texts_of(labels)
        if texts != labels or not all(texts):
            _, merged = factorised(["", *texts])
            firsts = np.unique(merged, return_index=True)[1][1:] - 1
            labels = [texts[i] if type(labels[i]) is str else labels[i] for i in firsts]
            places = merged[1:][places] - 1
    codes = np.full(len(column.cells), -1)
    codes[~column.missing] = places
    return labels, codes


def _loosely(label: Any) -> Any:
    """Return what is left of a label without its case, type or float precision."""
    if isinstance(label, int):
        return label
    text = " ".join(unicodedata.normalize("NFKC", text_of(label)).casefold().split())
    if text[:1] in "+-.0123456789" and "_" not in text:
        with suppress(ValueError):
            return int(text)
        with suppress(ValueError):
            if abs(number := float(text)) < 1e38:
                return float(np.float32(number)) if number % 1 else number
    return {"true": 1, "false": 0}.get(text, text)


def warn_of_twins(labels: list[Any], label: str) -> None:
    """Warn if two of the labels differ only in their spelling."""
    by_form: dict[Any, Any] = {}
    for level in labels:
        if (twin := by_form.setdefault(_loosely(level), level)) is not level:
            warn_unreliable(
                f"{label} has the labels {twin!r} and {level!r}, which count as "
                "different. If they mean the same, give them one spelling."
            )
            return


def codes_among(levels: list[Any], column: Column, label: str) -> Array:
    """Return each cell's place among known labels: -1 if it is new, NaN for a gap.

    A new label that is exactly one known one, but for its spelling, is that one.
    """
    cells, places = column.factorised
    exact = {level: code for code, level in enumerate(levels)}
    matched = np.array([exact.get(cell, -1) for cell in cells], dtype=float)
    if column.kind not in TIMES and (matched < 0).any():
        by_text, by_form = {"": np.nan}, defaultdict(list)
        for code, level in enumerate(levels):
            by_text.setdefault(text_of(level), code)
            by_form[_loosely(level)].append(code)
        if column.kind != "text" and all(type(form) is str for form in by_form):
            raise ValueError(
                f"{label} had labels such as {levels[0]!r} in fit, and holds "
                f"{column.kind}s now. Give the labels, and not codes for them."
            )
        for i in np.flatnonzero(matched < 0):
            alike = by_form.get(_loosely(cells[i]), ())
            matched[i] = by_text.get(
                text_of(cells[i]), alike[0] if len(alike) == 1 else -1
            )
            if matched[i] < 0 and alike:
                warn_of_twins([levels[code] for code in alike], label)
    codes = np.full(len(column.cells), np.nan)
    codes[~column.missing] = matched[places]
    return codes
