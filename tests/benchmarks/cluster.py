"""The Dask regressor on two worker processes, beside the single-machine one."""

import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from sklearn_nw.dask import DaskNadarayaWatsonRegressor

from .measure import header, noisy_sine, regressor, row, seconds

WORKER_BYTES = 600e6


def gap(ours, theirs, y):
    return f"{np.abs(ours - theirs).max() / float(y.max() - y.min()):.0e}"


def same_cores(client):
    X, y, Q = noisy_sine(200_000, 8)
    spread = client.persist([da.from_array(X, (25_000, 8)), da.from_array(y, 25_000)])
    for degree, queries in ((0, Q[:10_000]), (1, Q[:3000])):
        model = DaskNadarayaWatsonRegressor(bandwidth=1, degree=degree).fit(*spread)
        local = regressor(bandwidth=1, degree=degree).fit(X, y)
        slower = seconds(model.predict, queries) / seconds(local.predict, queries)
        expected = local.predict(queries)
        row(
            f"200,000 keys, d = 8, degree {degree}",
            slower,
            gap(model.predict(queries), expected, y),
        )
    running = client.compute(model.predict(da.from_array(queries)))
    time.sleep(0.7)
    assert not running.done()
    client.restart_workers([next(iter(client.scheduler_info()["workers"]))])
    row("The same, with a worker stopped", "", gap(running.result(), expected, y))


def beyond_memory():
    n_rows = int(4 * WORKER_BYTES / (8 * 9))
    X = da.random.default_rng(0).normal(size=(n_rows, 8), chunks=(250_000, 8))
    y, Q = da.sin(2 * X[:, 0]) + X[:, 1], noisy_sine(20, 8)[2]
    ours = DaskNadarayaWatsonRegressor(bandwidth=0.5).fit(X, y).predict(Q)
    weights = [da.exp(-2 * ((X - q) ** 2).sum(axis=1)) for q in Q[:3]]
    formula = da.stack([(w * y).sum() / w.sum() for w in weights]).compute()
    row("Training data twice the workers' memory", "", gap(ours[:3], formula, y))


def main():
    header("Work", "Time / one machine's", "Difference / range of y")
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    cluster = LocalCluster(n_workers=2, memory_limit=WORKER_BYTES, **options)
    with cluster, Client(cluster) as client:
        same_cores(client)
        beyond_memory()
