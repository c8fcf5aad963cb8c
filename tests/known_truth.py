"""Seeded samples whose true mean is known, for judging standard errors and bands."""

import numpy as np
from scipy.special import expit

GRID = np.linspace(0, 10, 100)
CURVES = {
    "wave": lambda x: np.sin(x) + 0.3 * x,
    "bump": lambda x: 2 * np.exp(-((x - 4) ** 2) / 2),
    "bend": lambda x: (x - 3) ** 2 / 15,
}
NOISES = {"even": lambda x: 0.5 + 0 * x, "uneven": lambda x: 0.2 + 0.07 * np.abs(x)}
RATES = {
    "common": lambda x: expit(2 * np.sin(x)),
    "steep": lambda x: expit(1.5 * (x - 5)),
    "rare": lambda x: expit(0.3 * x - 5.5),
}


def independent(rng):
    """Return x, the noise at a level of 1, and the further arguments of fit."""
    return rng.uniform(0, 10, 300), rng.normal(size=300), {}


def subjects(rng, within=3.0):
    subject = np.repeat(np.arange(30), 12)
    x = rng.uniform(0, 10, 30)[subject] + within * rng.normal(size=360)
    noise = rng.normal(size=30)[subject] + 0.3 * rng.normal(size=360)
    return x, noise, {"groups": subject}


def inverse_variances(rng):
    std = np.where(np.arange(300) % 10, 1.0, 0.05)
    x, noise, _ = independent(rng)
    return x, std * noise, {"sample_weight": 1 / std**2}


def survey_weights(rng):
    x, noise, _ = independent(rng)
    return x, noise, {"sample_weight": rng.lognormal(size=300)}


DESIGNS = {
    "Independent rows": independent,
    "Subjects": subjects,
    "Subjects, each near one x": lambda rng: subjects(rng, 0.1),
    "Inverse-variance weights": inverse_variances,
    "Survey weights": survey_weights,
}


def sample(design, curve, noise, seed):
    """Return X and y, and the further arguments of fit."""
    x, errors, arguments = DESIGNS[design](np.random.default_rng(seed))
    return x[:, None], CURVES[curve](x) + NOISES[noise](x) * errors, arguments


def slope(curve, x):
    return (CURVES[curve](x + 1e-5) - CURVES[curve](x - 1e-5)) / 2e-5


def labels(rate, seed, grouped=False):
    """Half of the rows of a subject share one uniform draw, which keeps the rate."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(60), 10)
    x, uniform = rng.uniform(0, 10, 600), rng.random(600)
    if grouped:
        x = (x[subject] + rng.normal(0, 0.5, 600)) % 10
        uniform = np.where(np.arange(600) % 2, uniform, uniform[2 * subject + 1])
    return x[:, None], uniform < RATES[rate](x), {"groups": subject} if grouped else {}


def places(n_rows, seed):
    """Return latitude, longitude and three features; y; and their true coefficients."""
    rng = np.random.default_rng(seed)
    (u, v), x = rng.random((2, n_rows)), rng.normal(size=(n_rows, 3))
    hill = 3 * np.exp(-8 * ((u - 0.5) ** 2 + (v - 0.5) ** 2))
    coefficients = np.column_stack(
        [1 + 2 * (u + v), hill, np.sin(5 * u) * np.cos(4 * v)]
    )
    y = 2 * v + (coefficients * x).sum(axis=1) + rng.normal(size=n_rows)
    return np.column_stack([np.radians([40 + 5 * u, 5 + 7 * v]).T, x]), y, coefficients
