"""The correlation ρ and variance σ² of autoregressive noise about an unknown curve."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import nnls
from scipy.signal import lfilter

from .._utils.arrays import TIE, TINY, Array

_LAGS = 20
"""At ρ = 0.8 the correlation has all but gone by this lag."""

_STRETCH = 500
"""The noise is modelled on up to eight stretches of this many points, which bounds the
cost and the condition number."""

_CORRELATIONS = np.arange(0.05, 0.91, 0.05)
"""Closer to 1, noise wanders so far that it counts as the curve."""


def autoregressive_noise(
    rho: float, length: int, size: int, rng: np.random.Generator
) -> Array:
    """Draw ``size`` stationary series of variance 1, as (length, size)."""
    white = rng.standard_normal((size, length))
    white[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1.0], [1, -rho], white).T


def noise_model(x: Array, y: Array) -> tuple[float, float]:
    """Return ρ and σ² for the columns of y at the distinct, sorted x.

    Each of two methods can take the curve for noise, which would flatten it: the spline
    a lone peak, and the variogram a fast wave. Neither errs far the other way. So the
    spline stands, unless the variogram finds clearly less noise in a long mean.
    """

    def long_run_variance(rho: float, variance: float) -> float:
        return variance * (1 + rho) / (1 - rho)

    spline, variogram = _by_spline(x, y), _by_variogram(x, y)
    clearly_less = long_run_variance(*variogram) < 0.6 * long_run_variance(*spline)
    return variogram if clearly_less else spline


def _by_variogram(x: Array, y: Array) -> tuple[float, float]:
    """Fit the variogram at short lags k, where the last term is the curve's own slope:

    mean (y[i + k] - y[i])² / 2  =  σ² (1 - ρᵏ) + c mean (x[i + k] - x[i])²
    """
    steps = np.diff(x)
    x = np.append(0, np.minimum(steps / np.median(steps), 10).cumsum())  # close breaks
    lags, fits = np.arange(1, min(_LAGS, len(x) // 3) + 1), []
    variogram = np.array([np.mean((y[k:] - y[:-k]) ** 2) / 2 for k in lags]).clip(TIE)
    slope = np.array([np.mean((x[k:] - x[:-k]) ** 2) for k in lags])
    for rho in (0.0, *_CORRELATIONS):
        columns = np.column_stack([1 - rho**lags, slope]) / variogram[:, None]
        (variance, _), misfit = nnls(columns, np.ones(len(lags)))
        fits.append((misfit, float(rho), float(variance)))
    return min(fits)[1:]


def _by_spline(x: Array, y: Array) -> tuple[float, float]:
    """Return ρ and σ², by restricted maximum likelihood with a spline as the curve.

    Let W whiten the noise, D take second differences, and the curve f minimise
    ``r = |W (y - f)|² + λ |D f|²``. For n points, less twice the log likelihood is

        (n - 2) log (r / λ) + log det (WᵀW + λ DᵀD) - log (1 - ρ²).

    The matrix has five bands, so a trial takes linear time.
    """
    size = min(len(x), _STRETCH)
    starts = np.linspace(0, len(x) - size, min(len(x) // size, 8)).astype(int)
    rows = (starts[:, None] + np.arange(size)).ravel()
    y, place = y[rows], np.arange(len(rows)) % size
    # Steps that are very unequal would cost the matrix its digits.
    steps = np.diff(x[rows])
    steps = (steps / np.median(steps)).clip(0.05, 10)
    before, after, inside = 1 / steps[:-1], 1 / steps[1:], place[:-2] < size - 2
    root = inside / np.sqrt((steps[:-1] + steps[1:]) / 2)
    D = sparse.diags(
        [root * before, -root * (before + after), root * after],
        [0, 1, 2],
        (len(rows) - 2, len(rows)),
    )
    bending, n_free = _bands(D), len(rows) - 2 * len(starts)

    def fit(rho: float) -> tuple[float, float, float]:
        W = sparse.diags(
            [np.where(place, 1, np.sqrt(1 - rho**2)), -rho * (place[1:] > 0)], [0, -1]
        ).tocsr()
        precision, right, trials = _bands(W), W.T @ (W @ y), []
        for penalty in np.geomspace(1e-2, (size / 4) ** 4, 14):
            factor = cholesky_banded(precision + penalty * bending, lower=True)
            curve = cho_solve_banded((factor, True), right)
            r = (right * (y - curve)).sum(axis=0).clip(TINY)
            deviance = n_free * np.log(r / penalty).mean() + 2 * np.log(factor[0]).sum()
            trials.append((deviance - len(starts) * np.log(1 - rho**2), r.mean()))
        deviance, r = min(trials)
        return deviance, rho, r / n_free / (1 - rho**2)

    # A fast curve can also pass for strong correlation, which is a second minimum. The
    # first one leaves the most to the curve.
    best = fit(0.0)
    for rho in _CORRELATIONS:
        if (trial := fit(float(rho)))[0] > best[0]:
            break
        best = trial
    return best[1:]


def _bands(matrix: Any) -> Array:
    """Return the lower bands of ``matrixᵀ matrix``."""
    square = matrix.T @ matrix
    return np.array([np.pad(square.diagonal(k), (0, k)) for k in range(3)])
