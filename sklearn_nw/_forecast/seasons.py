"""The season: a kernel mean, over the other cycles, of y's deviation at one phase.

The deviation is from a moving average over one cycle. No kernel is picked. Each counts
by how well it predicts the cycle that it leaves out, and is shrunk by the slope of that
regression, so that a series without a season gets next to none.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from .._utils.arrays import ROUNDING, Array, ratio
from .axis import Phases
from .links import Link
from .panel import Panel, group_quantiles, shrunk

_CYCLE_WIDTHS = (1.5, 5.0, 20.0, 1e9)
"""The kernel's widths from one cycle to another, in cycles."""

_PHASE_WIDTH = 1 / 50
"""The kernel's width along the phases is 0, or this share of a cycle."""

_WINSOR_MADS = 6.0
"""A deviation is clipped at this many median distances from its phase's median, so
that what came in one cycle only is no season."""


def fit_season(
    panel: Panel, z: Array, weights: Array, cycle: Phases, link: Link
) -> tuple[Array, Array]:
    """Return each entry's seasonal effect, and the (series, phases) future effects.

    An entry's effect is estimated without its own cycle. The season that all the series
    share comes first, and then each one's own.
    """
    series, average = panel.series, panel.moving_average(z, weights, cycle.length)
    deviations, weights = link.remove(z, weights, average)
    weights = weights * (panel.lengths >= cycle.length)[series]
    usual = group_quantiles(series * cycle.n_phases + cycle.phases, deviations, 0.5)
    reach = _WINSOR_MADS * group_quantiles(series, abs(deviations - usual), 0.5)
    deviations = deviations.clip(usual - reach, usual + reach)
    deviations -= panel.means(deviations, weights)[series]
    past, ahead = np.zeros(len(z)), np.zeros((len(panel.counts), cycle.n_phases))
    for groups in [0 * series, series][not series.any() :]:
        effects = _phase_means(panel, groups, deviations - past, weights, cycle)
        past, ahead = past + effects[0], ahead + effects[1]
    return link.neutral + past, link.neutral + ahead


def _phase_means(
    panel: Panel, groups: Array, deviations: Array, weights: Array, cycle: Phases
) -> tuple[Array, Array]:
    """Return the seasonal effects as ``fit_season`` does, pooled within ``groups``.

    In each series of n entries, the deviations are regressed on each kernel's
    leave-one-cycle-out mean m. That gives a slope b in [0, 1] and a relative error L:

        effect = Σ softmax(-√n log L) b m,    over the kernels
    """
    cycles, n_phases = Panel(groups, cycle.numbers), cycle.n_phases
    place = cycle.phases, cycles.of_row
    table = np.zeros((2, n_phases, len(cycles.times)))
    np.add.at(table[0], place, weights)
    np.add.at(table[1], place, weights * deviations)
    smoothed = gaussian_filter1d(table, _PHASE_WIDTH * n_phases, axis=1, mode="wrap")
    past, ahead = [], []
    for sums in table, smoothed:
        sums = sums.reshape(2 * n_phases, -1)
        for width in _CYCLE_WIDTHS:
            before, after = (cycles.kernel_sums(sums, width, way) for way in (1, -1))
            past.append(ratio(*np.split(before + after, 2)[::-1])[place])
            ahead.append(ratio(*np.split((before + sums)[:, cycles.last], 2)[::-1]))
    means = np.array(past)
    variance = panel.means(deviations**2, weights)
    counts = panel.counts * (variance > 0)
    products, squares = (
        shrunk(ratio(panel.means(means * other, weights), variance), counts / 3)
        for other in (deviations, means)
    )
    slopes = ratio(products, squares).clip(0, 1)
    losses = (1 - slopes * (2 * products - slopes * squares)).clip(ROUNDING)
    shares = slopes * softmax(-np.sqrt(counts) * np.log(losses), axis=0)
    next_cycle = np.array(ahead)[:, :, groups[panel.first]]
    return (
        np.einsum("ki,ki->i", shares[:, panel.series], means),
        np.einsum("ks,kps->sp", shares, next_cycle),
    )
