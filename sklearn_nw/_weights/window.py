"""The window: everything that decides how much weight a key gets from a query."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._metrics.base import Metric
from .._utils.arrays import ROUNDING, Array, Bandwidth, Index, ratio
from .._utils.sums import Tile
from .kernel_records import CONSTANT, GAUSSIAN, Kernel
from .keys import Keys, Queries


@dataclass(frozen=True)
class Window:
    """A metric, a kernel and a width. Its weights define the right answer."""

    metric: Metric
    kernel: Kernel
    bandwidth: Bandwidth
    n_neighbors: int | None = None
    span: int | float | None = None
    causal: bool = False
    """Whether only keys at or before the query count, along the first feature."""
    parametric: Array | None = None
    """The spread of each feature that is in a local line but not in the distance, and
    0 for the others."""

    def __post_init__(self) -> None:
        if self.parametric is not None and self.metric.per_feature:
            widths = np.where(self.parametric > 0, np.inf, self.bandwidth)
            object.__setattr__(self, "bandwidth", widths)

    @property
    def term_scales(self) -> Bandwidth:
        """The unit of each feature in a local polynomial; infinity leaves it out."""
        if self.parametric is None:
            return self.bandwidth
        return np.where(self.parametric > 0, self.parametric, self.bandwidth)

    @property
    def ranked(self) -> bool:
        """Whether a weight depends on the key's rank, so that all keys go together."""
        return self.n_neighbors is not None or self.span is not None

    @property
    def is_flat(self) -> bool:
        """Whether every query gives all the keys the same weight."""
        metric = self.metric
        finite = metric.per_feature and metric.always_finite
        flat = metric.is_flat or (
            self.kernel is CONSTANT and finite and not self.ranked
        )
        return flat and not self.causal

    def widened(self, factor: Bandwidth) -> Window:
        return replace(self, bandwidth=self.bandwidth * factor)

    def narrowed(self, factor: float) -> Window:
        """Shrink the window, whether a width or a count of rows sets its size."""

        def fewer(rows: Any) -> Any:
            if isinstance(rows, float):
                return factor * rows
            return rows and max(round(factor * rows), min(rows, 2))

        counts = {"span": fewer(self.span), "n_neighbors": fewer(self.n_neighbors)}
        return replace(self if self.span else self.widened(factor), **counts)

    def without(self, unused: Array) -> Window:
        """Take the ``unused`` features out of the distance and the local polynomial."""
        window = self.widened(np.where(unused, np.inf, 1.0))
        if self.parametric is None:
            return window
        return replace(window, parametric=np.where(unused, np.inf, self.parametric))

    def gaussian(self) -> Window:
        """Return the Gaussian window with these widths, and no rank or causality."""
        kernel = GAUSSIAN if self.metric.is_distance else self.kernel
        return Window(self.metric, kernel, self.bandwidth)

    def span_count(self, n_rows: Any) -> Any:
        """Return the rank of the key at the window's edge, or 0 without ``span``.

        ``n_rows``, and so the result, may be an array with an entry for each query.
        """
        if isinstance(self.span, float):
            return np.maximum(2, np.int64(min(self.span, 1.0) * n_rows + ROUNDING))
        return self.span or 0

    @property
    def span_stretch(self) -> float:
        """The factor by which a share above 1 widens the radius, as in R's loess."""
        return max(self.span, 1.0) ** 0.5 if isinstance(self.span, float) else 1.0

    def distances(self, queries: Queries, keys: Keys, chosen: Index) -> Array:
        """Return the scaled distances, infinite for keys that are left out."""
        points = keys.points[chosen]
        u = self.metric.distances(queries.points, points, self.bandwidth)
        if self.causal:
            u[points[:, 0] > queries.points[:, :1]] = np.inf
        if left_out := queries.left_out(chosen):
            left_out.hide(u, np.inf)
        return u

    def weigh(self, queries: Queries, keys: Keys, chosen: Index) -> Tile:
        """Return the kernel weights on the chosen keys, before sample weights."""
        u = self.distances(queries, keys, chosen)
        left_out = queries.left_out(chosen)
        if self.ranked:
            counts = np.broadcast_to(keys.counts[chosen], u.shape)
            counts = left_out.remaining(counts) if left_out else counts
            n_hidden = queries.exclusion.n_rows if queries.exclusion else 0
            tile = self._weigh_ranked(u, counts, keys.n_rows - n_hidden)
        else:
            tile = self.kernel.weigh(u)
        if left_out:
            left_out.thin(tile.weights)
        return tile

    def _weigh_ranked(self, u: Array, counts: Array, n_rows: Any) -> Tile:
        """Weigh distances under ``span`` and ``n_neighbors``, among ``n_rows`` rows."""
        radius = None
        if self.span is not None:
            radius = (
                kth_smallest(u, counts, self.span_count(n_rows)) * self.span_stretch
            )
        if self.n_neighbors is not None:
            tied, share = keep_nearest(u, counts, self.n_neighbors)
        if radius is not None:
            with np.errstate(divide="ignore", over="ignore"):
                np.divide(u, radius[:, None], out=u, where=u > 0)
        log_scale, weights, _ = self.kernel.weigh(u)
        if self.n_neighbors is not None:
            weights[tied] *= share
        return Tile(log_scale, weights, radius)


def kth_smallest(u: Array, counts: Array, k: Any) -> Array:
    """Return each row's k-th smallest entry, each counted ``counts`` times.

    A row with fewer than k finite entries gives its largest, or 0 if it has none.
    """
    most = int(np.max(k))
    last = min(most, u.shape[1]) - 1
    if most == 1:
        edge = u.min(axis=1)
    elif most <= 8:  # a few passes are several times faster than a partition
        rest, rows, (edge, reached) = u.copy(), np.arange(len(u)), np.zeros((2, len(u)))
        for _ in range(last + 1):
            at = rows, rest.argmin(axis=1)
            edge, reached = np.where(reached < k, rest[at], edge), reached + counts[at]
            rest[at] = np.inf
    elif counts.max() == 1 and np.min(k) == most:
        edge = np.partition(u, last, axis=1)[:, last]
    else:
        rows = np.arange(len(u))[:, None]
        near = np.argpartition(u, last, axis=1)[:, : last + 1]
        near = near[rows, np.argsort(u[rows, near], axis=1)]
        reached = np.cumsum(counts[rows, near], axis=1)
        rank = (reached < np.reshape(k, (-1, 1))).sum(axis=1, keepdims=True)
        edge = u[rows, near[rows, np.minimum(rank, last)]][:, 0]
    short = np.flatnonzero(edge == np.inf)
    largest = u[short].max(axis=1, where=u[short] < np.inf, initial=-np.inf)
    edge[short] = np.where(largest > -np.inf, largest, 0.0)
    return edge


def keep_nearest(u: Array, counts: Array, k: int) -> tuple[tuple[Array, Array], Array]:
    """Move all but each row's k nearest keys to infinity, in place.

    Keys tied at the k-th distance share the places left. Returns their cells and
    the share of its weight that each keeps.
    """
    edge = kth_smallest(u, counts, k)
    rows, columns = np.divmod(np.flatnonzero(u <= edge[:, None]), u.shape[1])
    near, copies = u[rows, columns], counts[rows, columns]
    tied = near == edge[rows]
    places = k - np.bincount(rows, copies * ~tied, len(u))
    share = np.minimum(ratio(places, np.bincount(rows, copies * tied, len(u))), 1.0)
    u.fill(np.inf)
    u[rows, columns] = near
    return (rows[tied], columns[tied]), share[rows[tied]]
