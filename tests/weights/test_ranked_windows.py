import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from statsmodels.nonparametric.smoothers_lowess import lowess

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.formula import attention, column, distances, local_polynomial, refits


@pytest.mark.parametrize("k", [1, 5, 60])
@pytest.mark.parametrize("bandwidth", [1.0, "loo_shared"])
@pytest.mark.parametrize(
    ("kernel", "weights"), [("constant", "uniform"), (lambda u: 1 / u, "distance")]
)
def test_knn_is_a_setting(kernel, weights, bandwidth, k, data):
    X, y, _, Q = data
    Q[0] = X[0]
    ours = Regressor(kernel, bandwidth, n_neighbors=k).fit(X, y)
    assert_allclose(
        ours.predict(Q), KNeighborsRegressor(k, weights=weights).fit(X, y).predict(Q)
    )
    labels = np.digitize(y, [-0.5, 0.5])
    ours = Classifier(kernel, 1.0, n_neighbors=k).fit(X, labels)
    theirs = KNeighborsClassifier(k, weights=weights).fit(X, labels)
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q), atol=1e-12)
    assert (ours.predict(Q) == theirs.predict(Q)).all()


@given(st.permutations(range(4)), st.sampled_from(["gaussian", "constant", "tricube"]))
def test_ties_beyond_k_share_in_any_row_order(order, kernel):
    x, y = column(1, 1, 1, 4)[order], np.array([0, 3, 6, 50])[order]
    for window in ({"n_neighbors": 2}, {"span": 2}):
        if kernel != "constant" or "n_neighbors" in window:
            assert_allclose(Regressor(kernel, 1, **window).fit(x, y).predict([[1]]), 3)


def test_tied_keys_share_only_the_places_left():
    model = Regressor("constant", 1, n_neighbors=2).fit(
        column(0, 1, -1, 1), [0, 3, 6, 3]
    )
    assert_allclose(model.attention_weights([[0]]), [[1 / 2, 1 / 6, 1 / 6, 1 / 6]])


@pytest.mark.parametrize("span", [0.2, 0.55, 1.0])
def test_tricube_span_equals_lowess(span, data):
    x, y = data[0][:, 0], data[1]
    model = Regressor("tricube", degree=1, alpha=0, span=span).fit(x[:, None], y)
    assert_allclose(
        model.predict(x[:, None]), lowess(y, x, span, it=0, return_sorted=False)
    )


@pytest.mark.parametrize("span", [25, 1000])
def test_span_sets_the_radius_then_n_neighbors_truncates(span, data):
    X, y, w, Q = data
    u = distances(Q, X, 1.0)
    ordered = np.sort(u, axis=1)
    radius = ordered[:, [min(span, 60) - 1]]
    a = attention(u / radius, "gaussian", w * (u <= ordered[:, [11]]))
    for h in (1e-3, 50):
        model = Regressor(bandwidth=h, span=span, n_neighbors=12, degree=1, alpha=0.5)
        assert_allclose(
            model.fit(X, y, w).predict(Q), local_polynomial(Q, X, y, a, radius, 1, 0.5)
        )


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.sampled_from([None, 1, 4, 99]),
    st.sampled_from([None, 3, 0.5, 1.0]),
    st.sampled_from(["gaussian", "boxcar"]),
)
def test_leave_one_out_equals_refits_on_tied_and_copied_rows(seed, k, span, kernel):
    rng = np.random.default_rng(seed)
    X, y, w = rng.integers(0, 4, (14, 1)), rng.integers(0, 2, 14), rng.random(14)
    model = Regressor(kernel, 1.5, n_neighbors=k, span=span)
    assert_allclose(
        model.fit(X, y, w).loo_predict(), refits(model, X, y, w), atol=1e-12
    )


@pytest.mark.parametrize("n_rows", [20_000, 50_000])  # blocks of 26 and of 16 queries
def test_queries_that_share_many_keys_get_their_own_neighbours(n_rows):
    rng = np.random.default_rng(0)
    X, Q, y = rng.random((n_rows, 20)), rng.random((40, 20)), rng.random(n_rows)
    model = Regressor("constant", 1.0, n_neighbors=5, algorithm="brute").fit(X, y)
    assert_allclose(model.predict(Q), KNeighborsRegressor(5).fit(X, y).predict(Q))
