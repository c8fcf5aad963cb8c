"""Warnings that a fit was misled, as by outliers or by dependent rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.validation_set import ValidationSet
from .._smoothers.mean import Smoother
from .._training.rows import Training
from .._utils.arrays import (
    ROUNDING,
    SMALL_SAMPLE,
    SUBSET,
    Array,
    sample,
    weighted_median,
)
from .._utils.threads import serial_blas
from .._utils.validation import warn_unreliable
from .._weights.exclusion import LeaveGroupOut
from .._weights.keys import Queries
from .smoother import smoother_of

_FEWEST_SUBJECTS = 10
"""A feature with fewer distinct values is not taken for a subject's identifier."""

_CANDIDATES = 3
"""The number of the most relevant features that are tested as identifiers."""

_LOST_SCORE = 0.3
"""The fall in R², from new rows to new subjects, that is worth a warning."""

_FEWEST_POINTS = 30
"""A shorter series cannot show correlated noise."""


def warn_if_summed(training: Training, label: str) -> None:
    """Warn if the only feature is a category with one weighted row for each level."""
    if training.n_features > 1 or not training.settings.categorical:
        return
    one_each = 1 < training.duplicates.draws.sum() == len(training.levels[0])
    if one_each and not np.isin(training.given_weights, (0, 1)).all():
        warn_unreliable(
            f"Each level of {label} has one weighted row, so nothing tells their "
            "differences from noise, and all get about the mean. Give the rows that "
            "were summed up; or, if the values are exact, give a Nadaraya-Watson "
            "estimator a bandwidth, such as 0.1."
        )


def warn_if_outliers(training: Training, explained: Array | None = None) -> None:
    """Warn if outliers move the mean of y by over half the others' deviation.

    The validation keys in the mask ``explained`` are not outliers to the model.
    """
    raw, excess = training.validation_keys.keys, training.excess
    if explained is not None:
        excess[explained] = 0
    if np.abs(np.average(excess, axis=0, weights=raw.weights)).max() > 0.5:
        key, target = np.unravel_index(np.abs(excess).argmax(), excess.shape)
        row = training.row_of_validation_key[key]
        warn_unreliable(
            f"y has wild values, such as {training.values[row, target]:g} at position "
            f"{row}, that move the mean by over half the spread of the others. If they "
            "are errors, correct or drop them, or use NadarayaWatsonRegressor with "
            "robust_steps=3."
        )


def warn_if_steps_erase_the_signal(training: Training, robustness: Array) -> None:
    """Warn if most of y is one value, and the robustness steps reject the rest."""
    keys, weights = training.keys, training.weights
    usual = training.values == weighted_median(keys.values, keys.weights)
    for is_usual in usual.T:
        others = ~is_usual & (weights > 0)
        n_rejected = np.count_nonzero(robustness[others] == 0)
        mostly_one_value = weights[others].sum() < weights.sum() / 2
        if mostly_one_value and n_rejected > max(others.sum() / 2, 2):
            warn_unreliable(
                f"Most of y is one value, and the robustness steps took {n_rejected} "
                f"of the {others.sum()} other rows for outliers, so the fit hardly "
                "leaves that value. For a rate or a count, use robust_steps=0."
            )
            return


@serial_blas()
def warn_if_dependent(
    training: Training, choice: Hyperparameters, labels: list[str]
) -> None:
    """Warn if leave-one-out has overfitted a subject's rows, or correlated noise."""
    if not training.metric.has_slopes or training.groups is not None:
        return
    if choice.robustness is not None:
        kept = choice.robustness > 0
        training = replace(training, given_weights=training.given_weights * kept)
    is_series = training.n_features == 1 and not training.settings.classes
    if subject := _subject_identifier(training, choice):
        j, single, grouped = subject
        warn_unreliable(
            f"{labels[j]} seems to identify a subject: the fit explains "
            f"{1 - single:.0%} of the variance with the rows that share its value, and "
            f"{max(1 - grouped, 0):.0%} without them. To predict new subjects, pass "
            "each row's subject to fit as groups."
        )
    elif is_series and _follows_noise(training, choice):
        warn_unreliable(
            f"The width learned along {labels[0]} is so narrow that noisy values "
            "come back almost unchanged, as happens when the noise is correlated. "
            "Use bandwidth='correlated', or give a bandwidth or span."
        )


def _subject_identifier(
    training: Training, choice: Hyperparameters
) -> tuple[int, float, float] | None:
    """Find a feature whose repeated values the fit has memorised.

    Return its position, 1 - R² from leaving out one row, and 1 - R² from leaving out
    all the rows that share that row's value.
    """
    points, settings = training.keys.points, training.settings
    candidates: list[int] = []
    for j in np.argsort(-training.spread / choice.bandwidth).tolist():
        if len(candidates) == _CANDIDATES or not training.spread[j]:
            break
        counts = np.unique(points[~np.isnan(points[:, j]), j], return_counts=True)[1]
        # A category with few, large levels is more likely a place or a kind.
        is_category, n_cells = j in settings.categorical, counts.sum()
        fewest = max(_FEWEST_SUBJECTS, np.sqrt(len(points)) * is_category)
        if fewest <= len(counts) <= 0.7 * n_cells and counts.max() <= n_cells / 8:
            candidates.append(j)
    if not candidates or training.duplicates.is_lookup_table:
        return None
    rows = training.validation.coarse
    smoother = replace(
        smoother_of(training, choice), keys=rows.keys, on_empty="nearest"
    )

    def squares(fit: Smoother, held_out: ValidationSet) -> Array:
        residuals = fit.predict(held_out.queries) - rows.targets
        return rows.shares * (residuals**2).sum(axis=1)

    by_row = squares(smoother, rows)
    # The widths were tuned on single rows, which by Akaike's rule lowers that error.
    optimism = 2 * training.n_features / training.duplicates.draws.sum()
    for j in candidates:
        values = np.unique(points[:, j], return_inverse=True, equal_nan=False)[1]
        by_value = replace(rows, exclusion=LeaveGroupOut.of_keys(values))
        by_group, values = squares(smoother, by_value), values[rows.held_out]
        # A few values may be special codes, so the 5% that lose most do not count.
        rises = np.bincount(values, by_group - by_row)
        kept = rises[values] < np.quantile(rises, 0.95, method="lower")
        if not kept.any():
            continue
        y, shares = rows.targets[kept], rows.shares[kept]
        total = shares @ ((y - shares @ y / shares.sum()) ** 2).sum(axis=1) + ROUNDING
        single, grouped = by_row[kept].sum() / total, by_group[kept].sum() / total
        if grouped < max(single + optimism + _LOST_SCORE, 1.5 * (single + optimism)):
            continue
        # A real feature with big steps loses that much too, but the other features make
        # up for it. They cannot replace a subject's own rows.
        if grouped < 0.9 and training.metric.per_feature:
            window = smoother.window.without(np.arange(training.n_features) == j)
            without = squares(replace(smoother, window=window), by_value)
            if without[kept].sum() / total < single + optimism + _LOST_SCORE / 2:
                continue
        return j, single, grouped
    return None


def _follows_noise(training: Training, choice: Hyperparameters) -> bool:
    """Whether the series is noisy, and yet each row mostly predicts itself."""
    x, y = training.keys.points[:, 0], training.validation.keys.values
    if len(x) < _FEWEST_POINTS or not (np.diff(x) > 0).all():
        return False
    i = 3 + sample(len(x) - 6, SMALL_SAMPLE)

    def off_chord(lag: int) -> Array:
        """Return the points' squared distances from their neighbours' chord."""
        share = ((x[i] - x[i - lag]) / (x[i + lag] - x[i - lag]))[:, None]
        return (y[i] - (1 - share) * y[i - lag] - share * y[i + lag]) ** 2

    # On a smooth curve, a point is far closer to its neighbours' chord than to either.
    if np.median(off_chord(1)) <= 0.2 * np.median((y[i] - y[i - 1]) ** 2) + ROUNDING**2:
        return False
    # Independent noise is as far from a long chord as from a short one, within about
    # 3.5 / √n in the logarithm. The largest are left out, since a jump is not noise.
    near, far = (np.sort(off_chord(lag), 0)[: -len(i) // 4].sum() for lag in (1, 3))
    if far <= near * np.exp(7 / np.sqrt(len(i))):
        return False
    # Second differences that repeat are a season, which a narrow window rightly
    # follows.
    bends = np.diff(y[:SUBSET, 0], 2)
    products = np.correlate(bends, bends, "full")[len(bends) - 1 :]
    if products[4:].max() > 0.4 * products[0]:
        return False
    smoother = replace(smoother_of(training, choice), on_empty="nearest")
    rows = training.validation.coarse
    targets = training.keys.values[rows.held_out]
    fitted, left_out = (
        np.sum(((smoother.predict(q) - targets) * rows.y_scale) ** 2)
        for q in (Queries(rows.queries.points), rows.queries)
    )
    # The ratio of the two residuals is 1 less the row's own weight.
    return bool(fitted < 0.55**2 * left_out)
