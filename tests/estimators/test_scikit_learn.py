import re

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.dask import DaskNadarayaWatsonRegressor
from tests.formula import column, refits

DEFAULTS = [
    Regressor(),
    Classifier(),
    Projection(),
    Imputer(),
    AttentionRegressor(2, max_iter=8),
    AttentionClassifier(2, max_iter=8),
]
VARIANTS = [
    Regressor("epanechnikov", metric="cityblock"),
    Regressor(degree=1),
    Classifier("dot_product"),
    Classifier(metric="precomputed"),
]
SAME_READING = [repr(model) for model in VARIANTS[:2]]
READING = "sparse_(array|matrix)|dtype|not_an_array"


@pytest.mark.slow
@parametrize_with_checks(DEFAULTS + VARIANTS)
def test_estimator_checks(estimator, check):
    if repr(estimator) in SAME_READING and re.search(READING, check.func.__name__):
        pytest.skip("the default reads X with the same code")
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", DEFAULTS, ids=str)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_grid_search_in_a_pipeline(data):
    X, y, _, _ = data
    grid = {"kernel": ["constant", "gaussian"], "bandwidth": [0.5, 100]}
    pipeline = make_pipeline(StandardScaler(), GridSearchCV(Regressor(), grid))
    assert pipeline.fit(X, y)[-1].best_params_ == {
        "kernel": "gaussian",
        "bandwidth": 0.5,
    }


@pytest.mark.slow
def test_ensembles_and_feature_selection(data):
    X, y, _, _ = data
    bagging = BaggingRegressor(Regressor(), n_estimators=5, random_state=0)
    stacking = StackingRegressor([("nw", Regressor()), ("ridge", Ridge())])
    for model in (bagging, stacking):
        assert cross_validate(model, X, y, cv=3)["test_score"].mean() > 0.6
    assert_array_equal(
        SelectFromModel(Regressor(), threshold="median").fit(X, y).get_support(),
        [1, 1, 0],
    )


def test_sample_weight_is_routed(data):
    X, y, w, _ = data
    train, test = next(KFold(3).split(X))
    direct = Regressor().fit(X[train], y[train], w[train]).score(X[test], y[test])
    with sklearn.config_context(enable_metadata_routing=True):
        model = Regressor().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        routed = cross_validate(model, X, y, cv=3, params={"sample_weight": w})
    assert_allclose(routed["test_score"][0], direct)


def test_model_owns_its_data_and_leaves_the_callers_alone(data):
    X, y, w, Q = data
    h = np.ones(3)
    originals = [array.copy() for array in data]
    model = Regressor(bandwidth=h).fit(X, y, w)
    before = model.predict(Q), model.loo_predict()
    for array, original in zip(data, originals):
        assert_array_equal(array, original)
    X[:], y[:], w[:], h[:] = 0, 0, 1, 9
    assert_array_equal(model.predict(Q), before[0])
    assert_array_equal(model.loo_predict(), before[1])


@pytest.mark.parametrize("kernel", ["gaussian", "boxcar"])
@pytest.mark.parametrize("bandwidth", ["loo", 0.01, 100])
def test_probabilities_are_exactly_in_range(kernel, bandwidth):
    X, codes = load_iris(return_X_y=True)
    y = np.array(["b", "c", "a"])[codes]
    model = Classifier(kernel, bandwidth).fit(X, y)
    proba = model.predict_proba(X + 0.05)
    assert ((proba >= 0) & (proba <= 1)).all()
    assert_allclose(
        proba,
        model.attention_weights(X + 0.05) @ (y[:, None] == list("abc")),
        atol=1e-9,
    )
    assert_allclose(proba.sum(axis=1), 1, rtol=0, atol=1e-15)


def test_class_ties_go_to_the_first_and_leave_one_out_gives_labels(data):
    tied = Classifier(bandwidth=1).fit(column(0, 1), ["z", "a"])
    assert tied.predict([[0.5]]) == ["a"]
    X, y = data[0], np.where(data[1] > 0, "up", "down")
    model = Classifier(bandwidth=0.5)
    assert_array_equal(model.fit(X, y).loo_predict(), refits(model, X, y))


@pytest.mark.parametrize(
    "kind",
    [
        Regressor,
        Classifier,
        Imputer,
        Projection,
        AttentionRegressor,
        AttentionClassifier,
        DaskNadarayaWatsonRegressor,
    ],
)
def test_a_notebook_shows_the_diagram_before_and_after_fit(kind, data):
    model = kind()
    assert kind.__name__ in model._repr_mimebundle_()["text/html"]
    model.fit(data[0], 1 * (data[1] > 0))
    assert kind.__name__ in model._repr_mimebundle_()["text/html"]
    assert "predict" in dir(model) or "transform" in dir(model)
