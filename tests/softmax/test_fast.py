"""The estimators with Numba and without it, and the places where it has to run."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._heads.smooth_trend import SmoothTrend
from sklearn_nw._metrics import minkowski
from sklearn_nw._softmax import compiled, contract, tiled
from sklearn_nw._utils import threads
from sklearn_nw.attention import scaled_dot_product_attention
from sklearn_nw.dask import DaskNadarayaWatsonRegressor
from tests.formula import assert_agrees


@pytest.fixture
def both(monkeypatch):
    """Return a function that runs a job in NumPy, and compiled however small it is."""

    def run(job):
        calls, run_loop = [], compiled.Loop.run
        with monkeypatch.context() as patch:
            patch.setattr(threads, "_WORTH_COMPILING", 1)
            patch.setattr(
                compiled.Loop, "run", lambda *a: calls.append(1) or run_loop(*a)
            )
            fast = job()
            assert calls
            patch.setattr(contract, "_loop", lambda dtype: tiled)
            return job(), fast

    return run


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    y = np.sin(2 * X.a) + X.b * X.c + rng.normal(0, 0.2, 300)
    X = X.assign(town=rng.choice(list("uvw"), 300), a=X.a + 1e6)
    return X.mask(rng.random(X.shape) < 0.05), y.to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("bandwidth", [0.05, 0.6, 30])
@pytest.mark.parametrize("groups", [None, np.arange(300) % 50])
@pytest.mark.parametrize("kernel", ["gaussian", "boxcar", "triangular", "cosine"])
def test_both_agree_with_cdist(both, table, kernel, degree, bandwidth, groups):
    X, y = table

    def answers(algorithm="matmul"):
        model = Regressor(
            kernel, bandwidth, degree=degree, alpha=1, algorithm=algorithm
        )
        model.fit(X, y, 1 + np.arange(300) % 3 / 2, groups)
        queries = pd.concat([X.assign(b=X.b * 1.5), X[:30].assign(town="new")])
        return np.r_[model.predict(queries), model.loo_predict()]

    for found in both(answers):
        assert_agrees(found, answers("brute"), y)


@pytest.mark.parametrize("on_empty", ["nearest", "nan"])
@pytest.mark.parametrize(
    ("step", "offset", "jitter"),
    [(1, 0, 0), (0.1, 0, 0), (0.1, 1e6, 0), (1 / 3, 0, 1e-15), (0.1, 0, 1e-7)],
)
@pytest.mark.parametrize("steps_per_width", [0.5, 1, 2**0.5, 3, 5])
@pytest.mark.parametrize("kernel", ["boxcar", "triangular", "tricube"])
def test_both_have_the_edges_and_ties_of_cdist(
    both, kernel, steps_per_width, step, offset, jitter, on_empty, rng
):
    """On a lattice, keys lie on the edge, at the query, and equally near to it."""
    X, Q = offset + step * rng.integers(0, 9, (2, 150, 3))
    Q, y = Q + jitter * rng.normal(size=Q.shape), rng.normal(size=150)
    model = Regressor(kernel, step * steps_per_width, on_empty=on_empty)
    expected = model.set_params(algorithm="brute").fit(X, y).predict(Q)
    model.set_params(algorithm="matmul").fit(X, y)
    for found in both(lambda: model.predict(Q)):
        assert_allclose(found, expected, rtol=0, atol=1e-9 * np.ptp(y))


@pytest.mark.parametrize("bandwidth", [0.01, 2, 5, 20])
@pytest.mark.parametrize("kernel", ["boxcar", "epanechikov", "triweight", "cosine"])
def test_both_leave_cdist_next_to_nothing(both, kernel, bandwidth, rng, monkeypatch):
    """That holds for empty windows too, and for queries that are training rows."""
    X, y = rng.normal(size=(600, 12)), rng.normal(size=600)
    Q = np.r_[X[:100], rng.normal(size=(300, 12))]
    expected = Regressor(kernel, bandwidth, algorithm="brute").fit(X, y).predict(Q)
    model, sizes = Regressor(kernel, bandwidth).fit(X, y), []
    monkeypatch.setattr(
        minkowski, "cdist", lambda a, b: sizes.append(len(a) * len(b)) or cdist(a, b)
    )
    for found in both(lambda: model.predict(Q)):
        assert_agrees(found, expected, y)
    assert sum(sizes) < (0.6 if bandwidth < 0.1 else 0.05) * len(Q) * len(X)


def test_both_learn_the_same_widths_and_map(both, table):
    X, y = table
    assert_allclose(*both(lambda: Regressor().fit(X, y).bandwidth_), rtol=1e-6)
    numbers = X[["b", "c"]].fillna(0)
    assert_allclose(*both(lambda: Projection().fit(numbers, y).components_), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [False, True])
def test_both_give_the_heads_answers(both, table, classes):
    X, y = table
    kind, y = (AttentionClassifier, y > 0) if classes else (AttentionRegressor, y)
    plain, fast = both(lambda: kind(random_state=0, max_iter=10).fit(X[50:], y[50:]))
    assert fast.summary().cv_score == pytest.approx(plain.summary().cv_score, abs=0.01)

    def answers():
        model = pickle.loads(pickle.dumps(plain))
        predict = getattr(model, "predict_proba", model.predict)
        return np.r_[predict(X).ravel(), model.loo_predict()]

    assert_allclose(*both(answers), atol=1e-9)


@pytest.mark.parametrize("causal", [False, True])
def test_both_give_attention(both, rng, causal):
    query, key, value = rng.normal(size=(3, 2, 600, 5))
    logits = query @ key.swapaxes(1, 2) / 5**0.5
    logits[:, ~np.tri(600, dtype=bool)] -= np.inf if causal else 0
    for found in both(
        lambda: scaled_dot_product_attention(query, key, value, is_causal=causal)
    ):
        assert_allclose(found, softmax(logits, axis=-1) @ value, atol=1e-12)


def test_a_loaded_model_evaluates_its_trend_only_at_the_queries(table, monkeypatch):
    X, y = table
    model = AttentionRegressor(max_iter=2).fit(X, y)
    expected, loaded = model.predict(X[:3]), pickle.loads(pickle.dumps(model))
    sizes, scores = [], SmoothTrend.scores
    monkeypatch.setattr(
        SmoothTrend, "scores", lambda *a: sizes.append(len(a[1])) or scores(*a)
    )
    assert_array_equal(loaded.predict(X[:3]), expected)
    assert max(sizes) == 3


def large(n_jobs=None, kind=Regressor):
    """Return the answers of a job that is large enough to be compiled, and cdist's."""
    X = np.random.default_rng(0).normal(size=(3200, 4))
    found = (
        kind(bandwidth=1, algorithm="matmul", n_jobs=n_jobs).fit(X, X[:, 0]).predict(X)
    )
    return found[::50], softmax(-cdist(X[::50], X, "sqeuclidean") / 2, axis=1) @ X[:, 0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_threads_forks_and_dask_agree():
    found, expected = large()
    assert_allclose(found, expected, atol=1e-12)
    assert_array_equal(large(n_jobs=3)[0], found)
    assert_allclose(large(kind=DaskNadarayaWatsonRegressor)[0], found, atol=1e-12)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert_array_equal(pool.submit(large, 2).result(60)[0], found)


def output(code, folder=None, **environment):
    command = [sys.executable, "-c", f"import sys, numpy as np\n{code}"]
    return subprocess.check_output(
        command, text=True, cwd=folder, env=os.environ | environment
    )


LARGE = """
import sklearn_nw as nw
from sklearn_nw._softmax import contract, tiled
X = np.random.default_rng(0).normal(size=(1100, 4))
kind = nw.NadarayaWatsonRegressor
fits = [kind(bandwidth=1, algorithm=name) for name in ("matmul", "brute")]
fast, exact = (model.fit(X, X[:, 0]).predict(X) for model in fits)
print("right" if abs(fast - exact).max() < 1e-12 else "wrong")
print("numpy" if contract._loop(X.dtype) is tiled else "compiled")
"""


@pytest.mark.slow
def test_a_script_on_some_hundred_rows_never_imports_numba():
    code = """
import sklearn_nw as nw
X = np.random.default_rng(0).normal(size=(1000, 4))
for model in nw.NadarayaWatsonRegressor(), nw.AttentionRegressor(max_iter=3):
    model.fit(X, X[:, 0]).predict_interval(X)
nw.NadarayaWatsonRegressor("tricube", 2).fit(X, X[:, 0]).predict(X.repeat(3, axis=0))
print("numba" in sys.modules)
"""
    assert output(code) == "False\n"


BROKEN_LIBRARY = """
import ctypes
load = ctypes.CDLL.__init__
def refuse(self, name, *args, **options):
    if "llvmlite" in str(name):
        raise OSError("invalid ELF header")
    load(self, name, *args, **options)
ctypes.CDLL.__init__ = refuse
"""

REFUSING_HOOK = """
class Hook:
    def find_spec(self, name, *rest):
        if name == "numba":
            raise ImportError(name)
sys.meta_path.insert(0, Hook())
import sklearn_nw as nw
nw.NadarayaWatsonRegressor(bandwidth=1).fit(np.eye(300), np.arange(300))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "environment"),
    [
        ("sys.modules['numba'] = None", {}),
        (BROKEN_LIBRARY, {}),
        (REFUSING_HOOK, {}),
        ("", {"NUMBA_DISABLE_JIT": "1"}),
    ],
    ids=["absent", "broken", "refused", "switched off"],
)
def test_numpy_sums_where_numba_is_unusable(damage, environment):
    assert output(damage + LARGE, **environment).split() == ["right", "numpy"]


@pytest.mark.slow
def test_it_compiles_with_no_folder_to_cache_in_and_for_any_processor():
    """Numba finds no folder if it may look only where IPython would cache."""
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    found = output(LARGE, NUMBA_CPU_NAME="generic", **settings)
    assert found.split() == ["right", "compiled"]


@pytest.mark.slow
def test_neither_a_damaged_nor_an_outdated_cache_runs(tmp_path):
    package = tmp_path / "sklearn_nw"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(compiled.__file__).parents[1], package, ignore=ignored)
    assert output(LARGE, tmp_path).split() == ["right", "compiled"]

    # An upgrade that is easy to see: it changes exp(x) to exp(x log 2).
    lanes = package / "_softmax" / "lanes.py"
    source = lanes.read_text(encoding="utf-8")
    lanes.write_text(source.replace("1 / log(2)", "1.0"), encoding="utf-8")
    assert output(LARGE, tmp_path).split() == ["wrong", "compiled"]

    lanes.write_text(source, encoding="utf-8")
    files = list(package.rglob("*.nbc"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    assert output(LARGE, tmp_path).split() == ["right", "compiled"]


def test_one_thread_compiles_while_the_others_wait(monkeypatch):
    started = []

    def slow_loop(dtype, use_cache):
        started.append(dtype)
        time.sleep(0.2)
        return tiled

    monkeypatch.setattr(compiled, "Loop", slow_loop)
    monkeypatch.setattr(contract, "_loop", cache(contract._loop.__wrapped__))
    assert_allclose(*large(n_jobs=2), atol=1e-12)
    assert len(started) == 1
