"""The season: a kernel mean, over a cycle's other turns, of y's deviation at one phase.

The deviation is from a moving average over one turn. No kernel is picked. Each counts
by how well it predicts the turn that it leaves out, and is shrunk by the slope of that
regression, so that a series without a season gets next to none.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from .._utils.arrays import Array, ratio
from .axis import Phases
from .links import Link
from .panel import Panel, group_quantiles, shrunk

_MEMORIES = (1.5, 5.0, 20.0, 1e9)
"""The kernel's widths along the turns."""

_BLUR = 1 / 50
"""The kernel's width along the phases is 0, or this share of a turn."""

_ROOM = 6.0
"""A deviation is clipped at this many median distances from its phase's median, so
that what came in one turn only is no season."""


def fit_season(
    panel: Panel, z: Array, masses: Array, cycle: Phases, link: Link
) -> tuple[Array, Array]:
    """Return each entry's effect without its turn, and the (series, phases) next ones.

    The season that all the series share comes first, and then each one's own.
    """
    series, average = panel.series, panel.moving_average(z, masses, cycle.length)
    deviations, masses = link.remove(z, masses, average)
    masses = masses * (panel.lengths >= cycle.length)[series]
    usual = group_quantiles(series * cycle.n_phases + cycle.phases, deviations, 0.5)
    room = _ROOM * group_quantiles(series, abs(deviations - usual), 0.5)
    deviations = deviations.clip(usual - room, usual + room)
    deviations -= panel.means(deviations, masses)[series]
    past, ahead = np.zeros(len(z)), np.zeros((len(panel.counts), cycle.n_phases))
    for groups in [0 * series, series][not series.any() :]:
        found = _phase_means(panel, groups, deviations - past, masses, cycle)
        past, ahead = past + found[0], ahead + found[1]
    return link.neutral + past, link.neutral + ahead


def _phase_means(
    panel: Panel, groups: Array, deviations: Array, masses: Array, cycle: Phases
) -> tuple[Array, Array]:
    """Pool the series of each group, and weigh the kernels for each series."""
    turns, n_phases = Panel(groups, cycle.turns), cycle.n_phases
    place = cycle.phases, turns.of_row
    table = np.zeros((2, n_phases, len(turns.times)))
    np.add.at(table[0], place, masses)
    np.add.at(table[1], place, masses * deviations)
    blurred = gaussian_filter1d(table, _BLUR * n_phases, axis=1, mode="wrap")
    past, ahead = [], []
    for own in table, blurred:
        own = own.reshape(2 * n_phases, -1)
        for memory in _MEMORIES:
            before, after = (turns.kernel_sums(own, memory, way) for way in (1, -1))
            past.append(ratio(*np.split(before + after, 2)[::-1])[place])
            ahead.append(ratio(*np.split((before + own)[:, turns.last], 2)[::-1]))
    means = np.array(past)
    variance = panel.means(deviations**2, masses)
    counts = panel.counts * (variance > 0)
    products, squares = (
        shrunk(ratio(panel.means(means * other, masses), variance), counts / 3)
        for other in (deviations, means)
    )
    slopes = ratio(products, squares).clip(0, 1)
    losses = (1 - slopes * (2 * products - slopes * squares)).clip(1e-9)
    weights = slopes * softmax(-np.sqrt(counts) * np.log(losses), axis=0)
    next_turn = np.array(ahead)[:, :, groups[panel.first]]
    return (
        np.einsum("ki,ki->i", weights[:, panel.series], means),
        np.einsum("ks,kps->sp", weights, next_turn),
    )
