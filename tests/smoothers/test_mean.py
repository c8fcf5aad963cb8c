import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests import formula
from tests.formula import column, refits

GAUSSIAN_ENGINES = ["brute", "matmul", "tree", "series"]
COMPACT_ENGINES = ["brute", "tree", "series"]


@pytest.mark.parametrize("algorithm", GAUSSIAN_ENGINES)
@pytest.mark.parametrize(
    ("x", "y", "w", "h", "q", "expected"),
    [
        ([0, 1], [0, 10], None, 1, [0], [3.775407]),
        ([0, 1], [3, 5], None, 0.01, [100, -100, 0.5], [5, 3, 4]),
        ([0, 1], [3, 5], None, 1e-200, [100, -100, 0.5], [5, 3, 4]),
        (1.7e9 + np.arange(3), [0, 10, 20], None, 1, [1.7e9], [5.035986]),
        ([0, 1, 0.5], [0, 6, 99], [1, 2, 0], 1, [0.5], [4]),
        ([0, 1, 0.5], [0, 6, 99], [1e-300, 2e-300, 0], 0.001, [0.5], [4]),
        ([0, 1], [0, 10], None, np.inf, [0], [5]),
    ],
)
def test_worked_examples(x, y, w, h, q, expected, algorithm):
    model = Regressor(bandwidth=h, algorithm=algorithm, on_empty="raise")
    assert_allclose(
        model.fit(column(*x), y, w).predict(column(*q)), expected, rtol=1e-6
    )
    assert model.bandwidth_ == h


def test_one_bandwidth_per_feature():
    model = Regressor(bandwidth=[10, 0.1]).fit([[0, 0], [10, 0.1]], [0, 1])
    assert_allclose(model.predict([[0, 0]]), 0.268941, rtol=1e-5)


@pytest.mark.parametrize("algorithm", COMPACT_ENGINES)
@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("h", [1, 3, [3], [7], 49, [49]])
def test_a_key_on_the_edge_is_outside(h, offset, algorithm, rng):
    x, y = offset + np.arange(200.0)[:, None], rng.normal(size=200)
    inside = np.abs(x - x.T) < h
    model = Regressor("boxcar", h, algorithm=algorithm).fit(x, y)
    assert_array_equal(model.attention_weights(x) > 0, inside)
    assert_allclose(model.predict(x), inside @ y / inside.sum(axis=1), atol=1e-12)


@pytest.mark.parametrize("algorithm", COMPACT_ENGINES)
def test_empty_windows(algorithm):
    def model(on_empty):
        settings = {"on_empty": on_empty, "algorithm": algorithm}
        return Regressor("boxcar", 0.1, **settings).fit(column(0, 1), [3, 6])

    Q = column(5, 0.5, 0)
    for on_empty, expected in [
        ("nearest", [6, 4.5, 3]),
        ("mean", [4.5, 4.5, 3]),
        ("nan", [np.nan, np.nan, 3]),
    ]:
        assert_allclose(model(on_empty).predict(Q), expected)
        assert_allclose(model(on_empty).attention_weights(Q) @ [3, 6], expected)
    with pytest.raises(ValueError, match=r"bandwidth=0\.1"):
        model("raise").predict(Q)


@pytest.mark.parametrize("algorithm", GAUSSIAN_ENGINES)
def test_leave_one_out_example(algorithm):
    model = Regressor(bandwidth=1, algorithm=algorithm).fit(
        column(0, 1, 2), [0, 10, 20]
    )
    assert_allclose(model.loo_predict(), [11.824255, 10, 8.175745], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("on_empty", ["nearest", "mean"])
@pytest.mark.parametrize("h", [0.01, 1.0])
@pytest.mark.parametrize("kernel", ["gaussian", "constant", "boxcar", "tricube"])
def test_leave_one_out_equals_refits_with_copies_and_weights(kernel, h, on_empty, data):
    X, y, w, _ = data
    X[:5], y[:3], w[7:9] = X[10], y[10], 0
    model = Regressor(kernel, h, on_empty=on_empty)
    assert_allclose(model.fit(X, y, w).loo_predict(), refits(model, X, y, w))


@given(st.integers(0, 999), st.sampled_from(list(formula.KERNELS)), st.floats(-3, 3))
def test_attention_is_a_distribution_in_row_order(seed, kernel, power):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 4, (30, 2)), rng.integers(0, 3, 30)
    w, Q = np.r_[1, rng.integers(0, 3, 29)], rng.normal(2, 3, (8, 2))
    model = Regressor(kernel, 10**power).fit(X, y, w)
    weights, predictions = model.attention_weights(Q), model.predict(Q)
    assert weights.min() >= 0
    assert not weights[:, w == 0].any()
    assert_allclose(weights.sum(axis=1), 1)
    assert_allclose(weights @ y, predictions, atol=1e-12)
    copies = model.fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(copies.predict(Q), predictions, atol=1e-12)
