import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import ReliabilityWarning, smooth
from sklearn_nw._selection.autoregression import noise_model
from tests.series import CURVES, autoregressive, errors_to_truth

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")
x = np.linspace(0, 1, 500)


@pytest.mark.parametrize("rho", [0, 0.4, 0.7])
def test_the_noise_is_recovered(rho, rng):
    x = np.linspace(0, 1, 5000)
    found = noise_model(
        x, (CURVES["wiggly"](x) + autoregressive(rng, rho, 5000))[:, None]
    )
    assert_allclose(found, (rho, 0.09), atol=0.06, rtol=0)
    assert found[1] == pytest.approx(0.09, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("spacing", ["even", "uneven", "tied"])
@pytest.mark.parametrize("settings", [{}, {"degree": 1}, {"kernel": "epanechnikov"}])
def test_the_width_is_near_the_best(settings, spacing, rng):
    points = {
        "even": x,
        "uneven": np.sort(rng.random(500)),
        "tied": (x * 200).round() / 200,
    }[spacing]
    truth = CURVES["smooth"](points)
    ours, *fixed = errors_to_truth(
        points, truth + autoregressive(rng, 0.6, 500), truth, **settings
    )
    assert ours < 1.3 * min(fixed)


@pytest.mark.slow
@pytest.mark.parametrize(("period", "noise"), [(9.5, 0.2), (19, 0.3), (19, 0)])
@pytest.mark.parametrize("even", [True, False])
def test_a_fast_wave_is_not_taken_for_noise(even, period, noise, rng):
    points = np.arange(300.0) if even else rng.uniform(0, 300, 300)
    truth = np.sin(2 * np.pi * points / period)
    smoothed = smooth(points, truth + rng.normal(0, noise, 300))
    assert np.mean((smoothed - truth) ** 2) <= 0.8 * noise**2 + 1e-3


@pytest.mark.slow
def test_dates_gaps_order_and_many_curves(rng):
    Y = (
        CURVES["smooth"](x)[:, None]
        + np.array([autoregressive(rng, 0.7, 500) for _ in range(6)]).T
    )
    days, order = pd.date_range("2020", periods=500), rng.permutation(500)
    assert_allclose(smooth(days[order], Y[order]), smooth(x, Y)[order], atol=1e-6)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    assert np.mean((smooth(days, Y).T - CURVES["smooth"](x)) ** 2) < 0.025


def test_the_std_is_that_of_weights_on_correlated_noise(rng):
    y = CURVES["smooth"](x) + autoregressive(rng, 0.7, 500)
    model = pickle.loads(
        pickle.dumps(Regressor(bandwidth="correlated").fit(x[:, None], y))
    )
    a, lags = model.attention_weights(x[::50, None]), np.arange(500)
    true = np.sqrt(np.diag(a @ (0.09 * 0.7 ** abs(lags[:, None] - lags)) @ a.T))
    ratios = model.predict(x[::50, None], return_std=True)[1] / true
    assert 0.7 < ratios.min() <= ratios.max() < min(1.4, 1.05 * ratios.min())


def test_a_series_handed_back_is_pointed_out_but_not_a_clean_curve(rng):
    y = CURVES["smooth"](x) + autoregressive(rng, 0.8, 500)
    with pytest.warns(ReliabilityWarning, match="'day'.*correlated"):
        Regressor().fit(pd.DataFrame({"day": x}), y)
    assert_allclose(
        smooth(x, CURVES["wiggly"](x), bandwidth="loo"), CURVES["wiggly"](x), atol=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"span": 0.3}, {"period": {0: 1}}, {"metric": "canberra"}]
)
def test_what_it_cannot_serve_is_refused_and_smooth_keeps_loo(settings, rng):
    y = CURVES["smooth"](x) + rng.normal(0, 0.3, 500)
    with pytest.raises(ValueError, match="'correlated' needs"):
        smooth(x, y, bandwidth="correlated", **settings)
    assert_allclose(smooth(x, y, **settings), smooth(x, y, bandwidth="loo", **settings))
    with pytest.raises(ValueError, match="'correlated' needs a regressor"):
        Classifier(bandwidth="correlated").fit(x[:, None], y > 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_jump_is_not_taken_for_correlated_noise(seed):
    x = np.linspace(0, 10, 300)[:, None]
    y = 10 * (x[:, 0] > 8) + np.random.default_rng(seed).normal(0, 0.1, 300)
    assert Regressor().fit(x, y).score(x, y) > 0.99
