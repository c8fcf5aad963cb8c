"""What must hold on any data, however awkward."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.awkward import awkward
from tests.formula import distances

SEEDS = st.integers(0, 10_000)
WIDTHS = st.sampled_from([0.01, 0.1, 0.3, 1.0, 30.0, 1e6])
DEGREES = st.sampled_from([0, 1, 1, 2])


def assert_same(actual, expected, y):
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.ptp(y))


@pytest.mark.slow
@given(SEEDS, WIDTHS, DEGREES)
def test_keys_of_negligible_weight_change_nothing(seed, h, degree):
    X, y, Q = awkward(seed, n_queries=6)
    model = Regressor(bandwidth=h, degree=degree)
    answers = model.fit(X, y).predict(Q)
    for query, u, answer in zip(Q, distances(Q, X, h), answers):
        kept = (u**2 - u.min() ** 2) / 2 < 50
        # If only near-copies are left, they are the data and their jitter is its scale.
        extents = np.ptp(X[kept], axis=0)
        if not ((extents > 0) & (extents < 1e-6)).any():
            assert_same(model.fit(X[kept], y[kept]).predict([query]), answer, y)


@pytest.mark.slow
@given(
    SEEDS,
    WIDTHS,
    DEGREES,
    st.sampled_from(["gaussian", "tricube"]),
    st.sampled_from([0, 0.01]),
)
def test_an_answer_is_the_same_alone_in_a_batch_and_on_every_engine(
    seed, h, degree, kernel, alpha
):
    X, y, Q = awkward(seed)
    model = Regressor(kernel, h, degree=degree, alpha=alpha, algorithm="brute").fit(
        X, y
    )
    batch = model.predict(Q)
    near = np.abs(Q).max(axis=1) < 10
    assert np.abs(batch[near] - y.mean()).max() < 10 * np.ptp(y)
    assert_same([model.predict([q])[0] for q in Q[:8]], batch[:8], y)
    assert_same(model.attention_weights(Q) @ y, batch, y)
    engines = ["tree", "matmul"] + ["series"] * (X.shape[1] == 1)
    for engine in engines:
        assert_same(model.set_params(algorithm=engine).fit(X, y).predict(Q), batch, y)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    SEEDS, st.sampled_from([0, 1]), st.sampled_from(["infinite", "constant", "label"])
)
def test_an_ignored_column_changes_nothing(seed, degree, kind):
    X, y, Q = awkward(seed)
    X, y = np.r_[X, X[:30]], np.r_[y, y[:30]]
    plain, wider = Regressor(degree=degree), Regressor(degree=degree)
    extra = np.arange(len(X) + len(Q)) * (kind != "constant")
    if kind == "infinite":
        widths = [0.5] * X.shape[1]
        plain.set_params(bandwidth=widths, alpha=0.1)
        wider.set_params(bandwidth=[np.inf, *widths], alpha=0.1)
    if kind == "label":
        wider.set_params(categorical_features=[0])
    plain.fit(X, y)
    wider.fit(np.c_[extra[: len(X)], X], y)
    more = np.c_[extra[len(X) :], Q]
    assert_same(wider.predict(more), plain.predict(Q), y)
    assert_same(wider.predict_interval(more), plain.predict_interval(Q), y)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_learned_widths_are_never_clearly_worse_than_a_shared_one(seed):
    X, y, _ = awkward(seed, n_rows=200)

    def error(bandwidth):
        fits = Regressor(bandwidth=bandwidth).fit(X, y).loo_predict()
        return np.mean((fits - y) ** 2)

    grid = [0.1, 0.3, 1, 3, *(factor * X.std(axis=0) for factor in (0.1, 0.3, 1))]
    assert error("loo") < 1.1 * min(map(error, ["loo_shared", *grid]))
