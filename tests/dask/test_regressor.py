import gc
import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.dask import DaskNadarayaWatsonRegressor as DaskRegressor
from tests.formula import assert_agrees
from tests.stored import assert_only_public_names

UNEVEN = (2, 0, 25, 1, 0, 32)


def spread(array, lengths=UNEVEN):
    return da.from_array(array, chunks=(lengths, *[2] * (array.ndim - 1)))


@pytest.mark.slow
@pytest.mark.parametrize("polynomial", [{}, {"degree": 1}, {"degree": 1, "alpha": 0.5}])
@pytest.mark.parametrize(
    "settings",
    [
        {"bandwidth": 0.9},
        {"bandwidth": [1, 2, np.inf], "period": {0: 3}},
        {"kernel": "tricube", "bandwidth": 1.1},
        {"kernel": "boxcar", "bandwidth": 0.3, "on_empty": "mean"},
        {"bandwidth": 2, "metric": "cityblock"},
        {"bandwidth": "loo"},
    ],
)
def test_equals_the_single_machine_estimator(settings, polynomial, data):
    X, y, w, Q = data
    X[-4:], y[-2:], w[:2], Q[0] = X[5], y[5], 0, 1e4
    X, Q, Y = X + 1e6, Q + 1e6, np.c_[y, -y]
    model = DaskRegressor(**settings, **polynomial).fit(
        spread(X), spread(Y, (30, 30)), spread(w)
    )
    local = Regressor(**settings, **polynomial).fit(X, Y, w)
    assert_allclose(model.bandwidth_, local.bandwidth_, rtol=1e-6)
    local.set_params(bandwidth=model.bandwidth_, alpha=model.alpha_).fit(X, Y, w)
    assert_agrees(model.predict(Q), local.predict(Q), Y)


def test_empty_windows_across_partitions():
    X, y, w = np.array([[0.0], [2], [2], [9]]), np.array([3, 6, 9, 50]), [2, 1, 1, 1]

    def predict(on_empty):
        model = DaskRegressor("boxcar", 0.1, on_empty=on_empty)
        return model.fit(spread(X, (1, 2, 1)), y, w).predict([[1], [9]])

    assert_allclose(predict("nearest"), [21 / 4, 50])
    assert_allclose(predict("nan"), [np.nan, 50])
    with pytest.raises(ValueError, match=r"bandwidth=0\.1"):
        predict("raise")


def test_frames_lazy_queries_and_pickle(data):
    X, y, _, _ = data
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, row=range(60))
    frame = dd.from_pandas(table, npartitions=6)
    frame, table = frame[frame.row >= 15], table[15:]
    model = DaskRegressor("dot_product", 1).fit(frame[list("abc")], frame.y)
    local = Regressor("dot_product", 1).fit(table[list("abc")], table.y)
    expected = local.predict(table[list("abc")])
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("not lazy")):
        lazy = model.predict(frame[list("abc")])
    assert_allclose(lazy.compute(), expected)
    assert_allclose(
        model.score(frame[list("abc")], frame.y),
        local.score(table[list("abc")], table.y),
    )
    payload = pickle.dumps(model)
    assert_only_public_names(payload)
    assert_allclose(pickle.loads(payload).predict(table[list("abc")]), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("cba")])
    with pytest.raises(ValueError, match=r"'b'.*Encode"):
        model.fit(frame.assign(b="text"), frame.y)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
def test_learned_width_uses_all_rows_however_they_are_cut(degree, rng):
    x, grid = rng.random((60_000, 1)), np.linspace(0, 1, 500)[:, None]
    y = np.sin(30 * x[:, 0]) + rng.normal(0, 0.5, len(x))
    first, second = (
        DaskRegressor(degree=degree).fit(da.from_array(x, chunks=size), y)
        for size in (25_000, 11_000)
    )
    assert_allclose(first.bandwidth_, second.bandwidth_)
    models = first, Regressor(degree=degree).fit(x, y)
    ours, local = (
        np.mean((m.predict(grid) - np.sin(30 * grid[:, 0])) ** 2) for m in models
    )
    assert ours < 1.3 * local


@pytest.mark.parametrize(
    "settings",
    [
        {"degree": 2},
        {"n_neighbors": 3},
        {"span": 3},
        {"bandwidth": "scott"},
        {"bandwidth": -1},
        {"metric": "mahalanobis"},
        {"metric": "mahalanobis", "metric_params": {"VI": None}},
        {"metric": "seuclidean", "metric_params": {"V": None}},
        {"metric": "precomputed"},
        {"categorical_features": [0]},
    ],
)
def test_unserved_settings_are_refused_by_name(settings, data):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DaskRegressor(**settings).fit(*data[:2])


def test_bad_rows_and_unserved_methods_are_named(data):
    X, y, w, Q = data
    for arguments, message in [
        ((np.where(X > 2, np.nan, X), y), "X contains NaN"),
        ((X, np.where(y > 1, np.nan, y)), "y contains NaN"),
        ((X, y[1:]), "number of rows"),
        ((X, y, -w), "negative"),
        ((X, y, 0 * w), "zero for all"),
    ]:
        with pytest.raises(ValueError, match=message):
            DaskRegressor().fit(*arguments)
    with pytest.raises(NotImplementedError, match="predict_interval"):
        DaskRegressor().fit(X, y).predict_interval(Q)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
def test_worker_processes_give_the_same_answer(degree, client, data):
    X, y, w, Q = data
    model = DaskRegressor(degree=degree).fit(
        *client.persist([spread(X), spread(y), spread(w)])
    )
    local = Regressor(bandwidth=model.bandwidth_, degree=degree, alpha=model.alpha_)
    lazy = model.predict(spread(Q, (7, 0, 8)))
    assert_agrees(client.compute(lazy).result(), local.fit(X, y, w).predict(Q), y)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Regressor, DaskRegressor])
def test_grid_search_under_the_dask_back_end(kind, client, data):
    grid = {"kernel": ["gaussian", "tricube"], "bandwidth": [0.5, 2]}
    with joblib.parallel_backend("dask"):
        search = GridSearchCV(kind(), grid, cv=2, n_jobs=-1).fit(*data[:2])
    local = GridSearchCV(Regressor(), grid, cv=2).fit(*data[:2])
    assert_allclose(
        search.cv_results_["mean_test_score"], local.cv_results_["mean_test_score"]
    )


@pytest.mark.slow
def test_a_worker_that_dies_in_a_prediction_changes_nothing(client, data, tmp_path):
    X, y, _, Q = data
    armed = tmp_path / "armed"

    def kernel(u):
        try:
            armed.unlink()
        except FileNotFoundError:
            return np.exp(-(u**2) / 2)
        os._exit(1)

    model = DaskRegressor(kernel, 1).fit(*client.persist([spread(X), spread(y)]))
    armed.touch()
    assert_agrees(model.predict(Q), Regressor(bandwidth=1).fit(X, y).predict(Q), y)
    assert not armed.exists()


@pytest.mark.slow
def test_persisted_frames_outlive_the_callers_references(client, data):
    table, y = pd.DataFrame(data[0], columns=list("abc")), data[1]

    def persisted():
        return (
            dd.from_pandas(table, npartitions=3)
            .map_partitions(lambda p: p + 0)
            .persist()
        )

    lazy = DaskRegressor(bandwidth=1).fit(persisted(), y).predict(persisted())
    gc.collect()
    time.sleep(0.2)
    assert_agrees(
        lazy.compute(), Regressor(bandwidth=1).fit(table, y).predict(table), y
    )
