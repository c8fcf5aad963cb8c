"""Many time series in one flat array, and the sums and quantiles within each.

The entries are sorted by series and then by time. Nothing is padded, so the cost is
linear in the entries, whatever the series' lengths, spacing and holes.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtbtrs
from scipy.sparse import csr_array

from .._utils.arrays import NEGLIGIBLE, Array, ratio


def group_quantiles(groups: Array, values: Array, level: float) -> Array:
    """Return the quantile of each value's group, which is interpolated between two."""
    order = np.argsort(values)
    ordered = values[order[np.argsort(groups[order], kind="stable")]]
    counts = np.bincount(groups)
    ranks = counts.cumsum() - counts + level * (counts - 1)
    return np.interp(ranks, np.arange(len(values)), ordered)[groups]


def shrunk(values: Array, precision: Array) -> Array:
    """Shrink each series' statistic towards the mean of all, over the last axis.

    ``precision`` is the weight of a series' own statistic, beside 1 for that mean.
    """
    shares = precision / (precision + 1)
    overall = ratio(np.vecdot(shares, values), shares.sum(axis=-1))
    return shares * values + (1 - shares) * overall[..., None]


class Panel:
    """The entries of some rows: their distinct pairs of a series and a time.

    The series are numbered from 0, and each has a row. Times are in usual steps.
    """

    def __init__(self, series: Array, times: Array) -> None:
        distinct, ranks = np.unique(times, return_inverse=True)
        codes, self.of_row = np.unique(
            series * len(distinct) + ranks, return_inverse=True
        )
        self.series, ranks = np.divmod(codes, len(distinct))
        self.times = distinct[ranks]
        self.counts = np.bincount(self.series)
        self.last = self.counts.cumsum() - 1
        self.first = self.last + 1 - self.counts
        self.lengths = self.times[self.last] - self.times[self.first] + 1
        self.gaps = np.diff(self.times, prepend=0.0)
        """The time since the entry before, which is infinite at a series' first."""
        self.gaps[self.first] = np.inf

    @cached_property
    def positions(self) -> Array:
        """The times with the series laid end to end, so that one search serves all."""
        starts = self.lengths.cumsum() - self.lengths - self.times[self.first]
        return self.times + starts[self.series]

    @cached_property
    def rows(self) -> Array:
        """A random row of each entry."""
        order = np.random.default_rng(0).permutation(len(self.of_row))
        return order[np.unique(self.of_row[order], return_index=True)[1]]

    def merged(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """Return each entry's weighted mean of its rows' values, and its weight."""
        summing = csr_array((weights, (self.of_row, np.arange(len(weights)))))
        totals = summing.sum(axis=1)
        return ratio(values @ summing.T, totals), totals

    def means(self, values: Array, weights: Array | float = 1.0) -> Array:
        """Return each series' weighted mean, over the last axis."""
        sums = np.add.reduceat(weights * values, self.first, axis=-1)
        return ratio(sums, np.add.reduceat(weights + 0 * self.times, self.first))

    def kernel_sums(self, values: Array, width: Array | float, way: int = 1) -> Array:
        """Return Σ exp(-|t - t_i| / width) v_i over the series' earlier entries.

        With ``way=-1`` it is over the later ones. ``values`` are (columns, entries).
        """
        decay = np.exp(-self.gaps / width)[1:][::way]
        # sum_i - decay_i sum_(i-1) = decay_i v_(i-1) is a bidiagonal system.
        bands, carried = np.zeros((len(self.gaps), 2)), np.zeros(values.shape)
        bands[:-1, 1], carried[:, 1:] = -decay, decay * values[:, ::way][:, :-1]
        sums = dtbtrs(bands.T, carried.T, "L", diag="U", overwrite_b=True)[0]
        return sums.T[:, ::way]

    def lines(
        self, values: Array, weights: Array, widths: Array, ways: tuple[int, ...] = (1,)
    ) -> tuple[Array, Array, Array]:
        """Fit a line to each of the (columns, entries) values, around each entry.

        Return the kernel means, their lags behind the entries' times, and the slopes.
        The kernel has a width for each entry, and reaches back, or both ``ways``.
        """
        t = self.times - self.times[self.last][self.series]
        terms = weights * np.vstack([np.ones(len(t)), t, t * t, values, values * t])
        sums = terms + sum(self.kernel_sums(terms, widths, way) for way in ways)
        moments = ratio(sums[1:], sums[0])
        (time, square), means, products = np.split(moments, [2, 2 + len(values)])
        # Times that are less than a step apart give no slope.
        variance = (square - time**2).clip(0.25)
        return means, t - time, (products - time * means) / variance

    def moving_average(self, values: Array, weights: Array, width: float) -> Array:
        """Return the mean over a centred window, in which a cycle that long cancels.

        Near a series' ends, the outermost full window is carried on along its slope.
        """
        starts, ends = (
            self.positions[end][self.series] for end in (self.first, self.last)
        )
        terms = weights * np.array(
            [np.ones(len(values)), values, self.positions - starts]
        )
        integrals = terms.cumsum(axis=1) - terms / 2

        def window(centres: Array) -> Array:
            """Return the mean value and the mean time in the nearest full window."""
            low = np.maximum(np.minimum(centres - width / 2, ends - width), starts)
            edges = low, np.minimum(low + width, ends)
            sums = np.array(
                [np.interp(edges, self.positions, integral) for integral in integrals]
            )
            sums = sums[:, 1] - sums[:, 0] + NEGLIGIBLE * terms
            return ratio(sums[1:], sums[0])

        mean, time = window(self.positions)
        rise, run = window(starts + time + width) - window(starts + time - width)
        return mean + rise / np.maximum(run, width / 4) * (
            self.positions - starts - time
        )
