from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._engines import brute
from sklearn_nw._engines.contract import SEARCH_TOLERANCE
from sklearn_nw._local.smoother import smoother_of
from sklearn_nw._selection.search import Hyperparameters
from sklearn_nw._training.rows import Training
from sklearn_nw._training.settings import Settings
from tests import formula
from tests.formula import assert_agrees, attention, distances
from tests.memory import traced


@pytest.mark.parametrize("cells", [64, 2**17])
@pytest.mark.parametrize("h", [2.5, np.array([2.0, 3.0, 4.0])])
@pytest.mark.parametrize("kernel", formula.KERNELS)
def test_tiles_of_any_size_give_the_formula(kernel, h, cells, rng, monkeypatch):
    monkeypatch.setattr(brute, "CACHE_CELLS", cells)
    X, Q = rng.normal(size=(300, 3)), rng.normal(size=(200, 3))
    y, w = rng.normal(size=(300, 2)), rng.random(300)
    model = Regressor(kernel, h, algorithm="brute", n_jobs=2).fit(X, y, w)
    assert_agrees(model.predict(Q), attention(distances(Q, X, h), kernel, w) @ y, y)


@given(
    seed=st.integers(0, 999),
    n_features=st.sampled_from([1, 3, 40]),
    offset=st.sampled_from([0, 1.7e9]),
    stray=st.sampled_from([0, 30, 1e7]),
    power=st.floats(-6, 6),
    per_feature=st.booleans(),
)
def test_matmul_agrees_with_cdist(seed, n_features, offset, stray, power, per_feature):
    rng = np.random.default_rng(seed)
    X, Q = offset + rng.normal(size=(2, 150, n_features))
    X[:20] += stray
    Q[:20] += stray
    y = rng.normal(size=150)
    h = 10**power * (rng.uniform(0.5, 2, n_features) if per_feature else 1)
    fast = Regressor(bandwidth=h, algorithm="matmul").fit(X, y)
    slow = Regressor(bandwidth=h, algorithm="brute").fit(X, y)
    assert_agrees(fast.predict(Q), slow.predict(Q), y)
    assert_agrees(fast.loo_predict(), slow.loo_predict(), y)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("algorithm", ["brute", "matmul"])
def test_threads_change_nothing_and_no_full_matrix_is_held(algorithm, degree, rng):
    X, y = rng.normal(size=(5000, 4)), rng.normal(size=5000)
    model = Regressor(bandwidth=1, degree=degree, algorithm=algorithm).fit(X, y)
    alone = model.predict(X)
    with traced() as memory:
        threaded = model.set_params(n_jobs=2).predict(X)
    assert_array_equal(alone, threaded)
    assert memory.peak < 8 * 5000**2 / 10


def test_auto_takes_the_shortcut_only_for_large_problems(rng):
    X, y = rng.normal(size=(3000, 20)), rng.normal(size=3000)
    assert Regressor(bandwidth=2).fit(X, y).algorithm_ == "matmul"
    assert Regressor(bandwidth=2).fit(X[:30], y[:30]).algorithm_ == "brute"


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [1, 5])
@pytest.mark.parametrize("bandwidth", [1e-4, 0.02, 0.3, 30.0])
def test_a_searchs_rough_sums_are_near_cdists(n_features, bandwidth, rng):
    X = rng.standard_t(2, size=(3000, n_features)) + 1e6
    X[::50, 1:], X[0], X[1] = np.nan, 1e20, 1e37
    y = np.sin(np.nansum(X - 1e6, axis=1, keepdims=True))
    rows = Training(X, y, rng.uniform(0.1, 1, 3000), Settings())
    smoother, queries = (
        smoother_of(rows, Hyperparameters(bandwidth)),
        rows.left_out(slice(None)),
    )
    coarse, exact = (
        replace(smoother, **change).predict(queries)
        for change in ({"tolerance": SEARCH_TOLERANCE}, {"algorithm": "brute"})
    )
    assert_allclose(coarse, exact, atol=2e-3)


@pytest.mark.parametrize("algorithm", ["brute", "matmul"])
def test_other_queries_gaps_do_not_tip_a_tie_or_an_edge(algorithm, rng):
    X, Q = 0.1 * rng.integers(0, 12, (2, 200, 4))
    X[:5, 0], y = np.nan, rng.normal(size=200)
    model = Regressor("boxcar", [0.3, 0.1, 0.3, 0.5], algorithm=algorithm).fit(X, y)
    beside_gaps = model.predict(np.r_[Q, [[np.nan, np.nan, 0, 0]]])[:-1]
    assert_agrees(beside_gaps, model.predict(Q), y)


def test_a_fill_value_beside_gaps_leaves_each_local_line_as_it_is_alone(rng):
    """The gaps sit at the column's mean, which the fill takes far from the others."""
    X, y = rng.lognormal(size=(300, 6)), rng.normal(size=300)
    X[0], X[rng.random(X.shape) < 0.5] = 1e20, np.nan
    model = Regressor("boxcar", 3, degree=1, alpha=0.1).fit(X, y)
    assert_agrees(model.predict(X[1:]), model.attention_weights(X[1:]) @ y, y)


def test_the_constant_kernel_gives_the_weighted_mean_without_distances(rng):
    X, y, w = rng.normal(size=(10**5, 3)), rng.normal(size=10**5), rng.random(10**5)
    answers = Regressor("constant", 1).fit(X, y, w).predict(X)
    assert_allclose(answers, np.average(y, weights=w))
