import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw.plot import BandwidthDisplay, HeadsDisplay
from tests.plot.figures import assert_fits


@pytest.fixture
def table(rng):
    X = pd.DataFrame({"dose": rng.uniform(-2, 2, 600), "town": list("abc") * 200})
    X["day"] = pd.date_range("2025", periods=600)
    # The dose acts in one town only, which no additive trend can show.
    y = 100 + 3 * X.dose**2 * (X.town == "b") + 5 * (X.day.dt.day_of_week > 4)
    return X, y + rng.normal(0, 0.1, 600)


@pytest.mark.slow
def test_the_effect_is_the_mean_prediction_with_the_feature_set(table):
    X, y = table
    model = AttentionRegressor(2).fit(X, y)
    display = HeadsDisplay.from_estimator(model, ["dose", "day", 1])
    assert_fits(display.figure_)
    for name, (cells, effect, _) in display.curves.items():
        some = slice(None, None, len(cells) // 6 + 1)
        expected = [model.predict(X.assign(**{name: c})).mean() for c in cells[some]]
        assert_allclose(effect[some], expected, atol=0.05 * y.std() + 0.1)
    days, effect, _ = display.curves["day"]
    assert np.ptp(effect - 5 * (pd.DatetimeIndex(days).day_of_week > 4)) < 1
    assert (np.diff(display.curves["dose"][2]) > 0).all()
    rug = display.axes_[0, 0].lines[-1].get_xdata()
    assert_allclose(np.sort(rug), np.sort(X.dose))
    assert display.axes_[1, 2].get_xticklabels()[-1].get_text() == "b (200)"
    assert_fits(HeadsDisplay(curves=display.curves).plot().figure_)
    with pytest.raises(NotImplementedError, match="HeadsDisplay"):
        BandwidthDisplay.from_estimator(model)


def test_a_class_is_a_probability_and_a_gap_has_its_own_line(table):
    X, y = table[0][:200].drop(columns="day"), table[0].dose[:200] > 0
    X["dose"] = X.dose.mask(X.dose > 1.5)
    model = AttentionClassifier(1).fit(X, y)
    display = HeadsDisplay.from_estimator(model, "dose", target=1)
    (cells, effect, _), top = display.curves["dose"], display.axes_[0, 0]
    expected = [
        model.predict_proba(X.assign(dose=c))[:, 1].mean() for c in [*cells, np.nan]
    ]
    assert_allclose([*effect, top.lines[1].get_ydata()[0]], expected)
    assert "probability of True" in top.get_ylabel()
    with pytest.raises(ValueError, match="target=2"):
        HeadsDisplay.from_estimator(model, target=2)


def test_levels_keep_their_order_and_the_rare_ones_are_counted(rng):
    grades = [f"a grade with a name that is far too long, {k}" for k in range(20)]
    rank = rng.integers(0, 20, 200)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(rank, grades, ordered=True)})
    X["same"] = 1.0
    model = AttentionRegressor(1).fit(X, np.cos(rank))
    display = HeadsDisplay.from_estimator(model)
    assert_fits(display.figure_)
    assert (np.diff([grades.index(g) for g in display.curves["grade"][0]]) > 0).all()
    assert "12 commonest of 20" in display.axes_[1, 0].get_xlabel()
    with pytest.raises(ValueError, match="'same' tells no rows apart"):
        HeadsDisplay.from_estimator(model, ["same"])


def test_a_search_over_a_pipeline_gives_its_own_names(table):
    X, y = (part[:100] for part in table)
    scale = make_column_transformer((StandardScaler(), ["dose"]))
    pipeline = make_pipeline(scale, AttentionRegressor(1))
    search = GridSearchCV(pipeline, {"attentionregressor__max_iter": [3]}, cv=2)
    display = HeadsDisplay.from_estimator(search.fit(X, y))
    assert list(display.curves) == ["standardscaler__dose"]
    assert "as the pipeline gives it" in display.axes_[1, 0].get_xlabel()
