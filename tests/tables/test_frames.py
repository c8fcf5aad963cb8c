import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances
from sklearn.utils import get_tags

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import smooth
from tests.formula import assert_agrees, attention, column
from tests.memory import traced


@pytest.fixture
def table(rng):
    n = 700
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "town": rng.choice(list("abcd"), n),
            "open": rng.random(n) < 0.5,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 99, n), "D"),
        }
    )
    y = frame["size"] + 2 * (frame.town == "b") + frame.day.dt.day_of_year / 30
    return frame, y.to_numpy() + rng.normal(0, 0.1, n)


def test_cycles_and_the_date_line():
    model = Regressor(bandwidth=1, period={0: 24}).fit(column(23, 1, 12), [2, 4, 100])
    assert_allclose(model.predict(column(0, 48)), 3)
    places = np.radians([[0, 179], [0, -179], [0, 0]])
    for degree in (0, 1):
        model = Regressor(bandwidth=0.02, metric="haversine", degree=degree)
        assert_allclose(model.fit(places, [4, 6, 100]).predict([[0, np.pi]]), 5)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_a_cycle_equals_repeated_turns(degree, rng):
    x, y, Q = rng.uniform(0, 24, (50, 1)), rng.normal(size=50), column(0, 0.3, 23.9)
    wrapped = Regressor("tricube", 5, degree=degree, period={0: 24}).fit(x, y)
    unrolled = Regressor("tricube", 5, degree=degree).fit(
        np.r_[x - 24, x, x + 24], np.tile(y, 3)
    )
    assert_agrees(wrapped.predict(Q), unrolled.predict(Q), y)


@pytest.mark.parametrize("algorithm", ["brute", "matmul"])
@pytest.mark.parametrize("h", [0.9, np.array([0.7, 0.6, 3.0])])
@pytest.mark.parametrize("gaps_in_fit", [0, 0.2])
def test_a_gap_in_a_key_adds_its_expected_squared_difference(
    gaps_in_fit, h, algorithm, rng
):
    def rows(n, share):
        X = np.c_[rng.normal(size=n), rng.integers(0, 3, n), rng.uniform(0, 24, n)]
        return np.where(rng.random(X.shape) < share, np.nan, X)

    X, Q, y, w = (
        rows(25, gaps_in_fit),
        rows(12, 0.3),
        rng.normal(size=25),
        rng.random(25),
    )
    Q[0, 1] = 7  # an unseen category
    squares = [lambda d: d**2, lambda d: d != 0, lambda d: ((d + 12) % 24 - 12) ** 2]

    def term(a, b, j):
        if np.isnan(a):
            return 0
        seen = ~np.isnan(X[:, j])
        (a, p), (b, q) = (
            (X[seen, j], w[seen] / w[seen].sum())
            if np.isnan(c)
            else (np.r_[c], np.r_[1])
            for c in (a, b)
        )
        return p @ squares[j](a[:, None] - b) @ q

    terms = np.array([[[term(q[j], x[j], j) for j in range(3)] for x in X] for q in Q])
    kinds = {"categorical_features": [1], "period": {2: 24}}
    model = Regressor(bandwidth=h, algorithm=algorithm, **kinds).fit(X, y, w)
    assert_agrees(
        model.predict(Q), attention(np.sqrt((terms / h**2).sum(axis=2)), w=w) @ y, y
    )
    plain = Regressor(bandwidth=0.7, algorithm=algorithm).fit(X[:, :1], y, w)
    assert_agrees(
        plain.predict(Q[:, :1]), attention(terms[..., 0] ** 0.5 / 0.7, w=w) @ y, y
    )


def test_nan_euclidean_follows_scikit_learn(data, rng):
    X, y, _, Q = data
    X[rng.random(X.shape) < 0.3], Q[:4, 1:], Q[-1] = np.nan, np.nan, np.nan
    h = np.array([1.0, 2, 0.5])
    u = np.nan_to_num(nan_euclidean_distances(Q[:-1] / h, X / h), nan=np.inf)
    model = Regressor(bandwidth=h, metric="nan_euclidean").fit(X, y)
    assert_allclose(model.predict(Q), np.r_[attention(u) @ y, y.mean()])
    assert get_tags(model).input_tags.allow_nan
    assert not get_tags(Regressor(metric="cityblock")).input_tags.allow_nan


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 1},
        {"degree": 2},
        {"kernel": "tricube", "span": 0.1, "degree": 1},
        {"metric": "nan_euclidean"},
        {"period": {"day": dt.timedelta(days=365)}},
    ],
)
def test_raw_frame_with_gaps_and_idle_columns_is_learned(settings, table, rng):
    frame, y = table
    frame = frame.astype({"open": "boolean", "size": "Float64"}).mask(
        rng.random(frame.shape) < 0.02
    )
    frame = frame.assign(
        same="x", none=None, nan=np.nan, name=[f"n{i}" for i in range(700)]
    )
    model = Regressor(**settings).fit(frame[:400], y[:400])
    assert model.score(frame[400:], y[400:]) > 0.8
    assert np.isinf(model.bandwidth_[4:]).all()
    assert_agrees(
        model.attention_weights(frame[400:]) @ y[:400], model.predict(frame[400:]), y
    )


@pytest.mark.slow
def test_coding_and_library_do_not_matter(table):
    frame, y = table
    frame = frame[["town", "open", "size", "day"]]
    expected = Regressor().fit(frame, y).predict(frame)
    codes = frame.town.map({"a": 9, "b": -3, "c": 4, "d": 0})
    polars = pl.DataFrame({name: frame[name].tolist() for name in frame})
    for X, listed in [
        (frame.assign(town=pd.Categorical(frame.town, list("dzbca"))), "auto"),
        (frame.assign(town=codes.astype("category"), open=~frame.open), "auto"),
        (frame.assign(town=codes), ["town", "open"]),
        (frame.to_numpy(), [True, True, False, False]),
        (polars, "auto"),
        (pa.table(frame), "auto"),
        (polars.cast({"town": pl.Categorical, "day": pl.Date}), "auto"),
    ]:
        assert_allclose(
            Regressor(categorical_features=listed).fit(X, y).predict(X), expected
        )
    assert Classifier().fit(frame, y > 2).score(frame, y > 2) > 0.95


def test_many_levels_take_no_more_memory_than_few(rng):
    def peak(levels):
        X = np.c_[rng.normal(size=10_000), np.arange(10_000) % levels]
        with traced() as memory:
            Regressor(bandwidth=1, degree=1, alpha=1, categorical_features=[1]).fit(
                X, X[:, 0]
            ).predict(X[:300])
        return memory.peak

    assert peak(10_000) < 1.2 * peak(10)


@pytest.mark.parametrize(
    "hour", [3600, dt.timedelta(hours=1), pd.Timedelta("1h"), np.timedelta64(60, "m")]
)
def test_time_units_and_zones_do_not_matter(hour, rng):
    seconds, y = rng.integers(0, 86_400, 30), rng.normal(size=30)
    expected = smooth(seconds, y, bandwidth=3600)
    spans = seconds.astype("m8[s]")
    dates = np.datetime64("2024-03-30T12:00:00") + spans
    zoned = pd.Series(dates).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    tokyo = zoned.dt.tz_convert("Asia/Tokyo")
    polars = pl.Series(dates.astype("M8[ms]")).dt.replace_time_zone("UTC")
    for x, at in [
        (dates, dates.astype("M8[ns]")),
        (dates.tolist(), pd.DatetimeIndex(dates)),
        (spans, spans.tolist()),
        (zoned, tokyo),
        (polars.dt.convert_time_zone("Asia/Tokyo"), list(zoned.dt.to_pydatetime())),
    ]:
        assert_allclose(smooth(x, y, at, bandwidth=hour), expected)
    model = Regressor(bandwidth=[hour]).fit(zoned.to_frame("t"), y)
    assert_allclose(model.predict(tokyo.to_frame("t")), expected)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("size", "big"),
        ("size", pd.Timestamp("2024-01-01")),
        ("size", np.inf),
        ("town", 3),
        ("open", "yes"),
        ("day", 5.0),
        ("day", "01/02/2024"),
        ("day", pd.Timestamp("2024-01-01", tz="UTC")),
    ],
)
def test_a_column_that_changes_its_kind_is_named(name, cells, table):
    frame, y = table
    model = Regressor(bandwidth=1).fit(frame, y)
    with pytest.raises(ValueError, match=f"column '{name}'"):
        model.predict(frame.assign(**{name: cells}))
    assert np.isfinite(model.predict(frame[:3].assign(**{name: None}))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categorical_features": None}, "'town'.*categorical_features"),
        ({"categorical_features": ["city"]}, "categorical_features.*'city'"),
        ({"categorical_features": [True]}, "mask of 1"),
        ({"period": 24}, "period must map"),
        ({"period": {"size": -1}}, "period.*positive"),
        ({"period": {"town": 4}}, "'town'.*category"),
        ({"bandwidth": dt.timedelta(1)}, "timedelta.*'size'"),
        ({"metric": "canberra"}, "canberra.*categorical"),
        ({"algorithm": "tree"}, "tree.*plain numbers"),
    ],
)
def test_bad_table_settings_are_named(settings, message, table):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(*table)


def test_degrees_and_gaps_are_refused_where_they_cannot_be_measured():
    places = pd.DataFrame({"lat": [48.9, 51.5], "lon": [2.4, -0.1]})
    with pytest.raises(ValueError, match=r"'lat'.*np\.radians"):
        Regressor(metric="haversine").fit(places, [0, 1])
    with pytest.raises(ValueError, match="NaN, in column 'lon'"):
        Regressor(metric="cityblock").fit(places, [0, 1]).predict(
            places.assign(lon=np.nan)
        )


@pytest.mark.slow
def test_neither_frame_library_is_needed():
    code = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name in ('pandas', 'polars', 'pyarrow', 'matplotlib', 'dask'):\n"
        "            raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from sklearn_nw import NadarayaWatsonRegressor as R\n"
        "print(R(bandwidth=.1, categorical_features=[0]).fit([['a'], ['b']], [1, 2])"
        ".predict([['b']]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[2.]\n"


def test_haversine_equals_scikit_learns(rng):
    X, y = rng.uniform(-1.5, 1.5, (40, 2)) * [1, 2], rng.normal(size=40)
    model = Regressor(bandwidth=0.5, metric="haversine").fit(X, y)
    assert_agrees(model.predict(X), attention(haversine_distances(X) / 0.5) @ y, y)


@pytest.mark.slow
@pytest.mark.parametrize("bandwidth", [1e-3, 0.1, 2.5])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "exponential"},
        {"kernel": "boxcar"},
        {"span": 30},
        {"kernel": "tricube", "span": 0.2, "degree": 1},
        {"n_neighbors": 7},
    ],
)
def test_the_tree_serves_the_whole_globe(bandwidth, settings, rng):
    X, y = rng.uniform(-0.5, 0.5, (900, 2)) * [np.pi, 2 * np.pi], rng.normal(size=900)
    X[:4] = np.pi * np.array([[0.5, 0], [-0.5, 1], [0, 1], [1e-4, -1]])
    tree, brute = (
        Regressor(bandwidth=bandwidth, metric="haversine", algorithm=name, **settings)
        for name in ("tree", "brute")
    )
    assert_agrees(tree.fit(X, y).loo_predict(), brute.fit(X, y).loo_predict(), y)
    assert_agrees(tree.predict(-X), brute.predict(-X), y)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_labels_that_never_repeat_do_no_harm(degree):
    frame = pd.DataFrame({"a": list("abcd")})
    model = Regressor("tricube", "loo_shared", degree=degree).fit(frame, [1, 2, 3, 6])
    assert_allclose(model.predict(frame.assign(a="z")), 3)


def test_huge_integer_labels_stay_apart():
    cells = [2**60, 2**60 + 1, None]
    for X in (
        pd.DataFrame({"a": pd.array(cells, "Int64")}),
        pl.DataFrame({"a": cells}),
    ):
        model = Regressor(bandwidth=0.05, categorical_features=[0]).fit(X, [0, 1, 5])
        assert_allclose(model.predict(X[:2]), [0, 1], atol=1e-9)


def test_times_without_a_fixed_meaning_are_refused(table):
    frame, y = table
    for dates in (frame.day, frame.day.dt.tz_localize("UTC"), frame.day - frame.day[0]):
        with pytest.raises(ValueError, match="y holds dates"):
            Regressor().fit(frame, dates)
    with pytest.raises(ValueError, match="no fixed length"):
        smooth(frame.day, y, bandwidth=np.timedelta64(1, "M"))


def test_a_pyarrow_table_is_a_frame():
    towns = pa.array(["a", None, "b", "b"]).dictionary_encode()
    table = pa.table({"town": towns, "size": [1.0, 1, 9, None]})
    model = Regressor(bandwidth=1).fit(table, [0, 1, 2, 3])
    assert list(model.feature_names_in_) == ["town", "size"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.select(["size", "town"]))
    filled = Imputer(bandwidth=0.01).fit_transform(table)
    assert filled.to_pydict() == {"town": list("aabb"), "size": [1, 1, 9, 9]}
    assert smooth([0, 1], pa.table({"y": [2, 4]}), bandwidth=np.inf)[
        "y"
    ].to_pylist() == [3, 3]
