"""Text that is probably not the category that it would be read as."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np

from .._utils.validation import warn_unreliable

_DIGITS = r"(\d[\d,.'’\s]*|[.,]\d+)(e[+-]?\d+)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DISGUISES = {
    "dates": re.compile(
        r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))([\st].*)?"
        r"|\d{4}[-/]\d\d|\d\d?:\d\d(:[\d.]+)?\s*([ap]m)?"
        rf"|([a-z]+,?\s)?(\d\d?[a-z]{{0,2}}[\s-])?{_MONTH}[\s,-]+\d.*"
    ),
    "numbers": re.compile(rf"[(+\-−$€£¥\s]*{_DIGITS}[)%$€£¥\s]*"),
}
_WITH_UNIT = re.compile(
    rf"[a-z]{{0,3}}\s[+\-−]?{_DIGITS}|[+\-−<>~\s]*{_DIGITS}\s*[a-zµμ°²³/%\s\"'.]{{1,12}}\d?"
)
_PLACEHOLDERS = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"}

_MOST_GRADES = 20
"""More values than this are a measurement with a stray word in it, not a scale."""


def disguise_of(levels: list[Any]) -> tuple[str, Any] | None:
    """Say whether text is mostly "numbers" or "dates", with an example."""
    texts = {str(level).strip().lower(): level for level in levels}
    telling = [text for text in texts if text not in _PLACEHOLDERS]
    for name, pattern in _DISGUISES.items():
        matches = [text for text in telling if pattern.fullmatch(text)]
        if matches and 2 * len(matches) >= len(telling):
            return name, texts[matches[0]]
    return None


def _check_disguise(levels: list[Any], n_cells: int, label: str, way_out: str) -> None:
    """Refuse numbers or dates in text, unless a few repeat, as a scale's grades do."""
    if not (disguise := disguise_of(levels)):
        return
    kind, example = disguise
    message = (
        f"{label} holds {kind} stored as text, such as {example!r}. "
        f"Convert it to {kind}{way_out}"
    )
    if kind == "dates" or len(levels) > min(_MOST_GRADES, n_cells / 3):
        raise ValueError(message)
    texts = {str(level).strip().lower() for level in levels} - _PLACEHOLDERS
    if not all(map(_DISGUISES["numbers"].fullmatch, texts)):
        return  # such as "2", "4" and "5more" doors
    if not all(text.isdigit() and len(text) <= 2 for text in texts):
        raise ValueError(message)
    # A fold can lack a scale's one rare word, and must not fail for that.
    warn_unreliable(message)


def check_guessed_labels(levels: list[Any], n_cells: int, label: str) -> None:
    """Refuse, or warn of, a text column that nobody declared to be a category."""
    way_out = (
        "; or, if they are labels, give it a category type or list it in "
        "categorical_features."
    )
    _check_disguise(levels, n_cells, label, way_out)
    with_unit = [v for v in levels if _WITH_UNIT.fullmatch(str(v).strip().lower())]
    if 2 * len(with_unit) > max(n_cells, 4):
        warn_unreliable(
            f"{label} looks like numbers with a unit, such as {with_unit[0]!r}, and is "
            f"read as {len(levels)} categories. Convert it to numbers{way_out}"
        )
    elif len(levels) > max(0.9 * n_cells, 10):
        warn_unreliable(
            f"{label} has {len(levels)} different texts in {n_cells} rows. They count "
            "as labels, which say nothing of a new row. Drop the column if it is an "
            "identifier, or encode it first, as TfidfVectorizer does for free text."
        )


def _loosely(level: Any) -> Any:
    """Return what is left of a label without case, spacing or float64's last digits."""
    if isinstance(level, bytes):
        level = level.decode(errors="replace")
    if isinstance(level, str):
        return " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    if isinstance(level, float) and level % 1 and abs(level) < 1e38:
        return float(np.float32(level))
    return level


def warn_of_near_matches(levels: list[Any], known: list[Any], label: str) -> None:
    """Warn if one of the levels differs from a known one only in its spelling."""
    by_form = {_loosely(level): level for level in known}
    for level in levels:
        twin = by_form.get(_loosely(level), level)
        if twin != level:
            warn_unreliable(
                f"{label} has the labels {twin!r} and {level!r}, which count as "
                "different. If they mean the same, give them one spelling and type."
            )
            return
