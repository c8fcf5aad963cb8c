import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nw import AttentionClassifier, AttentionRegressor, ReliabilityWarning
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.plot import (
    AttentionDisplay,
    BandwidthDisplay,
    SmoothDisplay,
)
from tests.plot.figures import assert_fits


@pytest.fixture
def frame(data):
    return (
        pd.DataFrame(data[0], columns=["dose", "age", "noise"]),
        pd.Series(data[1], name="effect"),
    )


def test_curve_and_band_through_a_pipeline(frame):
    X, y = frame[0][["dose"]], frame[1]
    model, ax = (
        make_pipeline(StandardScaler(), Regressor()).fit(X, y),
        plt.subplots()[1],
    )
    display = SmoothDisplay.from_estimator(model, X, y, coverage=0.8, ax=ax)
    grid = pd.DataFrame({"dose": display.line_.get_xdata()})
    assert_allclose(display.line_.get_ydata(), model.predict(grid))
    assert_allclose(
        display.interval, model[-1].predict_interval(model[0].transform(grid), 0.8)
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")
    assert display.band_.get_label() == "80% prediction interval"


def test_the_simultaneous_band_is_that_of_the_grid(frame):
    X, y = frame[0][["dose"]], frame[1]
    model = Regressor().fit(X, y)
    display = SmoothDisplay.from_estimator(model, X, y, kind="simultaneous")
    grid = pd.DataFrame({"dose": display.grid[0]})
    assert_allclose(display.interval, model.predict_interval(grid, 0.9, "simultaneous"))
    assert display.band_.get_label() == "90% simultaneous band"


def test_a_classifier_has_a_confidence_band_or_says_why_not(frame):
    X, y = frame[0][["dose"]], pd.qcut(frame[1], 3, labels=list("abc"))
    model = Classifier().fit(X, y)
    display = SmoothDisplay.from_estimator(model, X, y, kind="confidence")
    grid = pd.DataFrame({"dose": display.grid[0]})
    assert_allclose(display.interval, model.predict_interval(grid))
    assert display.band_ is not None
    assert SmoothDisplay.from_estimator(model, X, y).band_ is None
    with pytest.raises(ValueError, match="For a classifier, kind"):
        SmoothDisplay.from_estimator(model, X, y, kind="simultaneous")
    heads = AttentionClassifier().fit(X, y)
    with pytest.warns(ReliabilityWarning, match="no confidence interval"):
        SmoothDisplay.from_estimator(heads, X, y, kind="confidence")


def test_surface_has_the_first_feature_across(frame):
    X, Y = frame[0].to_numpy()[:, :2], np.c_[frame[1], -frame[1]]
    model = Regressor().fit(X, Y)
    display = SmoothDisplay.from_estimator(model, X, Y, target=1, grid_resolution=9)
    corner = [[X[:, 0].max(), X[:, 1].min()]]
    assert_allclose(display.prediction[-1, 0], model.predict(corner)[0, 1])
    assert_allclose(display.ax_.dataLim.intervalx, [X[:, 0].min(), X[:, 0].max()])
    assert display.line_ is None


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_go_on_a_date_axis(zone, frame):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60, tz=zone)})
    model = Regressor().fit(X, frame[1])
    display = SmoothDisplay.from_estimator(model, X, frame[1])
    assert display.grid[0].dtype.kind == "M"
    assert_allclose(display.prediction[[0, -1]], model.predict(X)[[0, -1]])


def test_attention_through_a_search(frame):
    X, y = frame[0][["age"]], frame[1] > 0
    search = GridSearchCV(Classifier(), {"bandwidth": [0.3, 1]}).fit(X, y)
    display = AttentionDisplay.from_estimator(search, X[:7])
    shares = search.predict_proba(X[:7])[:, 1]
    assert_allclose(display.weights @ y, shares)
    by_age = display.image_.get_array() @ y[X.age.argsort()]
    assert_allclose(by_age, shares[X.age[:7].argsort()])
    assert display.ax_.get_ylabel() == "query: age"


@pytest.mark.parametrize("degree", [0, 1])
def test_error_curve_marks_the_model_and_names_the_features(degree, frame):
    X, y = frame
    model = make_pipeline(StandardScaler(), Regressor(degree=degree)).fit(X, y)
    display = BandwidthDisplay.from_estimator(model)
    error = np.mean((model[-1].loo_predict() - y) ** 2) / np.var(y)
    assert_allclose(display.marker_.get_xydata(), [[1, error]])
    assert error < 1.05 * display.errors.min()
    names = [label.get_text() for label in display.relevance_ax_.get_yticklabels()]
    assert names == ["noise", "age", "dose"]
    given = BandwidthDisplay.from_estimator(Regressor(bandwidth=0.4).fit(X, y))
    assert (given.chosen, given.bars_) == (0.4, None)


def test_what_cannot_be_drawn_is_said(frame):
    with pytest.raises(ValueError, match="one or two features"):
        SmoothDisplay.from_estimator(Regressor().fit(*frame), *frame)
    with pytest.raises(ValueError, match="got Ridge"):
        BandwidthDisplay.from_estimator(Ridge().fit(*frame))


def test_durations_are_drawn_in_seconds(frame):
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(60), "min")})
    display = SmoothDisplay.from_estimator(Regressor().fit(X, frame[1]), X, frame[1])
    assert (display.ax_.get_xlabel(), display.grid[0][-1]) == ("wait (seconds)", 3540)


@pytest.mark.slow
def test_frozen_models_and_dollar_signs_are_drawn(data):
    X = pd.DataFrame(data[0][:, :2], columns=["price_$_per_$", "b"])
    y = pd.Series(data[1], name="$^$")
    for rows in (X, X.iloc[:, :1]):
        model = FrozenEstimator(Regressor().fit(rows, y))
        for display in (
            SmoothDisplay.from_estimator(model, rows, y),
            AttentionDisplay.from_estimator(model, rows),
            BandwidthDisplay.from_estimator(model),
        ):
            display.figure_.canvas.draw()
    assert display.ax_.get_xlabel() == r"bandwidth of price_\$_per_\$"


def test_attention_on_a_large_table_keeps_its_peaks_in_their_rows(rng):
    X = rng.random((3000, 2))
    model = Regressor(bandwidth=0.01).fit(X, X[:, 0])
    display = AttentionDisplay.from_estimator(model, X[:3] + 0.005)
    rows = [int(tick.get_text()[4:]) for tick in display.ax_.get_yticklabels()]
    peaks = display.weights.max(axis=1)[rows]
    assert_allclose(display.image_.get_array().max(axis=1), peaks)
    assert display.image_.get_clim() == (0, display.weights.max())
    assert display.image_.get_interpolation() == "nearest"


def test_a_surface_fades_where_there_is_no_data(rng):
    X = rng.random(400)[:, None] + rng.normal(0, 0.05, (400, 2))
    display = SmoothDisplay.from_estimator(
        Regressor().fit(X, X[:, 0]), X, X[:, 0], grid_resolution=21
    )
    opacity = display.veil_.get_array()[..., 3]
    assert opacity[10, 10] == 0 and opacity[0, -1] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
def test_a_curve_for_each_level(kind, library, data):
    X = library({"town": list("abc") * 20, "x": data[0][:, 0]})
    model = kind().fit(X, data[1] + np.arange(60) % 3)
    display = SmoothDisplay.from_estimator(model, X, data[1], grid_resolution=7)
    along = library({"town": ["b"] * 7, "x": display.grid[0]})
    assert display.lines_[1].get_label() == "town: b"
    assert_allclose(display.lines_[1].get_ydata(), model.predict(along))
    assert_allclose(display.interval[:, 1], model.predict_interval(along))


def test_class_probabilities_as_curves_and_as_a_surface(data):
    X, y = (
        data[0],
        np.array(["low", "middle", "top"])[np.digitize(data[1], [-0.5, 0.5])],
    )
    model = Classifier().fit(X[:, :1], y)
    display = SmoothDisplay.from_estimator(model, X[:, :1], y)
    assert_allclose(
        display.lines_[2].get_ydata(),
        model.predict_proba(display.grid[0][:, None])[:, 2],
    )
    display = SmoothDisplay.from_estimator(
        model.fit(X[:, :2], y), X[:, :2], y, target=2, grid_resolution=5
    )
    assert_allclose(
        display.prediction[0, 0], model.predict_proba([X[:, :2].min(axis=0)])[0, 2]
    )


def test_a_width_in_time_is_shown_with_its_unit(data):
    X = pd.DataFrame({"day": pd.date_range("2025", periods=60)})
    display = BandwidthDisplay.from_estimator(
        Regressor(bandwidth="28D").fit(X, data[1])
    )
    assert display.marker_.get_label() == "chosen: 28 days"
    assert (display.ax_.get_xlabel(), display.marker_.get_xdata()) == (
        "bandwidth of day (days)",
        28,
    )


@pytest.mark.parametrize("n_queries", [90, 600])
def test_attention_puts_similar_rows_together(n_queries, rng):
    cluster = rng.integers(0, 3, 600)
    X = 6 * np.eye(3)[cluster] + rng.normal(size=(600, 3))
    model = Regressor(bandwidth=1.5).fit(X, cluster)
    display = AttentionDisplay.from_estimator(model, X[:n_queries])
    for order in display.order:
        assert np.count_nonzero(np.diff(cluster[order])) == 2
    assert_allclose(display.weights, model.attention_weights(X[:n_queries]))


@pytest.mark.slow
def test_long_names_and_many_levels_stay_in_the_figure(rng):
    names = [f"An answer to a question that goes on {'and on ' * 12}{k}" for k in "ab"]
    level = rng.integers(0, 30, 300)
    X = pd.DataFrame({names[0]: rng.normal(size=300) + level})
    X[names[1]] = [f"the name of a rather long level, number {k}" for k in level]
    model, x = Regressor().fit(X, level), X[names[:1]]
    curves = SmoothDisplay.from_estimator(model, X, level, coverage=None)
    classes = SmoothDisplay.from_estimator(Classifier().fit(x, level), x, level)
    bars = BandwidthDisplay.from_estimator(model)
    for display in (curves, classes, bars, AttentionDisplay.from_estimator(model, X)):
        assert_fits(display.figure_)
    assert len(bars.bars_) == 2 and len(classes.lines_) == 30
    assert len(classes.ax_.get_legend().get_texts()) == 11
    own = X[names[0]][curves.curve_of_point == 0]
    shown = curves.line_.get_clip_box().transformed(curves.ax_.transData.inverted())
    assert_allclose(shown.intervalx, [own.min(), own.max()])


def test_zoned_dates_are_labelled_by_their_own_clocks():
    when = pd.date_range("2024-06-01 10:00", periods=9, freq="30min", tz="Asia/Tokyo")
    X, y = pd.DataFrame({"when": when}), np.arange(9.0)
    model = Regressor().fit(X, y)
    for display in (
        SmoothDisplay.from_estimator(model, X, y),
        AttentionDisplay.from_estimator(model, X),
    ):
        assert_fits(display.figure_)
        ticks = [tick.get_text()[-5:] for tick in display.ax_.get_xticklabels()]
        assert "12:00" in ticks
