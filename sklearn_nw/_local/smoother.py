"""The smoother of training rows under given hyperparameters, and its error."""

from __future__ import annotations

from dataclasses import replace

from .._selection.search import Hyperparameters
from .._selection.width_error import LooCriterion
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._training.rows import Training
from .._utils.arrays import Bandwidth


def without_ignored(
    training: Training, choice: Hyperparameters
) -> tuple[Training, Hyperparameters]:
    """Drop the features whose width is infinite, from the rows and from the choice."""
    training, used = training.without(choice.ignored)
    return training, choice.of_features(used)


def smoother_of(training: Training, choice: Hyperparameters) -> Smoother:
    """Return the local mean or polynomial that the settings and the choice define."""
    settings = training.settings
    window = replace(
        training.window, bandwidth=choice.bandwidth, span=choice.span or settings.span
    )
    parts = training.keys, window, settings.on_empty, settings.algorithm
    if settings.degree:
        return LocalPolynomial(
            *parts, settings.degree, choice.alpha, settings.safeguards
        )
    return Smoother(*parts)


def width_error(
    training: Training, alpha: float | None, bandwidth: Bandwidth = 1.0
) -> LooCriterion:
    """Return the leave-one-out error by which widths are chosen."""
    rows, settings = training.validation.with_log_loss(), training.settings
    window = replace(training.window, bandwidth=bandwidth)
    return LooCriterion(rows, window, settings.on_empty, settings.degree, alpha)
