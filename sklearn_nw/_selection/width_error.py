"""The leave-one-out error of a window as its width, and a polynomial's ridge, vary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg import orth

from .._engines.contract import SEARCH_TOLERANCE, TOLERANCE
from .._engines.polynomial_columns import Terms
from .._smoothers.mean import Smoother
from .._smoothers.moments import SAFEGUARDS
from .._smoothers.polynomial import ROUGH_MOMENTS, LocalPolynomial
from .._utils.arrays import MEMORY_CELLS, SUBSET, TINY, Bandwidth, evenly_spaced, ratio
from .._weights.kernel_records import CONSTANT
from .._weights.window import Window
from .line_search import line_search
from .validation_set import ValidationSet

_EXACT_KEYS = SUBSET // 2
"""Up to this many keys, approximate sums save little and would move the widths."""


def rule_that_never_fails(on_empty: str) -> str:
    """Return an ``on_empty`` that always gives an estimate, for scoring a window."""
    return "nearest" if on_empty == "nearest" else "mean"


@dataclass(eq=False)
class LooCriterion:
    """Maps the logarithm of a factor on the bandwidth to the leave-one-out error."""

    validation: ValidationSet
    window: Window
    on_empty: str
    degree: int = 0
    alpha: float | None = 0.0
    """With None, each factor gets its best ridge."""
    free: Any = True
    """The mask of the features that the factor applies to."""
    tolerance: float = TOLERANCE
    """The tolerance of a local mean's sums."""

    def __post_init__(self) -> None:
        self._errors: dict[float, float] = {}
        self._alphas: dict[float, float] = {}
        self._log_alpha = 0.0

    def __call__(self, log_factor: float) -> float:
        if log_factor not in self._errors:
            rows, window = self._rows, self.window_at(log_factor)
            on_empty = rule_that_never_fails(self.on_empty)
            smoother = Smoother(rows.keys, window, on_empty, tolerance=self.tolerance)
            if self.degree:
                error, self._alphas[log_factor] = self._polynomial_error(smoother)
            else:
                error = rows.error(smoother.predict(rows.queries))
            self._errors[log_factor] = error
        return self._errors[log_factor]

    def at(self, bandwidth: Bandwidth) -> LooCriterion:
        """Return the error for factors on another bandwidth."""
        return replace(self, window=replace(self.window, bandwidth=bandwidth))

    def approximate(self) -> LooCriterion:
        """Return this error from faster sums of three digits, where those are enough.

        They are not enough for the log loss, which depends on probabilities near 0.
        """
        exact = self.validation.classes or len(self.validation.keys) <= _EXACT_KEYS
        return self if exact else replace(self, tolerance=SEARCH_TOLERANCE)

    def of_mean(self) -> LooCriterion:
        """Return the error of a local mean, whose widths are a polynomial's start.

        A mean of y cannot see a slope that varies. But let r be the residual of y from
        one line in the parametric features x. The local mean of r x is the local
        slope's distance from that line's, so those products become further targets.
        """
        rows, parametric = self.validation, self.window.parametric
        if parametric is not None and self.degree:
            used = (parametric > 0) & (parametric < np.inf)
            x = rows.keys.points[:, used] / parametric[used]
            x = np.nan_to_num(x - np.nanmedian(x, axis=0)).clip(-5, 5)
            # Orthogonal columns, so that features that are alike do not count twice.
            design = orth(np.column_stack([np.ones(len(x)), x]))
            r = rows.keys.values - design @ (design.T @ rows.keys.values)
            values = (design[:, :, None] * r[:, None]).reshape(len(r), -1)
            values = ratio(values, np.sqrt(values.var(axis=0).sum()))
            rows = replace(rows, keys=replace(rows.keys, values=values)).coarse
        return replace(self, validation=rows, degree=0)

    def window_at(self, log_factor: float) -> Window:
        """Return the window with its free widths times ``exp(log_factor)``."""
        factor = np.exp(log_factor * self.free)
        return self.window.widened(factor if np.ndim(factor) else float(factor))

    def choice_at(self, log_factor: float) -> tuple[Any, float]:
        """Return the bandwidth and the ridge at a factor."""
        alpha = self.alpha or 0.0
        if self.degree and self.alpha is None:
            self(log_factor)
            alpha = self._alphas[log_factor]
        return self.window_at(log_factor).bandwidth, alpha

    @property
    def factor_matters(self) -> bool:
        """Whether the widths' size matters. A span or a flat kernel sees ratios."""
        sees_size = self.window.kernel is not CONSTANT and self.window.span is None
        return sees_size or not np.all(self.free)

    def factor_range(self) -> tuple[float, float] | None:
        """Return log factors at which windows hold the nearest key and all the keys.

        None means that no factor can matter.
        """
        if not self.factor_matters:
            return None
        rows, window = self.validation, self.window
        if not np.all(self.free):
            window = window.widened(np.where(self.free, 1.0, np.inf))
        queries = rows.queries.take(evenly_spaced(len(rows.queries), 48))
        u = window.distances(queries, rows.keys, slice(0, len(rows.keys)))
        if not window.metric.is_distance:
            u = np.sqrt(u - u.min(axis=1, keepdims=True, initial=1 / TINY))
        u[~(u > 0)] = np.inf
        u.sort(axis=1)
        u = u[u[:, 0] < np.inf]
        if not len(u):
            return None
        # From below most nearest keys, to where even the far ones weigh almost alike.
        near, last = np.quantile(u[:, 0], 0.2), np.isfinite(u).sum(axis=1) - 1
        far = np.median(u[np.arange(len(u)), (0.95 * last).astype(int)])
        # The odd constants keep the grid off the distances themselves, where a compact
        # kernel would tip on a rounding error.
        kernel = window.kernel
        share = 0.713 if kernel.compact else 0.107 * min(kernel.width_factor(1), 1.0)
        return float(np.log(share * near)), float(np.log(4.31 * far))

    @cached_property
    def terms(self) -> Terms:
        points = self.validation.subset(SUBSET).keys.points
        space = points, self.window.metric, self.window.term_scales
        return Terms(*space, self.degree, SAFEGUARDS.most_levels)

    @cached_property
    def _rows(self) -> ValidationSet:
        """The rows that are scored. A polynomial holds all their moments at once."""
        rows = self.validation
        most = (
            max(MEMORY_CELLS // (1 + self.terms.size) ** 2, 16)
            if self.degree
            else np.inf
        )
        return rows if len(rows.queries) <= most else rows.holding_out(int(most))

    def _polynomial_error(self, mean: Smoother) -> tuple[float, float]:
        """Return the error under the mean's window, and the ridge that gave it."""
        rows = self._rows
        alpha = 1e-4 if self.alpha is None else self.alpha
        local = LocalPolynomial(
            mean.keys, mean.window, mean.on_empty, degree=self.degree, alpha=alpha
        )
        if self.alpha is not None:
            return rows.error(local.predict(rows.queries)), alpha
        moments, _ = local.solve(rows.queries, tolerance=ROUGH_MOMENTS)
        if (empty := moments.empty).any():
            fallbacks = mean.predict(rows.queries.take(empty))
            moments.y[empty] = fallbacks - local.y_offset

        def ridge(log: float) -> float:
            """Bound the ridge between a negligible one and one that leaves the mean."""
            return float(np.clip(np.exp(log), 1e-8, 1e4))

        @cache
        def error(log: float) -> float:
            inverse, _ = moments.inverse(
                ridge(log), local.safeguards, local.terms.n_axes
            )
            return rows.error(moments.estimate(inverse) + local.y_offset)

        # Neighbouring widths want similar ridges, so each starts from the last.
        best = line_search(error, self._log_alpha, self._log_alpha, 1.0, gain=1e-4)
        self._log_alpha = float(np.clip(best, -8.0, 4.0))
        return error(best), ridge(best)


class SpanCriterion(LooCriterion):
    """Maps the logarithm of the span, as a share of the rows, to the error there."""

    def window_at(self, log_factor: float) -> Window:
        return replace(self.window, span=float(np.exp(log_factor)))
