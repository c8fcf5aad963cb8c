"""Features in the local line but not in the distance: coefficients that vary."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libpysal.examples import get_path
from mgwr.gwr import GWR
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from sklearn_nw import NadarayaWatsonRegressor, ReliabilityWarning
from sklearn_nw.dask import DaskNadarayaWatsonRegressor
from tests.known_truth import places


def regressor(parametric=(2, 3, 4), **settings):
    return NadarayaWatsonRegressor(degree=1, parametric=list(parametric), **settings)


def least_squares(X, y, Q, weights, penalties=0.0):
    """Return each query's intercept and slopes. Its row of weights sums to 1."""
    result = []
    for q, a in zip(Q, weights / weights.sum(axis=1, keepdims=True)):
        design = np.column_stack([np.ones(len(X)), X - q])
        ridge = np.diag(np.append(0, penalties * np.ones(len(q))) * (a @ a))
        result.append(np.linalg.solve(design.T * a @ design + ridge, design.T * a @ y))
    return np.array(result)


def kth(d, k):
    return np.sort(d)[:, [k - 1]]


WINDOWS = {
    "gaussian": ({"bandwidth": 0.03}, lambda d: np.exp(-((d / 0.03) ** 2) / 2)),
    "boxcar": ({"bandwidth": 0.06, "kernel": "boxcar"}, lambda d: 1.0 * (d < 0.06)),
    "span": (
        {"bandwidth": 1, "kernel": "tricube", "span": 40},
        lambda d: (1 - (d / kth(d, 40)) ** 3).clip(0) ** 3,
    ),
    "n_neighbors": (
        {"bandwidth": 1, "kernel": "constant", "n_neighbors": 30},
        lambda d: 1.0 * (d <= kth(d, 30)),
    ),
}


@given(
    st.integers(0, 999),
    st.sampled_from(list(WINDOWS)),
    st.sampled_from(["euclidean", "cityblock", "haversine", "chebyshev", "canberra"]),
    st.sampled_from(["auto", "brute"]),
)
def test_it_is_weighted_least_squares(seed, window, metric, algorithm):
    (X, y, _), rng = places(150, seed), np.random.default_rng(seed)
    Q, w = X[:8] + rng.normal(0, [1e-3, 1e-3, 1, 1, 1], (8, 5)), rng.uniform(1, 3, 150)
    if metric == "canberra":
        X[:, 1] += 0.7
        Q[:, 1] += 0.7
    if metric == "haversine":
        d = haversine_distances(Q[:, :2], X[:, :2])
    else:
        d = cdist(Q[:, :2], X[:, :2], metric)
    settings, kernel = WINDOWS[window]
    expected, order = least_squares(X, y, Q, kernel(d) * w), [2, 0, 3, 1, 4]
    model = regressor([0, 2, 4], metric=metric, algorithm=algorithm, **settings)
    model.fit(X[:, order], y, w)
    assert_allclose(model.predict(Q[:, order]), expected[:, 0], atol=1e-6)
    slopes = model.predict_gradient(Q[:, order])
    assert_allclose(slopes[:, ::2], expected[:, 3:], atol=1e-6)
    assert_allclose(model.attention_weights(Q[:, order]) @ y, expected[:, 0], atol=1e-6)


@pytest.mark.parametrize("algorithm", ["brute", "matmul", "tree"])
def test_the_ridge_acts_in_units_of_their_spread(algorithm, rng):
    X = rng.uniform(0, [1, 1000], (200, 2))
    y = X[:, 0] * X[:, 1] / 1000 + rng.normal(size=200)
    model = regressor([1], bandwidth=0.1, alpha=5, algorithm=algorithm).fit(X, y)
    weights = np.exp(-(((X[:9, :1] - X[:, 0]) / 0.1) ** 2) / 2)
    penalties = 5 * np.array([0.1**2, X[:, 1].var(ddof=1)])
    expected = least_squares(X, y, X[:9], weights, penalties)
    assert_allclose(model.predict(X[:9]), expected[:, 0])
    assert_allclose(model.predict_gradient(X[:9])[:, 1], expected[:, 2])


@pytest.mark.parametrize("span", [None, 0.4])
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_the_gradient_is_the_derivative_along_every_feature(span, metric):
    X, y, _ = places(120, 0)
    model = regressor(metric=metric, bandwidth=0.03, alpha=3, span=span).fit(X, y)
    Q, steps = X[:6] + 1e-3, 1e-7 * np.eye(5)
    numeric = [(model.predict(Q + h) - model.predict(Q - h)) / 2e-7 for h in steps]
    assert_allclose(model.predict_gradient(Q).T, numeric, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"bandwidth": 90 / 6371}, {"bw": 90, "kernel": "gaussian", "fixed": True}),
        ({"bandwidth": 1, "kernel": "biweight", "span": 90}, {"bw": 90}),
    ],
)
def test_it_equals_mgwr_on_the_counties_of_georgia(ours, theirs):
    table = pd.read_csv(get_path("GData_utm.csv"))
    place, y = table[["Latitude", "Longitud"]], table["PctBach"]
    X = np.radians(place).join(table[["PctRural", "PctPov", "PctBlack"]])
    model = regressor(X.columns[2:], metric="haversine", **ours).fit(X, y)
    # Our line has slopes along the coordinates too, so they join mgwr's features.
    arrays = place.to_numpy()[:, ::-1], y.to_numpy()[:, None], (X - X.mean()).to_numpy()
    peer = GWR(*arrays, spherical=True, n_jobs=1, **theirs).fit()
    slopes, errors = model.predict_gradient(X, return_std=True)
    assert_allclose(model.predict(X), peer.predy[:, 0], rtol=1e-5)
    assert_allclose(slopes[:, 2:], peer.params[:, 3:], atol=1e-6)
    # mgwr takes one noise level for the whole state, and most counties lie below it.
    # Ours also take in the bias, which only some counties are free of.
    assert 0.7 < np.quantile(errors[:, 2:] / peer.bse[:, 3:], 0.1) < 1.3


def test_places_across_the_date_line():
    X, y, _ = places(200, 0)
    moved = X.copy()
    moved[:, 1] = (X[:, 1] - 0.15) % (2 * np.pi) - np.pi
    model = regressor(metric="haversine", bandwidth=0.02)
    assert_allclose(model.fit(moved, y).predict(moved), model.fit(X, y).predict(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "haversine"},
        {"metric": "mahalanobis"},
        {"bandwidth": "loo_shared"},
        {"bandwidth": "scott"},
        {"bandwidth": {0: 0.01}},
        {"span": "loo", "kernel": "tricube", "metric": "haversine"},
        {"n_neighbors": 100},
        {"robust_steps": 2},
    ],
)
def test_learned_widths_recover_the_coefficients(settings):
    X, y, truth = places(600, 1)
    model = regressor(**settings).fit(X, y, groups=np.arange(600) // 2)
    slopes = model.predict_gradient(X)[:, 2:]
    assert np.sqrt(np.mean((slopes - truth) ** 2)) < 0.4  # one global line has 0.73
    assert np.isinf(model.bandwidth_).tolist() == [False] * 2 + [True] * 3
    again = regressor(**settings).set_params(
        bandwidth=model.bandwidth_, alpha=model.alpha_, span=model.span_
    )
    for other in (pickle.loads(pickle.dumps(model)), again.fit(X, y)):
        assert_allclose(
            other.predict(X),
            model.predict(X),
            atol=0.5 * ("robust_steps" in settings) + 1e-9,
        )


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [500, 4500])
def test_the_search_sees_a_slope_that_no_mean_shows(n_rows, rng):
    X = np.column_stack([rng.random((n_rows, 3)), rng.normal(size=n_rows)])
    truth = np.sin(12 * X[:, 0])
    model = regressor([3]).fit(X, truth * X[:, 3] + 0.2 * rng.normal(size=n_rows))
    assert np.std(model.predict_gradient(X[:300])[:, 3] - truth[:300]) < 0.15
    assert (model.bandwidth_[1:3] > 3 * model.bandwidth_[0]).all()


@pytest.mark.slow
def test_a_frame_with_a_date_a_category_gaps_and_idle_columns(rng):
    day, price = rng.uniform(0, 365, 600), rng.normal(50, 10, 600)
    truth = -1 - np.sin(day / 60)
    y = truth * (price - 50) + rng.normal(size=600)
    X = pd.DataFrame(
        {
            "idle": 3.0,
            "day": pd.Timestamp("2025") + pd.to_timedelta(day, "D"),
            "price": np.where(np.arange(600) < 3, np.nan, price),
            "shop": list("ab") * 300,
            "flat": 1.0,
        }
    )
    for listed in (["price", "flat"], [4, 2], X.columns.isin(["price", "flat"])):
        model = regressor(listed).fit(X, y)
        with pytest.warns(ReliabilityWarning, match="coefficient of column 'flat'"):
            slopes = model.predict_gradient(X[3:])
        assert np.std(slopes[:, 2] - truth[3:]) < 0.12
        assert not slopes[:, [0, 4]].any()
    assert np.isfinite(model.predict_interval(X, kind="simultaneous")).all()
    assert model.summary().widths[2] == "parametric"
    assert model.summary().cv_score > 0.9
    assert model.support(X[3:4].assign(price=1e3)) == 0
    timed = regressor(["price"], bandwidth="30D").fit(X[["day", "price"]], y)
    assert timed.bandwidth_.tolist() == [30 * 86400, np.inf]


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(
    "window", [{"span": 0.3, "kernel": "tricube", "bandwidth": 1}, {"bandwidth": 0.05}]
)
def test_a_coefficient_that_the_window_cannot_tell_has_no_precision(alpha, window, rng):
    t = rng.random(400)
    z = (t > 0.5) * rng.integers(0, 2, 400)
    y, at = t + 2 * z + rng.normal(0, 0.3, 400), [[0.1, 0], [0.8, 0]]
    model = regressor([1], alpha=alpha, **window).fit(np.c_[t, z], y)
    with pytest.warns(ReliabilityWarning, match="1 of 2 queries.*column 1"):
        slopes, errors = model.predict_gradient(at, return_std=True)
    assert (abs(slopes[:, 1] - 2) < 4 * errors[:, 1]).all() and errors[1, 1] < 0.2
    twins = regressor([1, 2], alpha=alpha, **window).fit(np.c_[t, z, 2 * z], y)
    with pytest.warns(ReliabilityWarning, match="along with other features"):
        assert np.isinf(twins.predict_gradient([[0.8, 0, 0]], True)[1][0, 1:]).all()


def test_only_the_coefficients_are_known_in_a_window_with_steps():
    X, y, _ = places(100, 0)
    model = regressor(n_neighbors=40).fit(X, y)
    for result in model.predict_gradient(X, return_std=True):
        assert (np.isnan(result) == [True, True, False, False, False]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 0}, "parametric.*degree=0"),
        ({"degree": 2}, "parametric.*degree=2"),
        ({"categorical_features": [2]}, "parametric needs numbers.*column 2"),
        ({"period": {3: 24}}, "parametric needs a line.*column 3"),
        ({"parametric": range(5)}, "parametric lists every feature"),
        ({"parametric": ["price"]}, "parametric refers to 'price'"),
        ({"parametric": "price"}, "parametric must be"),
        ({"parametric": [True]}, "parametric is a mask of 1"),
        ({"parametric": [4], "metric": "haversine"}, "two columns.*has 4"),
        ({"metric": "precomputed"}, "parametric needs features"),
        ({"bandwidth": "correlated"}, "needs one feature"),
    ],
)
def test_unfit_settings_are_named(settings, message):
    X, y, _ = places(30, 0)
    with pytest.raises(ValueError, match=message):
        regressor().set_params(**settings).fit(X, y)


def test_the_dask_regressor_refuses_it():
    with pytest.raises(ValueError, match="does not serve parametric"):
        DaskNadarayaWatsonRegressor(degree=1, parametric=[2]).fit(*places(30, 0)[:2])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_nw.ReliabilityWarning")
def test_the_default_coefficient_is_not_shrunken():
    found = []
    for rng in map(np.random.default_rng, range(30)):
        X = np.c_[rng.random(150), rng.normal(size=(150, 3))]
        y = 2 * np.sin(12 * X[:, 0]) + 0.3 * X[:, 1] + rng.normal(size=150)
        found.append(regressor([1, 2, 3]).fit(X, y).predict_gradient(X)[:, 1].mean())
    assert np.mean(found) == pytest.approx(0.3, abs=0.04)
