"""The engines that skip work, against `brute` on awkward data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests import formula
from tests.formula import assert_agrees
from tests.memory import traced

SERIES_KERNELS = sorted(set(formula.KERNELS) - {"constant", "cosine", "exponential"})
TREE_KERNELS = sorted(set(formula.KERNELS) - {"constant"})


@st.composite
def awkward(draw, n_features):
    """Keys with outliers, gaps, ties or an offset; queries in and far outside."""
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    n = draw(st.sampled_from([3, 40, 700]))
    X = rng.normal(size=(n, n_features))
    if draw(st.booleans()):
        X = X.round(1)
    X[: n // 3] += draw(st.sampled_from([0, 12, 1e5]))
    X[0] += draw(st.sampled_from([0, 1e6]))
    Q = np.r_[X[:60], rng.normal(0, 2, (60, n_features)), X[:2] + 1e4, X[:2] - 1e9]
    offset = draw(st.sampled_from([0, 1e9]))
    h = draw(st.sampled_from([0.1, 0.3]) | st.floats(-6, 6).map(lambda p: 10**p))
    w = np.exp(rng.normal(0, draw(st.sampled_from([0, 1, 8])), n))
    return X + offset, rng.normal(size=(n, 2)), w, Q + offset, h


def check(algorithm, X, y, w, Q, h, **settings):
    fast = Regressor(bandwidth=h, algorithm=algorithm, **settings).fit(X, y, w)
    slow = Regressor(bandwidth=h, algorithm="brute", **settings).fit(X, y, w)
    assert fast.algorithm_ == algorithm
    assert_agrees(fast.predict(Q), slow.predict(Q), y)
    assert_agrees(fast.loo_predict(), slow.loo_predict(), y)


@pytest.mark.slow
@settings(max_examples=200)
@given(awkward(1), st.sampled_from(["gaussian"] * 4 + SERIES_KERNELS))
def test_series_agrees(case, kernel):
    check("series", *case, kernel=kernel)


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.sampled_from([1, 2, 3]).flatmap(awkward),
    st.sampled_from(["gaussian"] * 3 + TREE_KERNELS),
    st.sampled_from([{}, {}, {"n_neighbors": 4}, {"span": 5}, {"span": 0.2}]),
    st.sampled_from(["euclidean", "cityblock", "chebyshev"]),
    st.booleans(),
)
def test_tree_agrees(case, kernel, window, metric, per_feature):
    *arrays, h = case
    if per_feature:
        h = h * np.array([1, 3, np.inf])[: arrays[0].shape[1]]
    check("tree", *arrays, h, kernel=kernel, metric=metric, **window)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    awkward(1),
    st.sampled_from(["series", "tree"]),
    st.sampled_from(["gaussian"] * 4 + SERIES_KERNELS),
    st.sampled_from([1, 2]),
)
def test_ridged_polynomials_agree(case, algorithm, kernel, degree):
    X, y, w, Q, h = case
    check(
        algorithm,
        X,
        y,
        w.clip(0.1, 10),
        Q[:-4],
        h,
        kernel=kernel,
        degree=degree,
        alpha=0.1,
    )


@pytest.mark.parametrize("algorithm", ["series", "tree"])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("h", [0.1, 1e6])
@pytest.mark.parametrize("kernel", ["gaussian", "boxcar", "triangular", "tricube"])
def test_textbook_polynomials_agree(kernel, h, degree, algorithm, rng):
    X, y = 1e9 + rng.random((600, 1)), rng.normal(size=600)
    check(algorithm, X, y, None, X + 0.001, h, kernel=kernel, degree=degree)


@pytest.mark.slow
@pytest.mark.parametrize("window", [{}, {"n_neighbors": 3}])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("n_features", [1, 2])
def test_tree_agrees_when_one_task_mixes_all_kinds_of_window(
    n_features, kernel, window, rng
):
    def cloud(n):
        """Most rows in one window, the rest far apart."""
        return rng.normal(size=(n, n_features)) * rng.choice([0.1, 0.1, 50], (n, 1))

    X, Q = cloud(1500), np.r_[cloud(15_000), np.full((1, n_features), 1e139)]
    check("tree", X, rng.normal(size=len(X)), None, Q, 1.0, kernel=kernel, **window)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("algorithm", ["brute", "matmul", "tree"])
def test_a_wide_window_weighs_every_pair(algorithm, degree, kernel, weighed, data):
    """So the counts of the tests that follow miss no engine."""
    X, y, _, Q = data
    Regressor(kernel, 50, degree=degree, algorithm=algorithm).fit(X, y).predict(Q)
    assert weighed.queries >= len(Q) and weighed.pairs >= len(Q) * len(X)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "tricube"])
def test_one_outlier_changes_neither_curve_nor_work(kernel, degree, weighed, rng):
    x = np.append(rng.random(100_000), 1e6)[:, None]
    y = np.sin(8 * x[:, 0]) + rng.normal(0, 0.3, len(x))
    model = Regressor(kernel, 0.02, degree=degree)
    strayed = model.fit(x, y).predict(x)
    assert model.algorithm_ == "series"
    assert weighed.pairs < 100 * len(x)
    assert_agrees(strayed[:100], model.fit(x[:-1], y[:-1]).predict(x[:100]), y)


def test_tree_skips_far_keys_and_a_wide_window_builds_no_list(weighed, rng):
    X, y = rng.random((20_000, 2)), rng.normal(size=20_000)
    Regressor("boxcar", 0.02).fit(X, y).predict(X)
    assert 0 < weighed.pairs < 0.05 * len(X) ** 2
    wide = Regressor("epanechnikov", 5, algorithm="tree").fit(X, y)
    with traced() as memory:
        wide.predict(X[:1000])
    assert memory.peak < 20e6


@pytest.mark.parametrize("h", [1e200, np.inf])
@pytest.mark.parametrize("window", [{"n_neighbors": 4}, {"span": 0.2}])
@pytest.mark.parametrize("n_features", [1, 3])
def test_tree_agrees_where_all_distances_vanish(n_features, window, h, rng):
    X, Q = rng.normal(size=(2, 300, n_features))
    check("tree", X, rng.normal(size=300), None, Q, np.full(n_features, h), **window)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_a_parabola_in_a_wide_window_agrees_beside_a_far_key(kernel, rng):
    X = np.r_[rng.normal(size=(200, 1)), [[1e6]]]
    Q = np.r_[X[:50], [[1e4]]]
    check("series", X, rng.normal(size=201), None, Q, 4e4, kernel=kernel, degree=2)
