import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_predict

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.formula import assert_agrees, attention
from tests.memory import traced

REAL = "braycurtis canberra chebyshev cityblock correlation cosine euclidean"
REAL += " jensenshannon minkowski sqeuclidean"
BOOLEAN = "dice hamming jaccard rogerstanimoto russellrao sokalsneath yule"


@pytest.mark.parametrize("metric", REAL.split() + BOOLEAN.split())
def test_every_cdist_metric(metric, rng):
    X, Q, y = rng.random((40, 12)), rng.random((9, 12)), rng.normal(size=40)
    if metric in BOOLEAN:
        X, Q = X > 0.4, Q > 0.4
    for bandwidth in (0.4, "loo_shared"):
        model = Regressor(bandwidth=bandwidth, metric=metric).fit(X, y)
        u = cdist(Q, X, metric) / model.bandwidth_
        assert_agrees(model.predict(Q), attention(u) @ y, y)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_minkowski_metrics_scale_each_feature(p, data):
    X, y, _, Q = data
    h = np.array([0.5, np.inf, 2.0])
    model = Regressor(bandwidth=h, metric="minkowski", metric_params={"p": p})
    u = np.linalg.norm((Q[:, None] - X) / h, ord=p, axis=2)
    assert_agrees(model.fit(X, y).predict(Q), attention(u) @ y, y)
    assert model.set_params(bandwidth="loo").fit(X, y).bandwidth_.shape == (3,)


def test_callable_metric_gets_its_parameters(data):
    X, y, _, Q = data
    own = Regressor(
        bandwidth=2,
        metric=lambda a, b, times: times * np.abs(a - b).sum(),
        metric_params={"times": 2},
    )
    named = Regressor(bandwidth=1, metric="manhattan")
    assert_allclose(own.fit(X, y).predict(Q), named.fit(X, y).predict(Q))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_data_dependent_metrics_are_frozen_in_fit(metric, data):
    X, y, _, Q = data
    frozen = {"VI": np.linalg.inv(np.cov(X.T))}
    if metric == "seuclidean":
        frozen = {"V": X.var(axis=0, ddof=1)}
    expected = attention(cdist(Q, X, metric, **frozen)) @ y
    model = Regressor(bandwidth=1, metric=metric).fit(X, y)
    assert_allclose(model.predict(Q), expected)
    assert_allclose(model.predict(Q[:1]), expected[:1])
    padded = model.fit(np.c_[X, np.full(len(X), 0.1)], y)
    assert_allclose(padded.predict(np.c_[Q, np.full(len(Q), 0.1)]), expected)


@pytest.mark.parametrize("bandwidth", [0.7, "loo_shared"])
def test_precomputed_distances_under_cross_validation(bandwidth, data):
    X, y = np.vstack([data[0]] * 2)[:80], np.tile(data[1], 2)[:80]
    given = Regressor(bandwidth=bandwidth, metric="precomputed")
    direct = Regressor(bandwidth=bandwidth)
    atol = 1e-9 if bandwidth == 0.7 else 0.02
    assert_allclose(
        cross_val_predict(given, cdist(X, X), y),
        cross_val_predict(direct, X, y),
        atol=atol,
    )
    assert_allclose(
        given.fit(cdist(X, X), y).loo_predict(),
        direct.fit(X, y).loo_predict(),
        atol=atol,
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("n_features", [30, 1500])
def test_sparse_input_equals_dense(metric, n_features, rng):
    X = sparse.random(50, n_features, 0.3, random_state=0).toarray()
    X[:, 0] += 1e7 if metric == "euclidean" else 1
    y = rng.normal(size=50)
    dense = Regressor(bandwidth=3, metric=metric).fit(X[:40], y[:40])
    thin = Regressor(bandwidth=3, metric=metric).fit(sparse.csc_array(X[:40]), y[:40])
    assert_agrees(thin.predict(sparse.coo_matrix(X)), dense.predict(X), y)
    assert_agrees(thin.predict(X), dense.predict(sparse.csr_array(X)), y)
    assert_agrees(thin.loo_predict(), dense.loo_predict(), y)


def test_wide_sparse_input_is_never_made_dense(rng):
    cells = (np.repeat(np.arange(300), 10), rng.integers(0, 500_000, 3000))
    X = sparse.csr_array((rng.random(3000), cells), shape=(300, 500_000))
    with traced() as memory:
        Regressor(metric="cosine").fit(X, rng.normal(size=300)).predict(X)
    assert memory.peak < 50e6
