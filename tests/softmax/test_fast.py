"""The estimators with Numba and without it, and the places where it has to run."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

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
from sklearn_nw._softmax import compiled, contract
from sklearn_nw._utils import threads
from sklearn_nw.attention import scaled_dot_product_attention
from sklearn_nw.dask import DaskNadarayaWatsonRegressor
from tests.formula import assert_agrees


@pytest.fixture
def both(monkeypatch):
    """Return a function that runs a job in NumPy, and compiled however small it is."""

    def run(job):
        calls, loop = [], compiled._loop
        with monkeypatch.context() as patch:
            patch.setattr(threads, "_WORTH_COMPILING", 1)
            patch.setattr(compiled, "_loop", lambda d: calls.append(d) or loop(d))
            fast = job()
            assert calls
            patch.setattr(contract, "_compiled", lambda: None)
            return job(), fast

    return run


@pytest.fixture
def table(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    y = np.sin(2 * X.a) + X.b * X.c + rng.normal(0, 0.2, 300)
    X = X.assign(town=rng.choice(list("uvw"), 300), a=X.a + 1e6)
    return X.mask(rng.random(X.shape) < 0.05), y.to_numpy()


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("bandwidth", [0.05, 0.6, 30])
@pytest.mark.parametrize("groups", [None, np.arange(300) % 50])
def test_both_agree_with_cdist(both, table, degree, bandwidth, groups):
    X, y = table

    def answers(algorithm="matmul"):
        model = Regressor(
            bandwidth=bandwidth, degree=degree, alpha=1, algorithm=algorithm
        )
        model.fit(X, y, 1 + np.arange(300) % 3 / 2, groups)
        return np.r_[model.predict(X.assign(b=X.b * 1.5)), model.loo_predict()]

    for found in both(answers):
        assert_agrees(found, answers("brute"), y)


def test_both_learn_the_same_widths_and_map(both, table):
    X, y = table
    assert_allclose(*both(lambda: Regressor().fit(X, y).bandwidth_), rtol=1e-6)
    numbers = X[["b", "c"]].fillna(0)
    assert_allclose(*both(lambda: Projection().fit(numbers, y).components_), atol=1e-5)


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


def output(code, **environment):
    command = [sys.executable, "-c", f"import sys, numpy as np\n{code}"]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


LARGE = """
import sklearn_nw as nw
X = np.random.default_rng(0).normal(size=(3200, 4))
kind = nw.NadarayaWatsonRegressor
fits = [kind(bandwidth=1, algorithm=name) for name in ("matmul", "brute")]
fast, exact = (model.fit(X, X[:, 0]).predict(X) for model in fits)
print(abs(fast - exact).max() < 1e-12, "sklearn_nw._softmax.compiled" in sys.modules)
"""


def test_small_calls_never_import_numba():
    code = """
import sklearn_nw as nw
X = np.random.default_rng(0).normal(size=(1000, 4))
for model in nw.NadarayaWatsonRegressor(), nw.AttentionRegressor(max_iter=3):
    model.fit(X, X[:, 0]).predict_interval(X)
print("numba" in sys.modules)
"""
    assert output(code) == "False\n"


def test_a_large_call_needs_no_numba():
    assert output("sys.modules['numba'] = None" + LARGE) == "True False\n"
    assert output(LARGE, NUMBA_DISABLE_JIT="1") == "True False\n"


def test_it_compiles_with_no_folder_to_cache_in_and_for_any_processor():
    """Numba finds no folder if it may look only where IPython would cache."""
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert output(LARGE, NUMBA_CPU_NAME="generic", **settings) == "True True\n"
