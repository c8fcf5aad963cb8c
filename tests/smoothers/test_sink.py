"""The sink and Laplace's rule of a classifier that learned its bandwidth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from tests.formula import with_sink
from tests.stored import edited, stored


def test_the_probabilities_are_the_formula(data):
    X, y, w, Q = data
    Q, labels = np.r_[Q, 3 * Q], np.digitize(y, [-0.5, 0.5])
    model = edited(
        Classifier().fit(X, labels, w),
        lambda state: state["fit"].update(remote=None),  # no remote window
    )
    choice = stored(model)["fit"]["choice"]
    assert choice["sink"]["even_share"] == pytest.approx(1.5 / (60 + 1.5))
    expected = with_sink(Q, X, labels, w, choice)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict_proba(Q), expected, atol=1e-9)
    assert_allclose(model.attention_weights(Q) @ np.eye(3)[labels], expected, atol=1e-9)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 40), st.sampled_from([0.1, 1, 1e4]))
def test_no_chance_is_far_below_one_in_n(seed, n_rows, reach):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    model = Classifier().fit(X, X[:, 0] > np.median(X[:, 0]))
    shares = model.predict_proba(reach * rng.normal(size=(30, 3)))
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.min() >= 0.499 / (n_rows + 1)


@pytest.mark.slow
@pytest.mark.parametrize("n_levels", [3, 40])
def test_engines_agree_on_the_weight_of_a_window(n_levels, rng):
    codes = rng.integers(0, n_levels, 460)
    X = pd.DataFrame({"x": rng.normal(size=460), "town": codes.astype(str)})
    y = X["x"] + np.sin(codes) + rng.normal(0, 0.3, 460) > 0
    X = X.astype({"town": "category"}).mask(rng.random(X.shape) < 0.1)
    X, Q = X[:400], X[400:].astype({"town": object})
    Q.loc[400:410, "town"], Q.loc[405:420, "x"] = "new", 4.0
    model = Classifier(algorithm="brute").fit(X, y[:400])
    other = edited(
        model, lambda state: state["training"]["settings"].update(algorithm="matmul")
    )
    assert_allclose(other.predict_proba(Q), model.predict_proba(Q), atol=1e-7)
