"""The short table that describes a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tables.schema import Schema, time_unit
from .._tables.times import TIMES
from .._training.held_out import HeldOut
from .._training.model import Model
from .._utils.arrays import SMALL_SAMPLE, Array
from .._utils.progress import stage
from .._weights.keys import Queries
from .forward import Refit, forward_scores
from .importances import importances
from .similar_rows import visit_row_weights

_PAIRS = 4e7
"""The most pairs that a summary weighs: all those of a table up to 6,000 rows."""

_MOST_LINES = 25
"""More features than this would not fit on a screen."""

_NO_SCORE = "none, as too few rows were held out. Fit again, or on more rows."

_LATER = (
    "Quote {:.3f} for later dates. The other scores hold only within the training\n"
    "period, where rows lie on both sides of a date."
)

_WHICH = (
    "Quote {:.3f} for rows like the training rows, such as a known subject's next,\n"
    "and {:.3f} for a new kind of row, such as a new subject's."
)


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
        Each feature's share of the rise in held-out error when it is shuffled.
        Precomputed distances and wide sparse X have none.
    importance_errors : ndarray of shape (n_features,) or None
        Their standard errors. An importance below two of them may be noise.
    cv_score : float
        R², or accuracy, on rows that were held out: what to expect on rows like them.
        It is NaN for learned heads that held too few out.
    cv_log_loss : float or None
        For classes, the log loss on those rows.
    cluster_score : float
        The same score on rows that were held out in whole clusters: what to expect on
        a new kind of row, such as a new subject's. With ``groups`` it is ``cv_score``.
        It is NaN if no clusters were held out, as of identical rows.
    forward_score : float or None
        The same score on the last eighth of the times, predicted from the rows before
        it: what to expect on later dates. It is None without a time feature.
    baseline_score, baseline_log_loss : float, and float or None
        What the mean, or the classes' base rates, score on the same rows.
    loo_score : float
        The leave-one-out R², or accuracy. It is optimistic if the fit was tuned.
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
    cluster_score: float
    forward_score: float | None
    baseline_score: float | None
    baseline_log_loss: float | None
    loo_score: float
    degrees_of_freedom: float | None
    effective_rows: float
    importances: Array | None
    importance_errors: Array | None
    n_rows: int
    n_rows_used: int
    _shows_subjects: bool = False
    _forward_baseline: float | None = None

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
        name = self.score_name[0].upper() + self.score_name[1:]
        plain = "the mean" if self.score_name == "R²" else "the base rates"
        score = f"{self.cv_score:.3f}, against {self.baseline_score:.3f} for {plain}"
        score = _NO_SCORE if np.isnan(self.cv_score) else score
        lines.append("")
        if self.forward_score is not None:
            lines.append(
                f"{name} on later dates: {self.forward_score:.3f}, against "
                f"{self._forward_baseline:.3f} for {plain} of the earlier rows"
            )
        lines.append(f"Cross-validated {self.score_name}: {score}")
        if self.cv_log_loss is not None:
            loss = f"{self.cv_log_loss:.3f}, against {self.baseline_log_loss:.3f}"
            lines.append(f"Cross-validated log loss: {loss} for {plain}")
        if not np.isnan(self.cluster_score):
            lines.append(f"{name} on new clusters: {self.cluster_score:.3f}")
        lines.append(f"Leave-one-out {self.score_name}: {self.loo_score:.3f}")
        if self.degrees_of_freedom is not None:
            lines.append(f"Degrees of freedom: {self.degrees_of_freedom:,.1f}")
        lines.append(f"Effective rows: {self.effective_rows:,.1f} of {self.n_rows:,}")
        if self.n_rows_used < self.n_rows:
            lines.append(
                f"These figures come from a sample of {self.n_rows_used:,} rows."
            )
        if self.forward_score is not None:
            lines += ["", _LATER.format(self.forward_score)]
        elif self._shows_subjects and self.cluster_score < self.cv_score - 0.03:
            lines += ["", _WHICH.format(self.cv_score, self.cluster_score)]
        return "\n".join(lines)


@stage(1)
def summarise(
    model: Model, names: list[str], schema: Schema, bandwidth: Any, refit: Refit
) -> Summary:
    """Return the summary. ``bandwidth`` is in the caller's units, or is None."""
    training, n_rows = model.training, model.training.keys.n_rows
    if n_rows < 2:
        raise ValueError("summary needs at least two training rows with weight.")
    model, settings = model.never_empty, model.given.settings
    rows = training.some_rows(max(int(_PAIRS // n_rows), SMALL_SAMPLE))
    queries, targets = training.row_queries(rows), training.targets[rows]
    estimates, weights = (model.estimate(queries), training.weights[rows])
    left_out = HeldOut(targets, estimates, weights).performance()
    self_weights, squares = np.empty((2, len(rows)))

    def record(block: slice, a: Array) -> None:
        self_weights[block] = a[np.arange(len(a)), rows[block]]
        squares[block] = np.vecdot(a, a)

    visit_row_weights(model, Queries(queries.points), record)
    shares = errors = widths = trace = None
    if training.has_features:
        shares, errors = map(np.copy, importances(model))
    if bandwidth is not None:
        trace = float(n_rows * self_weights.mean())
        widths = list(
            map(width_with_unit, np.broadcast_to(bandwidth, len(schema)), schema)
        )
        for j in settings.parametric:
            widths[j] = "parametric"
    cv = model.cv_scores() or left_out
    baseline = left_out if cv.baseline_score is None else cv
    clusters, cluster_score = model.by_cluster(), np.nan
    if clusters or training.groups is not None:
        cluster_score = (
            clusters.without_cluster.performance() if clusters else cv
        ).score
    if model.given.time and "forward" not in model.cache:
        model.cache["forward"] = forward_scores(model, schema, refit)
    forward, forward_baseline = model.cache.get("forward", (None, None))
    return Summary(
        features=names,
        kinds=[
            "cycle" if j in settings.periods else e["kind"]
            for j, e in enumerate(schema)
        ],
        widths=widths,
        score_name="accuracy" if settings.classes else "R²",
        cv_score=cv.score,
        cv_log_loss=cv.log_loss,
        cluster_score=cluster_score,
        forward_score=forward,
        baseline_score=baseline.baseline_score,
        baseline_log_loss=baseline.baseline_log_loss,
        loo_score=left_out.score,
        degrees_of_freedom=trace,
        effective_rows=float(np.median(1 / squares)),
        importances=shares,
        importance_errors=errors,
        n_rows=n_rows,
        n_rows_used=len(rows),
        _shows_subjects=bool(clusters and clusters.shows_subjects),
        _forward_baseline=forward_baseline,
    )


def width_with_unit(width: float, entry: dict[str, Any]) -> str:
    """Write a width to three digits, and for a time in a unit that suits it."""
    if np.isinf(width):
        return "ignored"
    unit, length = time_unit(width) if entry["kind"] in TIMES else ("", 1.0)
    number = np.format_float_positional(width / length, 3, fractional=False, trim="-")
    return f"{number} {unit.removesuffix('s') if number == '1' else unit}".strip()
