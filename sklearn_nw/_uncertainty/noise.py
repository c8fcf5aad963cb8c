"""The size of the noise near a query: a kernel-weighted mean of held-out |misses|."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._engines.columns import WeightedColumns
from .._selection.search import search_widths
from .._selection.validation_set import ValidationSet
from .._selection.width_error import WidthError
from .._smoothers.mean import Smoother
from .._smoothers.robust import outlier_limit
from .._training.draws import effective_draws
from .._training.model import Model, cached
from .._utils.arrays import Array, Bandwidth, ratio
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Keys, Queries
from .exposure import Exposure, learn_exposure, uneven_rows
from .held_out import HeldOut, hold_out
from .tails import find_bands

_PRIOR = 3.0
"""How many rows' worth of trust goes to the global size."""

_PILOT = 1500
"""The rows that choose the widths for the size, which needs less detail than a mean."""


@dataclass(frozen=True)
class Calibration:
    """What the held-out rows showed. Arrays have a line for each of them."""

    points: Array
    trend: Array | None
    """These two are those of the model's ``NoiseSpace``."""
    weights: Array
    draws: Array
    estimates: Array
    sizes: Array
    bandwidth: Bandwidth
    prior: float
    scores: Array
    """Each miss over the size that the other rows give it."""
    n_scores: float
    shape: Array
    """The mean square of a size over its local mean."""
    bands: list[Array]
    """For each target, the estimates at the middle of each band."""
    n_shuffled: int = 150
    """The rows that show how fast the estimate changes along a feature."""
    targets: Array | None = None
    exposure: Exposure | None = None
    """None if the rows' weights are even."""


class Noise:
    def __init__(self, model: Model, learned: Calibration) -> None:
        self.learned, sizes, weights = learned, learned.sizes, learned.weights
        keys = Keys(learned.points, sizes, weights, np.ones(len(sizes), dtype=np.intp))
        window = replace(model.noise_window, bandwidth=learned.bandwidth)
        exact = model.training.settings.algorithm == "brute"
        self._smoother = Smoother(keys, window, "mean", "brute" if exact else "auto")
        self._unit = sizes.max(axis=0)
        sizes = ratio(sizes, self._unit)
        self._mean_size = np.average(sizes, axis=0, weights=weights)
        # A key's weight is spread over its draws, so their squares sum to this.
        squared = WeightedColumns(weights**2 / learned.draws)
        self._columns = WeightedColumns(weights, np.hstack([sizes, sizes**2]), squared)

    def _local(self, queries: Queries, workers: Workers) -> tuple[Array, Array, Array]:
        """Return the local size, the local mean square, and the trust in the latter."""

        def compute(smoother: Smoother, part: Queries) -> tuple[Array, Array]:
            sums = smoother.sums(part, self._columns, workers).sums
            count = ratio(np.ones(1), sums.mean_squares())
            nowhere = np.zeros(len(part), dtype=bool)
            return np.column_stack([count, sums.means()]), nowhere

        local = self._smoother.with_fallback(queries, compute)
        trust = local[:, :1] / (local[:, :1] + self.learned.prior)
        sizes, squares = np.hsplit(local[:, 1:].clip(0), 2)
        return trust * sizes + (1 - trust) * self._mean_size, squares, trust

    def size(self, queries: Queries, workers: Workers) -> Array:
        """Return the mean absolute miss near each query."""
        return self._unit * self._local(queries, workers)[0]

    def deviation(self, queries: Queries, workers: Workers) -> tuple[Array, Array]:
        """Return the root mean square miss near each query, and the rows behind it."""
        sizes, squares, trust = self._local(queries, workers)
        squares = trust * squares + (1 - trust) * self.learned.shape * sizes**2
        return self._unit * np.sqrt(squares), self.learned.prior / (1 - trust)


class LocalMean:
    """That of other values of the held-out rows, taken just as their sizes' is."""

    def __init__(self, model: Model, learned: Calibration, values: Array) -> None:
        self._least = values.min()
        self._noise = Noise(model, replace(learned, sizes=np.c_[values - self._least]))

    def at(self, queries: Queries, workers: Workers) -> Array:
        return self._noise.size(queries, workers)[:, 0] + self._least


@cached
@serial_blas()
def noise(model: Model, workers: Workers) -> Noise:
    chosen = model.judges(workers)
    rows = hold_out(model, chosen, workers)
    found = learn_noise(model, rows, workers)
    if not (uneven := uneven_rows(model.training, chosen)):
        return found
    keys, logs = uneven
    learned, key_logs = found.learned, np.bincount(keys, logs) / np.bincount(keys)
    left_out = Queries(
        model.noise_window.metric.as_queries(learned.points), rows.exclusion
    )
    logs -= LocalMean(model, learned, key_logs).at(left_out, workers)[keys]
    scored = learned.scores, learned.n_scores, learned.bands
    exposure = learn_exposure(key_logs, keys, logs, *scored)
    return Noise(model, replace(learned, exposure=exposure))


@serial_blas()
def learn_noise(model: Model, rows: HeldOut, workers: Workers) -> Noise:
    """The size gets a bandwidth of its own, since it varies unlike the mean."""
    misses, weights, window = rows.misses, rows.keys.weights, model.noise_window
    units, missed = rows.exclusion.units, replace(rows.keys, values=misses)
    space = model.noise_space(missed, rows.places, units, workers)
    sizes = np.abs(misses)
    # Outliers keep their scores, so that intervals cover them, but do not set the size.
    if model.training.settings.robust_steps:
        sizes = np.minimum(sizes, outlier_limit(misses, weights))
    keys = replace(rows.keys, points=space.points, values=sizes)
    validation = ValidationSet.of(keys, window.metric, rows.exclusion)
    error = WidthError(validation, window, "mean", workers)
    bandwidth = search_widths(error, space.spread, n_keys=_PILOT).bandwidth
    unscored = Calibration(
        points=space.points,
        trend=space.trend,
        weights=weights,
        draws=keys.counts,
        estimates=rows.estimates,
        sizes=sizes,
        bandwidth=np.maximum(bandwidth, space.least_width),
        prior=_PRIOR,
        scores=misses,
        n_scores=keys.n_rows,
        shape=np.ones(1),
        bands=[],
        targets=rows.keys.values,
    )
    # The bandwidths were tuned on these rows, so new rows miss by more: by the root of
    # Akaike's final prediction error, (n + p) / (n - p).
    tuned = min((space.n_tuned + np.isfinite(bandwidth).sum()) / rows.n_units, 0.5)
    local = Noise(model, unscored).size(validation.queries, workers)
    local /= np.sqrt((1 + tuned) / (1 - tuned))
    shape = np.average(ratio(sizes, local) ** 2, axis=0, weights=weights)
    scores, n_scores = ratio(misses, local), float(keys.n_rows)
    if model.training.groups is not None:  # a subject's scores repeat each other
        n_scores = effective_draws(scores, units)
    columns = zip(rows.estimates.T, misses.T, scores.T)
    bands = [_bands(*each, n_scores) for each in columns]
    scored = replace(unscored, scores=scores, n_scores=n_scores)
    return Noise(model, replace(scored, shape=shape, bands=bands))


def _bands(estimates: Array, misses: Array, scores: Array, n_scores: float) -> Array:
    middles = find_bands(estimates, scores, n_scores)
    # A mean that leaves a row out falls as that row rises. Bands that were much
    # narrower than the noise would read the miss off it.
    finest = np.abs(misses).mean() / 4
    return np.unique(middles[0] + ratio(middles - middles[0], finest).round() * finest)
