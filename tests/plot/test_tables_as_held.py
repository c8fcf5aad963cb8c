import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.plot import SmoothDisplay


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.slow
@pytest.mark.parametrize("steps", [[], [Imputer()]])
def test_a_table_in_text_draws_as_the_clean_one(steps):
    days = pd.Series(pd.date_range("2024", periods=40, unit="us"))
    clean, y = (
        pd.DataFrame({"day": days, "town": ["Ayr", "Ely"] * 20}),
        np.arange(40) / 4,
    )
    dirty = pd.DataFrame(
        {
            "day": days.dt.strftime("%d/%m/%Y"),
            "town": ["Ayr", "Ely", "Ayr ", "Ely"] * 10,
        }
    )
    model = make_pipeline(*steps, Regressor())
    expected = SmoothDisplay.from_estimator(model.fit(clean, y), clean, y)
    drawn = SmoothDisplay.from_estimator(model.fit(dirty, y), dirty, y.astype(str))
    assert_array_equal(drawn.grid[0], expected.grid[0])
    assert_allclose(drawn.prediction, expected.prediction)
    assert_allclose(drawn.y, y)
    assert legend(drawn) == legend(expected)


def test_the_grid_keeps_the_zone_for_a_pipeline():
    X = pd.DataFrame(
        {"t": pd.date_range("2024", periods=24, freq="h", tz="Asia/Tokyo")}
    )
    hours = FunctionTransformer(lambda X: X["t"].dt.hour.to_frame())
    model = make_pipeline(hours, Regressor(bandwidth=0.01)).fit(X, range(24))
    display = SmoothDisplay.from_estimator(
        model, X, range(24), grid_resolution=24, coverage=None
    )
    assert_allclose(display.prediction, range(24), atol=1)


def test_names_that_start_with_an_underscore_are_in_the_legend():
    X = pd.DataFrame({"x": np.arange(20.0), "_g": ["a", "b"] * 10})
    model = Regressor().fit(X, X.x)
    assert legend(SmoothDisplay.from_estimator(model, X, X.x, coverage=None)) == [
        "_g: a",
        "_g: b",
    ]
    y = ["_no", "yes"] * 9 + ["_no ", "yes"]
    display = SmoothDisplay.from_estimator(Classifier().fit(X[["x"]], y), X[["x"]], y)
    assert legend(display) == ["_no", "yes"]
    assert display.curve_of_point.tolist() == [0, 1] * 10
