"""`algorithm="auto"` answers as `"brute"` does, whichever engine the rule takes."""

from itertools import pairwise

import numpy as np
import pytest

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._engines.brute import Brute
from sklearn_nw._engines.series import Series
from sklearn_nw._softmax import compiled
from tests import formula
from tests.formula import assert_agrees

BATCHES = [1, 15, 16, 30, 90, 250, 900, 3000]
"""With the sizes of the tables, these lie on both sides of the rule's limits."""


def random_case(seed):
    """Return settings, the arguments of `fit`, and queries."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n_rows, n_features = pick(150, 900, 1100, 3000, 9000), pick(1, 1, 1, 2, 3, 17)
    points = rng.uniform(0, 10, (n_rows + BATCHES[-1], n_features))
    points = pick(points, points, points.round(1), points**3 / 100)
    y = np.sin(points[:n_rows, :1]) + rng.normal(0, 0.3, (n_rows, pick(1, 1, 3)))
    settings = {
        "kernel": pick("gaussian", pick(*formula.KERNELS), pick(*formula.KERNELS)),
        "bandwidth": pick(0.02, 0.3, 1.0, 4.0) * n_features**0.5,
        "degree": pick(0, 0, 1, 2 if n_features < 3 else 0),
        "alpha": pick(0.0, 1.0),
        "span": pick(None, None, None, pick(0.02, 0.5) if n_features < 3 else None),
        "period": pick(None, None, None, {0: 10}),
    }
    if n_features == 2 and pick(True, False):
        points[:, 1], settings["categorical_features"] = points[:, 1] // 3, [1]
    points[rng.random(points.shape) < pick(0, 0, 0, 0.02)] = np.nan
    weights = pick(None, rng.lognormal(size=n_rows), rng.integers(0, 3, n_rows))
    return settings, (points[:n_rows], y, weights), points[n_rows:]


@pytest.fixture
def engines_run(monkeypatch):
    """Lists the engines as they start on some queries."""
    names = []

    def note(kind, method):
        run = getattr(kind, method)
        monkeypatch.setattr(
            kind, method, lambda e, *a: names.append(e.name) or run(e, *a)
        )

    note(Brute, "for_each_block")
    note(Series, "sums")
    return names


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(80))
def test_auto_equals_brute_in_a_batch_of_any_size(seed):
    settings, rows, Q = random_case(seed)
    expected = Regressor(algorithm="brute", **settings).fit(*rows).predict(Q[:60])
    model = Regressor(n_jobs=2, **settings).fit(*rows)
    # A nearly singular window, which only a polynomial without a ridge has, gets 1e-6.
    bound = 1e-6 if settings["degree"] and not settings["alpha"] else 1e-9
    for size in BATCHES[: 6 if settings["span"] and Q.shape[1] > 1 else None]:
        error = np.abs(model.predict(Q[:size])[:60] - expected[:size]).max()
        assert error <= bound * np.ptp(rows[1]), size


@pytest.mark.slow
@pytest.mark.parametrize("degree", [1, 2])
def test_a_ridged_span_equals_brute_at_each_size_of_batch(degree, engines_run, rng):
    """Engines differ in the units of their terms, to which a ridge is sensitive."""
    X, Q = rng.uniform(0, 10, (2, 3000, 1))
    y = np.sin(X[:, 0]) + rng.normal(0, 0.3, 3000)
    model = Regressor("tricube", 1.0, span=0.5, degree=degree, alpha=1.0)
    expected = model.set_params(algorithm="brute").fit(X, y).predict(Q[:700])
    model.set_params(algorithm="auto").fit(X, y)
    for size in [*range(1, 30), *range(35, 700, 13)]:
        assert_agrees(model.predict(Q[:size]), expected[:size], y)
    assert {"brute", "series"} <= set(engines_run)


@pytest.mark.slow
def test_the_random_cases_cross_every_limit_of_the_rule(monkeypatch):
    changes, loops, run = set(), [], compiled.Loop.run
    monkeypatch.setattr(compiled.Loop, "run", lambda *a: loops.append(1) or run(*a))
    for seed in range(80):
        settings, rows, Q = random_case(seed)
        model = Regressor(**settings).fit(*rows)
        names = [model._fitted_model().engine_name(Q[:size]) for size in BATCHES]
        changes |= set(pairwise(names))
        if names[-1] == "matmul" and not loops:
            model.predict(Q)
    assert loops
    assert changes >= {("brute", name) for name in ("matmul", "tree", "series")}
    assert any("brute" not in pair and pair[0] != pair[1] for pair in changes)


@pytest.mark.parametrize("seed", range(24))
def test_the_reported_engine_is_the_one_that_runs(seed, engines_run):
    settings, rows, _ = random_case(seed)
    rows = [None if part is None else part[:1500] for part in rows]
    model = Regressor(**settings).fit(*rows)
    model.predict(rows[0])
    assert engines_run[0] == model.algorithm_


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_no_series_is_reported_where_it_cannot_serve(algorithm, engines_run, rng):
    X, y = rng.uniform(0, 10, (2000, 1)), rng.normal(size=2000)
    gapped = np.where(X > 9.9, np.nan, X)
    for model, rows, targets in (
        (Regressor(bandwidth=1, degree=1), gapped, y),
        (Regressor(bandwidth=1, degree=1, period={0: 10}), X, y),
        (Classifier(bandwidth=1), X, np.arange(2000) % 100),
    ):
        model.set_params(algorithm=algorithm).fit(rows, targets)
        engines_run.clear()
        model.predict(rows)
        assert set(engines_run) == {model.algorithm_} != {"series"}
