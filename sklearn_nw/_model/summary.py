"""The short table that describes a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.schema import TIMES, time_unit
from .._utils.arrays import Array

_MOST_LINES = 25
"""More features than this would not fit on a screen."""

_NO_SCORE = "none, as too few rows were held out. Fit again, or on more rows."


@dataclass(frozen=True, repr=False)
class Summary:
    """What ``summary()`` returns. It prints as a table.

    Attributes
    ----------
    features, kinds : list of str
        Each feature's name and kind.
    widths : list of str or None
        Each feature's bandwidth with its unit. Learned heads have none.
    importances : ndarray of shape (n_features,) or None
        Each feature's share of the rise in leave-one-out error when it is shuffled.
        Precomputed distances and wide sparse X have none.
    importance_errors : ndarray of shape (n_features,) or None
        Their standard errors. An importance below two of them may be luck.
    cv_score : float
        R², or accuracy, on rows that nothing was learned from. Quote this one. It is
        NaN if too few were held out, as in heads that were pickled in format 2.
    cv_log_loss : float or None
        For classes, the log loss on those rows.
    loo_score : float
        The leave-one-out R², or accuracy. It flatters a fit that was tuned on the rows.
    degrees_of_freedom : float or None
        The trace of the smoother: the sum of each row's weight on itself. Learned heads
        have none.
    effective_rows : float
        The median of ``1 / Σ a²``: how many rows a prediction rests on.
    n_rows, n_rows_used : int
        The training rows with weight, and how many of them these figures come from.
    """

    features: list[str]
    kinds: list[str]
    widths: list[str] | None
    score_name: str
    cv_score: float
    cv_log_loss: float | None
    loo_score: float
    degrees_of_freedom: float | None
    effective_rows: float
    importances: Array | None
    n_rows: int
    n_rows_used: int
    importance_errors: Array | None = None

    def __repr__(self) -> str:
        columns = {"feature": self.features, "kind": self.kinds}
        order = list(range(len(self.features)))
        if self.widths is not None:
            columns["width"] = self.widths
        if self.importances is not None:
            columns["importance"] = [f"{share:.3f}" for share in self.importances]
            order = np.argsort(-self.importances, kind="stable").tolist()
        if self.importance_errors is not None:
            columns["std error"] = [f"{error:.3f}" for error in self.importance_errors]
        cells = [
            [title, *(texts[j] for j in order[:_MOST_LINES])]
            for title, texts in columns.items()
        ]
        padded = [
            [text.ljust(max(map(len, texts))) for text in texts] for texts in cells
        ]
        lines = ["  ".join(line).rstrip() for line in zip(*padded)]
        if len(order) > _MOST_LINES:
            lines.append(f"and {len(order) - _MOST_LINES} more features")
        score = _NO_SCORE if np.isnan(self.cv_score) else f"{self.cv_score:.3f}"
        lines += ["", f"Cross-validated {self.score_name}: {score}"]
        if self.cv_log_loss is not None:
            lines.append(f"Cross-validated log loss: {self.cv_log_loss:.3f}")
        lines.append(f"Leave-one-out {self.score_name}: {self.loo_score:.3f}")
        if self.degrees_of_freedom is not None:
            lines.append(f"Degrees of freedom: {self.degrees_of_freedom:,.1f}")
        lines.append(f"Effective rows: {self.effective_rows:,.1f} of {self.n_rows:,}")
        if self.n_rows_used < self.n_rows:
            lines.append(
                f"These figures come from a sample of {self.n_rows_used:,} rows."
            )
        return "\n".join(lines)


def width_with_unit(width: float, entry: dict[str, Any]) -> str:
    if np.isinf(width):
        return "ignored"
    unit, length = time_unit(width) if entry["kind"] in TIMES else ("", 1.0)
    number = np.format_float_positional(width / length, 3, fractional=False, trim="-")
    return f"{number} {unit.removesuffix('s') if number == '1' else unit}".strip()
