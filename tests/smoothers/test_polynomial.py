import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.formula import (
    assert_agrees,
    attention,
    column,
    distances,
    local_polynomial,
    refits,
)


@pytest.mark.parametrize("alpha", [0, 0.7])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    ("kernel", "h"),
    [("gaussian", 0.8), ("gaussian", 1e3), ("tricube", np.array([3.0, 4, 5]))],
)
def test_fit_equals_weighted_least_squares(kernel, h, offset, degree, alpha, data):
    X, y, w, Q = data
    X, Q = X + offset, Q + offset
    a = attention(distances(Q, X, h), kernel, w)
    expected = local_polynomial(Q, X, y, a, h, degree, alpha)
    model = Regressor(kernel, h, degree=degree, alpha=alpha).fit(X, np.c_[y, -y], w)
    assert_agrees(model.predict(Q), np.c_[expected, -expected], y)
    assert_agrees(model.attention_weights(Q) @ y, expected, y)


@pytest.mark.parametrize("degree", [1, 2])
def test_far_apart_clusters_do_not_cancel(degree, rng):
    x = np.r_[rng.normal(size=100), 1e7 + rng.normal(size=100)][:, None]
    y = rng.normal(size=200)
    a = attention(distances(x, x, 1.0))
    model = Regressor(bandwidth=1, degree=degree).fit(x, y)
    assert_agrees(model.predict(x), local_polynomial(x, x, y, a, 1.0, degree), y)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    "window",
    [{}, {"kernel": "boxcar"}, {"n_neighbors": 20}, {"kernel": "tricube", "span": 0.5}],
)
def test_leave_one_out_equals_refits(degree, window, data):
    X, y, w, _ = data
    X[:5], y[:3], w[7] = X[10], y[10], 0
    model = Regressor(bandwidth=1.0, degree=degree, alpha=0.3, **window)
    assert_agrees(model.fit(X, y, w).loo_predict(), refits(model, X, y, w), y)


def test_copied_rows_count_once_in_the_ridge(data):
    X, y, _, Q = data
    model = Regressor(bandwidth=1, degree=1, alpha=2)
    assert_allclose(
        model.fit(X, y).predict(Q), model.fit(np.r_[X, X], np.r_[y, y]).predict(Q)
    )


def test_a_line_has_no_edge_bias():
    x = np.arange(11.0)
    model = Regressor(bandwidth=1, degree=1, alpha=0).fit(x[:, None], x)
    assert_allclose(model.predict([[0]]), 0, atol=1e-12)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("bandwidth", [1.0, "loo", "loo_shared", "scott"])
@pytest.mark.parametrize("x", [2, 0.1])
def test_singular_window_gives_the_mean(x, bandwidth, degree):
    model = Regressor(bandwidth=bandwidth, degree=degree).fit(
        column(x, x, x), [1, 2, 6]
    )
    assert_allclose(model.predict(column(x, 9)), 3)


@pytest.mark.parametrize("shape", [(40, 4), (6, 10), (6, 400)])
def test_undetermined_directions_get_no_slope(shape, rng):
    X, Q = rng.normal(size=(2, *shape))
    X[:, 1] = 3 * X[:, 0]
    y, h = rng.normal(size=len(X)), 0.7 * np.sqrt(shape[1])
    expected = local_polynomial(Q, X, y, attention(distances(Q, X, h)), h, 1)
    assert_agrees(Regressor(bandwidth=h, degree=1).fit(X, y).predict(Q), expected, y)


@pytest.mark.slow
@given(st.integers(0, 99), st.sampled_from([1, 2]), st.sampled_from(["loo", 0.3]))
def test_far_queries_stay_near_the_data(seed, degree, bandwidth):
    rng = np.random.default_rng(seed)
    X = rng.random((25, 1))
    y = np.sin(8 * X[:, 0]) + rng.normal(0, 0.1, 25)
    model = Regressor(bandwidth=bandwidth, degree=degree).fit(X, y)
    assert np.abs(model.predict(column(-1e100, -1e6, 1e6, 1e12))).max() < 2


@pytest.mark.slow
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    "settings", [{}, {"bandwidth": "loo_shared"}, {"kernel": "tricube"}, {"span": 0.3}]
)
def test_learned_polynomial_beats_the_mean_and_reproduces(degree, settings, rng):
    X, Q = rng.random((2, 200, 3))

    def truth(X):
        return 3 * X[:, 0] + 4 * (X[:, 1] - 0.5) ** 2 - X[:, 2]

    y = truth(X) + rng.normal(0, 0.1, 200)
    model = Regressor(degree=degree, **settings).fit(X, y)
    assert model.score(Q, truth(Q)) > Regressor(**settings).fit(X, y).score(Q, truth(Q))
    assert model.alpha_ > 0
    learned = {**settings, "bandwidth": model.bandwidth_, "alpha": model.alpha_}
    assert_allclose(
        Regressor(degree=degree, **learned).fit(X, y).predict(Q), model.predict(Q)
    )
    assert Regressor(degree=degree, alpha=0, **settings).fit(X, y).alpha_ == 0


def test_a_key_with_next_to_no_weight_sets_no_slope():
    X = [[0, 0, 0], [1, 1, 0], [2, 0, 20]]
    model = Regressor(bandwidth=1, degree=1).fit(X, [1, 2, 3])
    assert_allclose(model.predict([[0.3, 0.6, 0]]), 1.45)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("h", [0.1, 0.3, 1])
def test_sparse_windows_of_a_real_table_stay_near_the_targets(h, degree):
    X, y = load_diabetes(return_X_y=True)
    X = X[:, :8] / X[:, :8].std(axis=0)
    model = Regressor(bandwidth=h, degree=degree).fit(X[::2], y[::2])
    assert np.abs(model.predict(X[1::2]) - y.mean()).max() < 10 * np.ptp(y)


def test_two_near_copies_set_no_slope_but_spread_keys_extrapolate():
    model = Regressor(bandwidth=1, degree=1)
    assert_allclose(
        model.fit(column(0, 0.002, 50), [0, 1, 1]).predict([[1]]), 0.5, atol=0.01
    )
    model.set_params(bandwidth=1e4)
    assert_allclose(model.fit(column(0, 1, 2), [0, 1, 2]).predict([[500]]), 500)
    x = np.linspace(0, 1, 30)
    assert_allclose(model.set_params(degree=2).fit(x[:, None], x**2).predict([[6]]), 36)
