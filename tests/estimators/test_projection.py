import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor


@pytest.mark.parametrize("rank", [None, 1])
def test_a_wave_across_features_is_found_at_bandwidth_one(rank, rng):
    X = rng.normal(size=(1000, 5))
    y = np.sin(3 * X.sum(axis=1) / np.sqrt(5)) + rng.normal(0, 0.1, 1000)
    projection = Projection(rank).fit(X[:500], y[:500])
    Z, axis = projection.transform(X), projection.components_[0]
    assert Regressor(bandwidth=1).fit(Z[:500], y[:500]).score(Z[500:], y[500:]) > 0.95
    assert_allclose(axis / np.linalg.norm(axis), 5**-0.5, atol=0.03)


def test_classes_in_any_units_with_named_output(rng):
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc")).assign(d=7.0)
    y = np.where(np.abs(X.a - X.b) < 0.8, "in", "out")
    X["b"] *= 1000
    projection = Projection(1).set_output(transform="pandas").fit(X[:200], y[:200])
    Z = pickle.loads(pickle.dumps(projection)).transform(X)
    assert list(Z.columns) == ["nadarayawatsonprojection0"]
    assert Classifier().fit(Z[:200], y[:200]).score(Z[200:], y[200:]) > 0.95


def test_target_says_how_integers_are_read(data):
    X, codes = data[0], np.digitize(data[1], [-0.5, 0.5])

    def components(y, target="auto"):
        return Projection(target=target).fit(X, y).components_

    assert_allclose(components(codes), components(codes.astype(str)))
    assert_allclose(components(codes, "regression"), components(codes.astype(float)))
    assert not np.allclose(components(codes), components(codes, "regression"))


@pytest.mark.parametrize(
    "settings", [{"n_components": 0}, {"n_components": 4}, {"target": "y"}]
)
def test_bad_settings_are_named(settings, data):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Projection(**settings).fit(*data[:2])


def test_a_text_column_is_named():
    with pytest.raises(ValueError, match=r"column 'town'.*encode"):
        Projection().fit(pd.DataFrame({"x": [1, 2], "town": ["a", "b"]}), [0.5, 1])
