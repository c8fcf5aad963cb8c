import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.plot import PredictionDisplay
from tests.plot.figures import assert_fits


@pytest.fixture
def houses(rng):
    X = pd.DataFrame({"area": rng.integers(5, 30, 60) * 1000, "town": list("abc") * 20})
    X["sold"], X["age"] = pd.date_range("2025", periods=60), rng.random(60)
    X["wait"] = pd.to_timedelta(np.arange(60) + 2, "h")
    X.loc[0, ["area", "age"]] = 12_000, np.nan
    return X, (X.area + 4000 * (X.town == "b")).to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [Regressor, Classifier, AttentionRegressor, AttentionClassifier]
)
def test_the_bars_lead_to_the_prediction_beside_the_top_rows(kind, houses):
    (X, y), classes = houses, "Classifier" in kind.__name__
    y = np.where(y > 15_000, "dear", "low") if classes else y
    model = kind().fit(X[1:], y[1:])
    display = PredictionDisplay.from_estimator(model, X[:1])
    assert_fits(display.figure_)
    predicted = model.predict_proba(X[:1]).max() if classes else model.predict(X[:1])
    last = display.bars_[-1]
    assert_allclose(last.get_x() + last.get_width(), predicted)
    assert display.values == ["12,000", "a", "2025-01-01", "missing", "2 hours"]
    assert_array_equal(display.rows, model.top_rows(X[:1], 4)[1][0])
    assert_array_equal(display.targets, y[1:][display.rows])
    assert [cells[1] for cells in display.table.values()] == list(
        X.town[1:].iloc[display.rows]
    )
    assert display.label == ("probability of low" if classes else "prediction")


def test_a_row_in_any_form_gives_one_picture(houses):
    X, y = houses
    model = Regressor().fit(X, y)
    row = X[:1].assign(town="z")
    displays = [
        PredictionDisplay.from_estimator(model, each)
        for each in (row, row.iloc[0], pl.from_pandas(row), pa.table(row))
    ]
    for display in displays:
        assert_allclose(display.contributions, model.predict_contributions(row)[0])
        assert display.values == displays[0].values and display.values[1] == "z (new)"
    with pytest.raises(ValueError, match="one row"):
        PredictionDisplay.from_estimator(model, X[:2])


@pytest.mark.slow
def test_a_pipeline_names_the_features_and_the_values_stay_the_callers(houses):
    X, y = houses
    steps = make_column_transformer(
        (StandardScaler(), ["area"]), (OneHotEncoder(), ["town"])
    )
    grid = {"nadarayawatsonregressor__adjust": [1, 2]}
    search = GridSearchCV(make_pipeline(steps, Regressor()), grid).fit(X, y)
    display = PredictionDisplay.from_estimator(search, X.iloc[0])
    assert display.names[:2] == ["standardscaler__area", "onehotencoder__town_a"]
    assert display.values[:2] == ["12,000", "1 (transformed)"]
    assert_allclose(display.contributions.sum(), search.predict(X[:1]))


def test_a_step_without_names_lends_no_value_to_another_column(data):
    X, y, *_ = data
    model = make_pipeline(FunctionTransformer(np.fliplr), Regressor()).fit(X, y)
    display = PredictionDisplay.from_estimator(model, [1.0, 2.0, 3.0])
    assert display.values[0] == "3 (transformed)"


def test_seventy_features_with_long_names_fit_and_add_up(rng):
    names = [f"$ a name that goes on {'and on ' * 10}$ {j}" for j in range(70)]
    X = pd.DataFrame(rng.normal(size=(40, 70)), columns=names)
    model = Regressor(bandwidth=4).fit(X, X.iloc[:, :2])
    display = PredictionDisplay.from_estimator(model, X[:1], target=1)
    assert_fits(display.figure_)
    total = display.contributions[-1] + sum(bar.get_width() for bar in display.bars_)
    assert_allclose(total, model.predict(X[:1])[0, 1])
    assert display.ax_.get_yticklabels()[-2].get_text() == "60 other features"
    assert display.plot(plt.subplots()[1]).rows_ax_ is None


def test_rows_without_attention_are_not_called_similar():
    model = Regressor("boxcar", 1.0, on_empty="nan").fit([[0], [5], [9]], [1, 2, 3])
    assert PredictionDisplay.from_estimator(model, [5.5]).rows.tolist() == [1]
    with pytest.raises(ValueError, match="no prediction to explain"):
        PredictionDisplay.from_estimator(model, [2.5])


def test_labels_keep_the_digits_and_the_clocks_that_tell_rows_apart():
    when = pd.date_range(
        "2024-03-01 21:00", periods=48, freq="h", tz="America/New_York"
    )
    X = pd.DataFrame({"year": 1949 + np.arange(48) / 12, "when": when})
    model = Regressor().fit(X, np.arange(48))
    display = PredictionDisplay.from_estimator(model, X[2:3])
    assert display.values == ["1949.17", "2024-03-01 23:00"]


def test_a_probability_of_nothing_is_not_magnified_or_negative():
    X = np.arange(40.0)[:, None]
    model = Classifier(bandwidth=0.5).fit(X, X[:, 0] > 38, 0.01 ** (X[:, 0] / 10))
    display = PredictionDisplay.from_estimator(model, [3.3], target=1)
    assert display.ax_.get_yticklabels()[-1].get_text() == "probability of True: 0.0000"
    assert np.ptp(display.ax_.get_xlim()) > 0.01


def test_a_document_is_a_row_and_what_is_none_is_refused(houses):
    texts = ["good fine", "bad poor", "good", "bad"]
    model = make_pipeline(CountVectorizer(), Regressor()).fit(texts, [3, 0, 2, 1])
    display = PredictionDisplay.from_estimator(model, texts[:1])
    assert display.names == ["bad", "fine", "good", "poor"]
    X, y = houses
    logs = make_column_transformer((FunctionTransformer(np.log1p), ["age"]))
    model = make_pipeline(logs, Regressor()).fit(X, y)
    for row in X.iloc[0], X.iloc[0].to_dict():
        with pytest.raises(ValueError, match="table of one row"):
            PredictionDisplay.from_estimator(model, row)
