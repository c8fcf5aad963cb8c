"""Changes to the base problem that must not mislead the search or the intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonProjection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.awkward import base_problem
from tests.formula import inside

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")
DEGREES = pytest.mark.parametrize("degree", [0, 1])
FILLS = pytest.mark.parametrize(
    ("fill", "count"), [(1e20, 1), (-9999, 1), (999, 5), (1e37, 40)]
)


@pytest.fixture(params=range(2))
def base(request):
    return base_problem(request.param)


@pytest.mark.slow
@DEGREES
@pytest.mark.parametrize(("shift", "count"), [(100, 2), (1000, 2), (1e9, 2), (500, 4)])
def test_a_feature_in_distant_clusters(shift, count, degree, base):
    X, y, Q, t = base
    cluster, apart = np.arange(500) % count, np.empty(500)
    for own in cluster == np.arange(count)[:, None]:
        apart[own] = Regressor(degree=degree).fit(X[own], y[own]).predict(Q[own])
    for rows in (X, Q):
        rows[:, 0] += shift * cluster
    # The other feature's unit rules out a shared width.
    model = Regressor(degree=degree).fit(X * [1, 50], y)
    assert model.score(Q * [1, 50], t) > r2_score(t, apart) - 0.01


@pytest.mark.slow
@DEGREES
@pytest.mark.parametrize("listed", [None, [2]])
@pytest.mark.parametrize("count", [1, 3, 12])
def test_a_rare_flag(count, listed, degree, base):
    X, y, Q, t = base
    model = Regressor(degree=degree, categorical_features=listed)
    model.fit(np.c_[X, np.arange(500) < count], y)
    assert model.score(np.c_[Q, np.ones(500)], t) > 0.7


@pytest.mark.slow
@DEGREES
def test_a_rare_flag_that_matters(degree, base):
    X, y, Q, t = base
    flag = np.arange(500) < 4
    plain = Regressor(degree=degree).fit(X, y).score(Q, t)
    model = Regressor(degree=degree).fit(np.c_[X, flag], y + 5 * flag)
    assert model.score(np.c_[Q, np.zeros(500)], t) > plain - 0.03
    assert np.mean(model.predict(np.c_[Q, np.ones(500)]) - t) == pytest.approx(5, 0.3)


@pytest.mark.slow
@FILLS
def test_a_fill_value_before_a_projection(fill, count, base):
    X, y, Q, t = base
    model = make_pipeline(NadarayaWatsonProjection(), Regressor())
    without = model.fit(X[count:], y[count:]).score(Q, t)
    X[:count, 0] = fill
    assert model.fit(X, y).score(Q, t) > without - 0.03


@pytest.mark.slow
@DEGREES
@FILLS
def test_a_fill_value(fill, count, degree, base):
    X, y, Q, t = base
    without = Regressor(degree=degree).fit(X[count:], y[count:]).score(Q, t)
    X[:count, 0] = fill
    model = Regressor(degree=degree).fit(X, y)
    assert model.score(Q, t) > without - 0.03
    if not degree or count == 1:  # an interval repeats the search five times
        assert inside(t, model.predict_interval(Q)).mean() > 0.84


def copied(X, y, Q, how):
    if how in ("float32", "five digits"):
        again = [a.astype("f4") if how == "float32" else a.round(5) for a in (X, y)]
        return np.r_[X, again[0]], np.r_[y, again[1]], Q
    frame = pd.DataFrame(np.r_[X, X, Q], columns=["a", "b"])
    labels = pd.Categorical([f"row{i}" for i in range(1500)])
    frame.insert(0, "id", labels if how == "label" else range(1500))
    return frame[:1000], np.r_[y, y], frame[1000:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "degree"),
    [("label", 0), ("counter", 0), ("float32", 0), ("five digits", 0), ("counter", 1)],
)
def test_copies_in_disguise(how, degree, base):
    X, y, Q, t = base
    X, y, Q = copied(X, y, Q, how)
    # The copies must cost nothing beside one set of rows with the same columns.
    once = Regressor(degree=degree).fit(X[500:], y[500:])
    model = Regressor(degree=degree).fit(X, y)
    assert model.score(Q, t) > once.score(Q, t) - 0.01
    covered = inside(t, model.predict_interval(Q)).mean()
    assert covered > 0.86 or covered > inside(t, once.predict_interval(Q)).mean() - 0.03


@pytest.mark.slow
@pytest.mark.parametrize("how", ["label", "counter", "float32"])
def test_copies_in_disguise_among_classes(how, base):
    X, y, Q, _ = base
    plain = Classifier().fit(X, y > 0.7).bandwidth_
    X, y, Q = copied(X, y, Q, how)
    assert (Classifier().fit(X, y > 0.7).bandwidth_[-2:] > 0.6 * plain).all()


@pytest.mark.slow
@DEGREES
@pytest.mark.parametrize(("weight", "count"), [(1e4, 1), (1e9 + 0.5, 3)])
def test_heavy_weights_leave_the_intervals_honest(weight, count, degree):
    weights, held = np.where(np.arange(500) < count, weight, 1), []
    for X, y, Q, t in map(base_problem, range(4)):
        model = Regressor(degree=degree).fit(X, y, weights)
        held.append(inside(t, model.predict_interval(Q)))
    assert np.mean(held) > 0.855


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_many_faint_features_in_the_signals_unit(seed):
    """As after PCA. Scaled by their own spreads, they would drown the signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 103)) * np.where(np.arange(103) < 3, 1, 0.02)
    y = np.sin(2 * X[:, 0]) * np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=600)
    assert Regressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


@pytest.mark.slow
def test_classes_that_alternate_along_one_of_many_features_are_mostly_found(rng):
    # A window of the features' spread is too wide to see the wave at all.
    X = rng.normal(size=(12, 400, 8))
    y = np.sin(4 * X[..., 0]) > 0
    scores = [
        Classifier().fit(rows[:300], labels[:300]).score(rows[300:], labels[300:])
        for rows, labels in zip(X, y)
    ]
    assert np.mean(scores) > 0.7
