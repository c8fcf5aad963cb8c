"""A gap in a query takes its feature out of that query's model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import AttentionRegressor
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.formula import assert_agrees, inside


def test_a_gap_does_not_act_as_the_mean():
    x = np.arange(21.0)
    model = Regressor(bandwidth=1).fit(np.c_[x, x], x)
    assert_allclose(model.predict([[np.nan, 18]]), 17.986098, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("gaps_in_fit", [0, 0.1])
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "brute"},
        {"algorithm": "matmul", "alpha": 0.3},
        {"kernel": "tricube", "span": 0.7},
        {"period": {1: 4}},
        {"categorical_features": [2], "alpha": 0.3},
    ],
)
def test_a_query_gets_the_model_of_the_features_that_it_has(
    settings, gaps_in_fit, degree, data, rng
):
    X, y, w, Q = data
    X[:, 2], Q[:, 2] = X[:, 2].round(), Q[:, 2].round()
    X[rng.random(X.shape) < gaps_in_fit], Q[rng.random(Q.shape) < 0.4] = np.nan, np.nan
    model, h = Regressor(degree=degree, **settings), np.array([0.9, 1.1, 1.0])
    answers = model.set_params(bandwidth=h).fit(X, y, w).predict(Q)
    assert_agrees(model.attention_weights(Q) @ y, answers, y)
    for query, answer in zip(Q, answers):
        model.set_params(bandwidth=np.where(np.isnan(query), np.inf, h)).fit(X, y, w)
        assert_agrees(model.predict([np.nan_to_num(query)]), answer, y)


def test_the_same_with_more_features_than_rows(rng):
    X, Q, y = rng.normal(size=(9, 200)), rng.normal(size=(3, 200)), rng.normal(size=9)
    Q[1:, :50] = np.nan
    answers = Regressor(bandwidth=9, degree=1).fit(X, y).predict(Q)
    fewer = Regressor(bandwidth=9, degree=1).fit(X[:, 50:], y)
    assert_agrees(answers[1:], fewer.predict(Q[1:, 50:]), y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [Regressor(), Regressor(degree=1), AttentionRegressor(2)], ids=str
)
@pytest.mark.parametrize("gaps_in_fit", [0, 0.1])
def test_intervals_allow_for_what_a_gap_hides(gaps_in_fit, model, rng):
    X = rng.normal(size=(2000, 2))
    y = 3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=2000)
    X[rng.random(2000) < gaps_in_fit, 0], X[500:1500, 0] = np.nan, np.nan
    hits = inside(y, model.fit(X[:500], y[:500]).predict_interval(X))
    assert 0.86 < hits[500:1500].mean() < 0.94
    assert hits[1500:].mean() > 0.85
    below = y[500:1500, None] < model.predict_quantiles(X[500:1500], [0.1, 0.9])
    assert_allclose(below.mean(axis=0), [0.1, 0.9], atol=0.05)
