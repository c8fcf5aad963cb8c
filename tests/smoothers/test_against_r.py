"""The JSON files hold what R's smoothers and its np package give on synthetic rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import lowess, smooth

R = json.loads(Path(__file__).with_name("r_fits.json").read_text())


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["source"])
def test_fit_equals_r(case):
    X, Q = (pd.DataFrame(R[side])[case["features"]] for side in ("keys", "queries"))
    model = Regressor(**case["params"]).fit(X, R["y"])
    assert_allclose(model.predict(Q), case["expected"], atol=1e-10, rtol=0)


RECIPES = json.loads(Path(__file__).with_name("r_recipes.json").read_text())
x, z, y, qx, qz = (np.array(RECIPES[name]) for name in ("x", "z", "y", "qx", "qz"))
XZ, QXZ = np.c_[x, z], np.c_[qx, qz]
LOESS = {"kernel": "tricube", "bandwidth": 1, "degree": 1}


def trimmed_deviation(X):
    cut = int(np.ceil(len(X) / 10))
    return np.sort(X, axis=0)[cut:-cut].std(axis=0, ddof=1)


def two_features(X=XZ, y=y, Q=QXZ, normalise=True):
    widths = trimmed_deviation(X) if normalise else 1
    return Regressor("tricube", widths, span=0.6, degree=1).fit(X, y).predict(Q)


@pytest.mark.parametrize(
    ("name", "tolerance", "recipe"),
    [
        (
            "ksmooth_box",
            1e-12,
            lambda: smooth(
                x.round(), y, qx, kernel="boxcar", bandwidth=2 / 2 * (1 + 1e-9)
            ),
        ),
        ("ksmooth_normal", 1e-3, lambda: smooth(x, y, qx, bandwidth=0.37065 * 2)),
        ("loess_normalised", 1e-10, two_features),
        ("loess_raw", 1e-10, lambda: two_features(normalise=False)),
        (
            "loess_wide",
            1e-10,
            lambda: smooth(x, y, qx, span=1.5, **{**LOESS, "degree": 2}),
        ),
        (
            "loess_symmetric",
            1e-6,
            lambda: smooth(x, y, qx, span=0.5, robust_steps=3, **LOESS),
        ),
        ("lowess_default", 1e-6, lambda: lowess(x, y)),
        ("lowess_narrow", 1e-6, lambda: lowess(x, y, 0.2, 2)),
    ],
)
def test_recipe_equals_r(name, tolerance, recipe):
    assert_allclose(recipe(), RECIPES[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize(("span", "expected"), [(1.5, 0.579217), (10.0, 0.641265)])
def test_a_span_above_one_widens_the_radius(span, expected):
    x = np.arange(1, 41)
    assert_allclose(
        smooth(x, np.sin(x / 4), 40, span=span, **{**LOESS, "degree": 2}),
        expected,
        atol=1e-6,
    )


def test_loess_scales_its_predictors():
    X = np.array([(a, b) for a in range(5) for b in range(0, 50, 10)])
    y = np.sin(1.5 * X[:, 0]) + 0.01 * X[:, 1]
    assert_allclose(two_features(X, y, [[1, 20]]), 0.677566, atol=1e-6)
    assert_allclose(two_features(X, y, [[1, 20]], False), 0.431974, atol=1e-6)
