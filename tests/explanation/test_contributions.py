from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine, make_friedman1
from sklearn.exceptions import NotFittedError

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.memory import traced

KINDS = [Regressor, Classifier, AttentionRegressor, AttentionClassifier]


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def by_definition(model, X, query, weights=None):
    """Shapley's formula over all subsets, with every row of X as the background."""
    d = X.shape[1]
    subsets = [s for size in range(d + 1) for s in combinations(range(d), size)]
    taken = np.array([np.isin(range(d), s) for s in subsets]).repeat(len(X), axis=0)
    if isinstance(X, pd.DataFrame):
        rows = pd.concat([X] * len(subsets), ignore_index=True)
        blends = rows.mask(taken, query.iloc[[0] * len(rows)].set_axis(rows.index))
    else:
        blends = np.where(taken, query, np.tile(X, (len(subsets), 1)))
    answers = answer(model, blends)
    answers = answers.reshape(len(subsets), len(X), *answers.shape[1:])
    worth = dict(zip(map(frozenset, subsets), np.average(answers, 1, weights)))
    values = [
        sum(
            factorial(len(s)) * factorial(d - 1 - len(s)) * (worth[s | {j}] - worth[s])
            for s in worth
            if j not in s
        )
        / factorial(d)
        for j in range(d)
    ]
    return np.stack([*values, worth[frozenset()]], axis=-1)


@pytest.fixture
def table(rng):
    X = pd.DataFrame({"size": rng.normal(size=45), "town": list("abc") * 15})
    X["day"], X["same"] = pd.date_range("2025", periods=45, tz="Asia/Tokyo"), 1.0
    y = X["size"] * (X.town == "b") + np.arange(45) / 20
    X.loc[::7, "size"], X.loc[::5, "town"] = np.nan, None
    return X, y.to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_raw_frame_gets_the_values_of_the_definition(kind, table):
    (X, y), weights = table, np.arange(45) % 3
    y = np.digitize(y, [0.7, 1.5]) if "Classifier" in kind.__name__ else y
    model = kind().fit(X, y, weights)
    Q = X[:3].assign(town=[None, "b", "new"], same=7.0)
    found = model.predict_contributions(Q)
    for i in range(3):
        expected = by_definition(model, X, Q[i : i + 1], weights)
        assert_allclose(found[i], expected, atol=1e-9)
    assert_allclose(found.sum(axis=-1), answer(model, Q), atol=1e-12)
    assert not found[..., 3].any()
    assert_allclose(
        model.predict_contributions(pl.from_pandas(Q[2:])), found[2:], atol=1e-12
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"degree": 1, "parametric": [0]},
        {"kernel": "tricube", "span": 0.4, "degree": 2},
        {"kernel": "dot_product"},
        {"metric": "cosine"},
        {"n_neighbors": 3, "period": {1: 2.0}},
    ],
)
def test_every_window_and_several_targets(arguments, data):
    X, y, _, Q = data
    model = Regressor(bandwidth=0.7, **arguments).fit(X, np.c_[y, X[:, 2]])
    expected = by_definition(model, X, Q[0])
    assert_allclose(model.predict_contributions(Q[:1])[0], expected, atol=1e-9)


def test_eight_features_that_count_are_exact_beside_ignored_ones():
    X, y = make_friedman1(21, 11, random_state=0)
    model = Regressor(bandwidth=[0.3] * 8 + [np.inf] * 3).fit(X[1:], y[1:])
    found = model.predict_contributions(X[:1])[0]
    assert_allclose(found, by_definition(model, X[1:], X[0]), atol=1e-9)
    assert not found[8:11].any()


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [9, 12])
@pytest.mark.parametrize("kind", [Regressor, Classifier, AttentionRegressor])
def test_sampled_values_are_near_the_exact_ones(kind, n_features):
    X, y = load_wine(return_X_y=True)
    X, Q, y = X[::8, :n_features], X[[3, 75], :n_features], y[::8]
    model = kind().fit(X, y)
    found = model.predict_contributions(Q)
    assert_allclose(found.sum(axis=-1), answer(model, Q), atol=1e-12)
    exact = by_definition(model, X, Q[1])[..., :-1]
    assert np.abs(found[1, ..., :-1] - exact).sum() < 0.05 * np.abs(exact).sum()
    assert_allclose(model.predict_contributions(Q[1:]), found[1:], atol=1e-12)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 14), st.integers(2, 150))
def test_values_add_up_whatever_the_order_of_the_rows(seed, n_features, n_rows):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (n_rows, n_features)) * 1.0, rng.normal(size=n_rows)
    Q, order = rng.integers(0, 3, (1, n_features)), rng.permutation(n_rows)
    found = Regressor(bandwidth=2).fit(X, y).predict_contributions(Q)
    shuffled = Regressor(bandwidth=2).fit(X[order], y[order])
    assert_allclose(found, shuffled.predict_contributions(Q), atol=1e-10)
    assert_allclose(found.sum(axis=1), shuffled.predict(Q), atol=1e-10)


@pytest.mark.parametrize("size", [1.0, 1e-200, 1e200])
def test_a_line_gives_slope_times_distance_from_the_mean_of_a_large_table(size):
    # The rows of a designed experiment repeat at fixed steps.
    X = np.array(list(product([0.0, 1.0], repeat=10)))
    slopes = size * np.arange(10.0, 0, -1)
    model = Regressor("constant", 1.0, degree=1, alpha=0).fit(X, X @ slopes)
    *values, base = model.predict_contributions(np.ones((1, 10)))[0]
    assert_allclose(values / slopes, 0.5, atol=0.04)
    assert_allclose(base, slopes.sum() / 2, rtol=0.01)


def test_many_classes(rng):
    X, y = rng.normal(size=(480, 2)), np.arange(480) // 4
    model = Classifier(bandwidth=0.5).fit(X, y)
    found = model.predict_contributions(X[:2])
    assert_allclose(found.sum(axis=2), model.predict_proba(X[:2]), atol=1e-12)


def test_only_the_callers_rows_obey_on_empty():
    X, y, far = [[0, 0], [5, 5]], [1, 3], [[0, 5]]
    model = Regressor("boxcar", 1.0, on_empty="raise").fit(X, y)
    assert_allclose(model.predict_contributions([[0, 0]]), [[-0.5, -0.5, 2]])
    with pytest.raises(ValueError, match="1 of 1 queries"):
        model.predict_contributions(far)
    model.set_params(on_empty="nan").fit(X, y)
    assert np.isnan(model.predict_contributions(far)).all()


def test_memory_does_not_grow_with_the_queries(rng):
    X = rng.normal(size=(64, 6))
    model, peaks = Regressor(bandwidth=1).fit(X, X[:, 0]), []
    for n in (2, 60):
        with traced() as memory:
            model.predict_contributions(X[:n] + 1)
        peaks.append(memory.peak)
    assert peaks[1] < 1.2 * peaks[0]


def test_what_has_no_features_to_blend_is_refused(data):
    X, y, _, Q = data
    with pytest.raises(NotFittedError):
        Regressor().predict_contributions(X)
    distances = np.abs(X[:, :1] - X[:, 0])
    with pytest.raises(ValueError, match=r"precomputed.*top_rows"):
        Regressor(metric="precomputed").fit(distances, y).predict_contributions(
            distances
        )
    wide = sparse.random(60, 2000, 0.01, "csr", random_state=0)
    with pytest.raises(ValueError, match=r"sparse X.*TruncatedSVD"):
        Regressor().fit(wide, y).predict_contributions(wide[:1])
    narrow = Regressor().fit(sparse.csr_array(X), y)
    assert_array_equal(
        narrow.predict_contributions(sparse.csr_array(Q[:2])),
        Regressor().fit(X, y).predict_contributions(Q[:2]),
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_base_value_holds_a_rare_class_and_a_long_tail(seed):
    X = np.random.default_rng(seed).normal(size=(1500, 3))
    rare = Classifier(bandwidth=0.1).fit(X, X[:, 0] > 2.5)
    skewed = Regressor(bandwidth=0.1).fit(X, np.exp(2 * X[:, 0]))
    for model in rare, skewed:
        base = model.predict_contributions(X[:1])[0, ..., -1]
        assert_allclose(base, answer(model, X).mean(axis=0), rtol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("far", [0.5, 1e3])
def test_sampling_goes_on_where_an_order_and_its_reverse_err_alike(
    far, rng, monkeypatch
):
    """Far out, shares are 0 or 1, and the middle one of three features decides."""
    X = rng.normal(size=(300, 10))
    y = np.sin(2 * X[:, 0]) * X[:, 2] + X[:, 1] > 0
    model, query = (
        Classifier(bandwidth=1).fit(X, y),
        [[far] * 4 + [0] * 6],
    )
    found = model.predict_contributions(query)[0, 1, :-1]
    monkeypatch.setattr("sklearn_nw._explanation.contributions._MOST_EXACT", 10)
    right = model.predict_contributions(query)[0, 1, :-1]
    assert np.linalg.norm(found - right) < 0.05 * np.linalg.norm(right)
