import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import smooth
from sklearn_nw.dask import DaskNadarayaWatsonRegressor as DaskRegressor
from tests.awkward import base_problem


def loo_error(X, y, **settings):
    return np.mean((Regressor(**settings).fit(X, y).loo_predict() - y) ** 2)


@pytest.mark.parametrize("kind", [Regressor, Classifier, DaskRegressor])
@pytest.mark.parametrize(
    ("bandwidth", "factors"),
    [("loo", 2), ("loo_shared", 2), (0.5, 1), ({1: 0.5}, [2, 1, 2])],
)
def test_adjust_multiplies_all_but_given_widths(bandwidth, factors, kind, data):
    plain, adjusted = (
        kind(bandwidth=bandwidth, adjust=a).fit(data[0], data[1] > 0) for a in (1, 2)
    )
    assert_allclose(adjusted.bandwidth_, plain.bandwidth_ * np.array(factors))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"degree": 1, "alpha": 0.1}, {"kernel": "tricube"}]
)
def test_features_that_are_not_named_are_learned(settings, rng):
    X, y, _, _ = base_problem()
    days = pd.Timestamp("2025") + pd.to_timedelta(100 * X[:, 0], "D")
    frame = pd.DataFrame({"day": days, "b": X[:, 1], "noise": rng.random(500)})
    model = Regressor(bandwidth={"day": "40D"}, **settings).fit(frame, y)
    assert model.bandwidth_[0] == 40 * 86400
    grid = [
        loo_error(frame, y, bandwidth=["40D", h, np.inf], **settings)
        for h in np.geomspace(0.05, 3, 9)
    ]
    assert loo_error(frame, y, bandwidth=model.bandwidth_, **settings) < 1.05 * min(
        grid
    )


def test_durations_may_be_text():
    days, y = pd.date_range("2025", periods=20), np.arange(20.0) ** 2
    expected = smooth(range(20), y, bandwidth=1.5, period={0: 7})
    assert_allclose(smooth(days, y, bandwidth="36h", period={0: "7 days"}), expected)


@pytest.mark.parametrize("bandwidth", [0.1, "scott"])
def test_the_ridge_is_learned_under_a_given_width(bandwidth):
    X, y, _, _ = base_problem()
    settings = {"bandwidth": bandwidth, "degree": 1}
    grid = [
        loo_error(X, y, alpha=alpha, **settings)
        for alpha in np.geomspace(1e-3, 1e3, 13)
    ]
    assert loo_error(X, y, alpha="loo", **settings) < 1.01 * min(grid)
    assert Regressor(**settings).fit(X, y).alpha_ == 0


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("bandwidth", [1, "loo"])
def test_the_span_is_learned_and_reproduces(bandwidth, degree):
    X, y, Q, _ = base_problem()
    settings = {"kernel": "tricube", "degree": degree}
    model = Regressor(span="loo", bandwidth=bandwidth, **settings).fit(X, y)
    settings |= {"bandwidth": model.bandwidth_, "alpha": model.alpha_}
    errors = [
        loo_error(X, y, span=s, **settings)
        for s in (model.span_, *np.geomspace(0.01, 1, 10))
    ]
    assert errors[0] < 1.02 * min(errors)
    assert_allclose(
        Regressor(span=model.span_, **settings).fit(X, y).predict(Q), model.predict(Q)
    )


def test_smooth_takes_weights(rng):
    x, Y, w = rng.random(30), rng.normal(size=(30, 2)), rng.integers(0, 3, 30)
    Y[3, 0], Y[8, 1] = np.nan, np.nan
    repeated = smooth(x.repeat(w), Y.repeat(w, axis=0), x, bandwidth=0.1)
    assert_allclose(smooth(x, Y, sample_weight=w, bandwidth=0.1), repeated)


@pytest.mark.parametrize(
    "settings",
    [
        {"adjust": 0},
        {"adjust": "2"},
        {"robust_steps": -1},
        {"bandwidth": {0: -1}},
        {"bandwidth": {0: "3D"}},
        {"bandwidth": {"a": 1}},
        {"span": "auto"},
        {"alpha": "cv"},
    ],
)
def test_bad_arguments_are_named(settings, data):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Regressor(**settings).fit(*data[:2])


def test_adjust_scales_a_learned_span_and_a_feature_is_named_once(data):
    X, y = pd.DataFrame(data[0], columns=list("abc")), data[1]
    plain, wider = (Regressor(span="loo", adjust=a).fit(X, y).span_ for a in (1, 2))
    assert wider == 2 * plain
    with pytest.raises(ValueError, match="bandwidth refers to a feature twice"):
        Regressor(bandwidth={"a": 1, 0: 2}).fit(X, y)
