"""Checked rows as keys: to predict from, and to validate on."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._selection.copies import near_copies
from .._selection.draws import count_draws
from .._selection.search import Hyperparameters
from .._selection.spread import robust_spread
from .._selection.validation_set import ValidationSet
from .._selection.width_error import WidthError
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array, Bandwidth, Index, sample
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut
from .._weights.keys import Keys, Queries, merge_rows, with_canonical_codes
from .settings import Settings, make_window


class Training:
    """Training rows, merged into keys under the metric that the settings ask for."""

    def __init__(
        self,
        X: Any,
        values: Array,
        weights: Array,
        settings: Settings,
        groups: Array | None = None,
        heaviest: float | None = None,
        like: Array | None = None,
    ) -> None:
        """Take the rows.

        Shards must weigh alike. So they give the ``heaviest`` weight in any of them,
        and describe their features by the same rows ``like``.
        """
        self.settings, self.n_features, self.groups = settings, X.shape[1], groups
        described = (X, weights) if like is None else (like, np.ones(len(like)))
        self.window = make_window(settings, *described)
        self.metric = self.window.metric
        # A power of two keeps sums and squares in range and changes no ratio.
        scale = np.ldexp(1.0, 1 - np.frexp(heaviest or weights.max())[1])
        self._X, self.values, self.given_weights = X, values, weights
        self.points = self.metric.key_points(X, weights > 0)
        self.weights = weights * scale
        self.keys, self.key_of_row = self._merge(values)
        """The key that each row was merged into, or -1 for a row without weight."""
        if listed := settings.parametric:
            units = np.zeros(self.n_features)
            units[listed] = np.where(self.spread > 0, self.spread, np.inf)[listed]
            self.window = replace(self.window, parametric=units)

    def _merge(self, values: Array) -> tuple[Keys, Array]:
        rows, categorical = (values, self.weights), self.settings.categorical
        if not categorical:
            return merge_rows(self.points, *rows)
        keys, key_of_row = merge_rows(
            with_canonical_codes(self.points, *rows, categorical), *rows
        )
        keys.points[key_of_row[self.weights > 0]] = self.points[self.weights > 0]
        return keys, key_of_row

    @cached_property
    def share_of_key(self) -> Array:
        """Each row's share of its key's weight."""
        return self.weights / self.keys.weights[self.key_of_row]

    @cached_property
    def squared_shares(self) -> Array:
        """The sum of those shares' squares, for each key."""
        return np.bincount(self.key_of_row + 1, self.share_of_key**2)[1:]

    @cached_property
    def row_exclusion(self) -> Exclusion:
        """What each of the caller's rows leaves out in ``loo_predict``."""
        if self.groups is not None:
            return LeaveGroupOut.of_rows(self.groups, self.key_of_row, self.weights)
        return LeaveSelfOut(self.key_of_row, 1.0 - self.share_of_key)

    def row_queries(self, rows: Index) -> Queries:
        """Return some of the caller's rows as queries that do not see themselves."""
        points = self.metric.as_queries(self.points[rows])
        return Queries(points, self.row_exclusion.take(rows))

    def left_out(self, chosen: Index) -> Queries:
        """Return some validation keys as queries that do not see their copies."""
        keys, source, exclusion = self.validation_keys
        exclusion = exclusion.take(chosen)
        if isinstance(self.row_exclusion, LeaveGroupOut):  # keys may have been split
            groups, own = exclusion.units, source[chosen]
            exclusion = replace(self.row_exclusion, groups=groups, own_keys=own)
        return Queries(self.metric.as_queries(keys.points[chosen]), exclusion)

    def some_rows(self, size: int) -> Array:
        """Pick at most ``size`` rows with weight, whatever order they came in."""
        rows = np.flatnonzero(self.weights)
        in_order = rows[np.argsort(self.key_of_row[rows], kind="stable")]
        return in_order[sample(len(rows), size)]

    @cached_property
    def draws(self) -> Array:
        """How many independent rows each key stands for."""
        copies, weights = self.keys.counts, self.given_weights
        if (weights % 1 == 0).all() and weights.max() < 2**53 / len(weights):
            copies = np.bincount(self.key_of_row + 1, weights)[1:].astype(np.int64)
        return count_draws(
            self.keys, copies, self.settings.categorical, self.settings.classes
        )

    @cached_property
    def validation_keys(self) -> tuple[Keys, Array, Exclusion]:
        """The keys to validate on, the model's key behind each, and their exclusion."""
        if self.groups is None:
            return self.keys, np.arange(len(self.keys)), self._copies_exclusion()
        # A key that several groups share is split, so that each part has one group.
        used, n_groups = self.key_of_row >= 0, self.groups.max() + 1
        pair_of_row = self.key_of_row[used] * n_groups + self.groups[used]
        pairs, part = np.unique(pair_of_row, return_inverse=True)
        source, groups = np.divmod(pairs, n_groups)
        weights, counts = np.bincount(part, self.weights[used]), np.bincount(part)
        keys = replace(self.keys.take(source), weights=weights, counts=counts)
        return keys, source, LeaveGroupOut.of_keys(groups)

    def _copies_exclusion(self) -> Exclusion:
        """Let a key leave out one draw, so that no row is predicted by its copies."""
        spread = self.spread * (self.metric.has_slopes or not self.metric.is_distance)
        groups = near_copies(
            self.keys, spread, self.settings.categorical, self.settings.classes
        )
        if groups is not None:
            return LeaveGroupOut.of_keys(groups)
        return LeaveSelfOut.of_keys(1 - 1 / self.draws)

    @cached_property
    def validation(self) -> ValidationSet:
        keys, _, exclusion = self.validation_keys
        return ValidationSet.of(keys, self.metric, exclusion, self.settings.classes)

    def changed(self, **arguments: Any) -> Training:
        """Return the same rows but for these arguments, such as ``weights``."""
        same = dict(X=self._X, values=self.values, weights=self.given_weights)
        same.update(settings=self.settings, groups=self.groups)
        return Training(**same | arguments)

    @cached_property
    def spread(self) -> Array:
        return robust_spread(self.keys.points, self.settings.kinds, self.draws)

    @cached_property
    def levels(self) -> dict[int, Array]:
        """The codes that occur in each category."""
        return {j: np.unique(self.keys.points[:, j]) for j in self.settings.categorical}

    def without(self, ignored: Array) -> tuple[Training, Array]:
        """Drop features, so that they cannot even tell copies apart; say which stay."""
        ignored = np.array(np.broadcast_to(ignored, self.n_features))
        if ignored.all():
            return self, np.arange(self.n_features)
        ignored[self.settings.parametric] = False
        if len(used := np.flatnonzero(~ignored)) == self.n_features:
            return self, used
        X, settings = self._X.take(used, axis=1), self.settings.of_features(used)
        return self.changed(X=X, settings=settings), used

    def narrowed(self, choice: Hyperparameters) -> tuple[Training, Hyperparameters]:
        """Drop the features whose width is infinite, here and in the choice."""
        training, used = self.without(choice.ignored)
        if training is self:
            return self, choice
        return training, choice._replace(bandwidth=np.asarray(choice.bandwidth)[used])

    def width_error(
        self, workers: Workers, alpha: float | None, bandwidth: Bandwidth = 1.0
    ) -> WidthError:
        """Return the error by which widths are chosen."""
        degree, window = self.settings.degree, replace(self.window, bandwidth=bandwidth)
        validation, on_empty = self.validation.with_log_loss(), self.settings.on_empty
        return WidthError(validation, window, on_empty, workers, degree, alpha)

    def smoother(self, choice: Hyperparameters) -> Smoother:
        settings = self.settings
        window = replace(
            self.window, bandwidth=choice.bandwidth, span=choice.span or settings.span
        )
        parts = self.keys, window, settings.on_empty, settings.algorithm
        if settings.degree:
            return LocalPolynomial(*parts, settings.degree, choice.alpha)
        return Smoother(*parts)
