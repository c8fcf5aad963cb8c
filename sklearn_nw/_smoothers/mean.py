"""The estimate of Nadaraya (1964) and Watson (1964), with a rule for empty windows.

f(q) = Σ_i a_i y_i,    a_i = w_i K(u_i) / Σ_j w_j K(u_j)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._engines.brute import Brute
from .._engines.columns import WeightedColumns
from .._engines.contract import TOLERANCE, EngineResult
from .._engines.plan import Engines
from .._metrics.base import Coincident
from .._metrics.features import describe_features
from .._metrics.mixed import Mixed
from .._utils.arrays import (
    CACHE_CELLS,
    SMALLEST,
    Array,
    Bandwidth,
    Index,
    gap_patterns,
    put,
    ratio,
)
from .._utils.sums import Sums
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Keys, Queries
from .._weights.window import Window

ON_EMPTY = ("nearest", "mean", "nan", "raise")


def leave_unanswered(
    result: Array, empty: Array, on_empty: str, bandwidth: Bandwidth
) -> None:
    """Set the results of empty windows to NaN if that is asked for, or raise."""
    if on_empty != "nan" and empty.any():
        raise ValueError(
            f"No training row has weight for {empty.sum()} of {len(empty)} queries at "
            f"bandwidth={bandwidth}. Widen the bandwidth or set on_empty='nearest'."
        )
    result[empty] = np.nan


class AttentionBlock(NamedTuple):
    """The attention weights of a block of queries. Each row sums to 1."""

    rows: Index
    """The block's positions among all the queries."""
    queries: Queries
    keys: Index
    weights: Array
    radius: Array | None
    log_scale: Array | float
    mass: Array
    """The total weight, in units of ``exp(log_scale)``."""


@dataclass(frozen=True)
class Smoother:
    """The kernel-weighted mean of the keys' values under a window."""

    keys: Keys
    window: Window
    on_empty: str = "nearest"
    algorithm: str = "auto"
    tolerance: float = field(default=TOLERANCE, kw_only=True)

    @cached_property
    def engines(self) -> Engines:
        return Engines(self.keys, self.window, self.algorithm, self.tolerance)

    def engine_for(self, queries: Queries) -> Any:
        """Return the engine that estimates at these queries."""
        return self.engines.choose(queries)

    def sums(self, queries: Queries, weighted: WeightedColumns) -> EngineResult:
        """Sum the columns; redo pair by pair what exceeds the engine's tolerance."""
        result = self.engines.choose(queries).sums(queries, weighted)
        if len(inaccurate := np.flatnonzero(result.error > self.tolerance)):
            rest = queries.take(inaccurate)
            exact = self.engines.choose(rest, pairwise=True)
            put(result.sums, inaccurate, exact.sums(rest, weighted).sums)
        return result

    @cached_property
    def y_offset(self) -> Array:
        """The point of the values' range that is nearest to 0. Sums are about it."""
        values = self.keys.values
        return np.clip(0.0, values.min(axis=0), values.max(axis=0))

    @cached_property
    def columns(self) -> WeightedColumns:
        return WeightedColumns(self.keys.weights, self.keys.values - self.y_offset)

    @property
    def depth(self) -> int:
        """The numbers that are held for each pair of a query and a key."""
        return 1

    def predict(self, queries: Queries) -> Array:
        """Return the estimate of each value column."""
        return self.with_fallback(
            queries, lambda smoother, part: smoother.estimate(part)
        )

    def estimate(self, queries: Queries) -> tuple[Array, Array]:
        """Return the (queries, values) estimates, and which windows are empty."""
        if self.window.is_flat and queries.exclusion is None:
            total = self.columns.columns.sum(axis=0)
            sums = Sums(0.0, np.tile(total, (len(queries), 1)))
            return sums.means() + self.y_offset, sums.empty
        result = self.sums(queries, self.columns)
        means, empty = result.sums.means() + self.y_offset, result.sums.empty
        # Where the engine has found the nearest key, no fallback need look for it.
        known = np.flatnonzero(empty & (result.nearest >= 0))
        if len(known) and self.on_empty == "nearest" and self.keys.weights.all():
            means[known], empty[known] = self.keys.values[result.nearest[known]], False
        return means, empty

    def per_query(
        self,
        queries: Queries,
        statistic: Callable[[Smoother, AttentionBlock], Array],
        shape: tuple[int, ...],
    ) -> Array:
        """Compute a statistic of each query's attention weights, in bounded memory.

        The statistic receives the smoother that gave the weights: this or a fallback.
        """

        def compute(smoother: Smoother, part: Queries) -> tuple[Array, Array]:
            result = np.empty((len(part), *shape))

            def store(attention: AttentionBlock) -> None:
                result[attention.rows] = statistic(smoother, attention)

            return result, smoother.attend(part, store)

        return self.with_fallback(queries, compute)

    def attend(
        self,
        queries: Queries,
        visit: Callable[[AttentionBlock], None],
        engine: Brute | None = None,
    ) -> Array:
        """Call ``visit`` on each block of attention; return which windows are empty."""
        empty = np.empty(len(queries), dtype=bool)

        engine = engine or self.engines.choose(queries, pairwise=True)

        def normalise(rows: Index, part: Queries, keys: Index) -> None:
            log_scale, weights, radius = engine.weigher(part)(keys)
            weights = weights * self.keys.weights[keys]
            mass = weights.sum(axis=1)
            empty[rows] = mass == 0
            shares = ratio(weights, mass[:, None])
            visit(AttentionBlock(rows, part, keys, shares, radius, log_scale, mass))

        engine.for_each_block(queries, normalise, 2 * CACHE_CELLS // self.depth)
        return empty

    def key_weights(self, attention: AttentionBlock) -> Array:
        """Return the weights that, times the values, give the estimate."""
        return attention.weights

    def predict_with_norms(
        self, queries: Queries, shares: Array
    ) -> tuple[Array, Array]:
        """Return the estimates Σ l y, and the norm of the weights l on the rows.

        ``shares`` holds the sum of the squared shares of each key's rows.
        """
        result = self.with_fallback(
            queries, lambda smoother, part: smoother.with_squares(part, shares)
        )
        return result[:, :-1], np.sqrt(result[:, -1:])

    def with_squares(self, queries: Queries, shares: Array) -> tuple[Array, Array]:
        """As ``estimate``, with the squared norm of the weights as a last column."""
        weights, values = self.keys.weights, self.keys.values - self.y_offset
        columns = WeightedColumns(weights, values, WeightedColumns(weights**2 * shares))
        sums = self.sums(queries, columns).sums
        return np.hstack(
            [sums.means() + self.y_offset, sums.mean_squares()]
        ), sums.empty

    def with_fallback(
        self,
        queries: Queries,
        compute: Callable[[Smoother, Queries], tuple[Array, Array]],
    ) -> Array:
        """Return the result of ``compute``, with empty windows filled by ``on_empty``.

        ``compute`` takes a smoother and queries, and returns a result and its empty
        rows.
        """
        gapped = self.window.metric.per_feature and np.isnan(queries.points).any()
        if gapped and not self.masks_gaps:
            results, order = [], []
            for smoother, rows, part in self._split_by_gaps(queries):
                results.append(smoother.with_fallback(part, compute))
                order.append(rows)
            return np.concatenate(results)[np.argsort(np.concatenate(order))]
        result, empty = compute(self, queries)
        if not empty.any():
            return result
        if self.fallback is not None:
            result[empty] = self.fallback.with_fallback(queries.take(empty), compute)
        else:
            leave_unanswered(result, empty, self.on_empty, self.window.bandwidth)
        return result

    @property
    def masks_gaps(self) -> bool:
        """Whether one call can serve queries with different patterns of gaps."""
        return self.window.metric.plain_power is None

    def _split_by_gaps(
        self, queries: Queries
    ) -> Iterator[tuple[Smoother, Array, Queries]]:
        """Yield a smoother for each kind of gaps, with its positions and queries."""
        gaps = np.isnan(queries.points)
        if self.for_gaps.masks_gaps:
            gapped = gaps.any(axis=1)
            for smoother, rows in ((self, ~gapped), (self.for_gaps, gapped)):
                if rows.any():
                    yield smoother, np.flatnonzero(rows), queries.take(rows)
            return
        filled = replace(queries, points=np.nan_to_num(queries.points))
        for unused, rows in gap_patterns(gaps):
            window = self.window.without(unused)
            without = replace(self, window=window)
            yield without if unused.any() else self, rows, filled.take(rows)

    @cached_property
    def for_gaps(self) -> Smoother:
        """The same smoother for queries with gaps, where the keys had none."""
        features = describe_features(self.keys.points, self.keys.weights, {})
        window = replace(self.window, metric=Mixed(2.0, features))
        return replace(self, window=window)

    @cached_property
    def fallback(self) -> Smoother | None:
        """The smoother that answers where this one's window is empty."""
        window, rule, algorithm = self.window, self.on_empty, self.algorithm
        nearest = replace(window, kernel=CONSTANT, n_neighbors=1, span=None)
        if window.kernel.decay and window.metric.always_finite and not window.causal:
            # Such a window is never empty: its distances overflowed.
            return Smoother(self.keys, nearest.widened(1 / SMALLEST), "mean", algorithm)
        if rule == "nearest":
            keys = replace(self.keys, weights=np.maximum(self.keys.weights, SMALLEST))
            # Under a span, a rejected row is still the nearest, as in R's lowess.
            if window.ranked or self.keys.weights.all():
                return Smoother(keys, nearest, "mean", algorithm)
            # Robustness steps rejected the nearest rows, so look beyond them.
            return Smoother(keys, window.gaussian().widened(0.5), "mean", algorithm)
        if rule == "mean":
            everything = replace(nearest, metric=Coincident(), n_neighbors=None)
            return Smoother(self.keys, everything, "nan", algorithm)
        return None
