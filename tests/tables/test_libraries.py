"""Corners of pandas, pyarrow, polars and matplotlib."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nw import AttentionRegressor, smooth
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._tables.zones import utc_offsets
from tests.formula import column
from tests.memory import traced
from tests.stored import stored


@pytest.mark.parametrize("chunked", [True, False])
def test_a_null_in_a_dictionary_is_a_gap_in_every_argument(chunked):
    cells, X = pa.array([2, 6, None, 10]).dictionary_encode(), column(0, 1, 2, 3)
    cells = pa.chunked_array([cells[:1], cells[1:]]) if chunked else cells
    for model in (Regressor(), Classifier(), Projection(), AttentionRegressor()):
        with pytest.raises(ValueError, match=r"y contains.*row 2"):
            model.fit(X, cells)
    with pytest.raises(ValueError, match=r"sample_weight contains.*row 2"):
        Regressor().fit(X, range(4), cells)
    filled = smooth(range(4), cells, kernel="boxcar", bandwidth=1.5)
    assert_allclose(np.asarray(filled), [4, 4, 8, 10])


@pytest.mark.parametrize("convert", [lambda t: t, lambda t: t.astype(str)])
def test_a_daily_period_follows_the_local_clock(convert):
    times = pd.Series(pd.date_range("2023", periods=1752, freq="5h", tz="Europe/Paris"))
    X, y = convert(times).to_frame("t"), (times.dt.hour == 8).to_numpy(float)
    model = Regressor(bandwidth="5min", period={"t": "1D"}).fit(X, y)
    assert_allclose(
        model.predict(times.dt.tz_convert("UTC").to_frame("t")), y, atol=1e-9
    )
    assert_allclose(smooth(X.t, y, bandwidth="5min", period={0: "1D"}), y, atol=1e-9)
    imputer = Imputer(bandwidth=0.01, period={"t": "1D"}).fit(X.assign(y=y))
    filled = imputer.transform(X[:2].assign(y=1.0).mask(np.eye(2, 2, -1, bool)))
    assert filled.t.dt.round("s").dt.time[1] == dt.time(8)


def test_a_tides_period_ignores_the_clocks():
    times = pd.Series(pd.date_range("2023", periods=900, freq="7h", tz="Europe/Paris"))
    y, model = np.cos(np.arange(900)), Regressor(bandwidth="1h", period={0: "745min"})
    local, utc = times.to_frame("t"), times.dt.tz_convert("UTC").to_frame("t")
    assert_allclose(model.fit(local, y).predict(local), model.fit(utc, y).predict(utc))


@pytest.mark.parametrize("zone", ["America/St_Johns", "Australia/Lord_Howe"])
@pytest.mark.parametrize("year", ["2005", "2023"])
def test_offsets_are_right_to_the_minute(zone, year):
    times = pd.date_range(year, periods=50_000, freq="11min", tz="UTC", unit="s")
    local = times.tz_convert(ZoneInfo(zone)).tz_localize(None)
    assert_array_equal(utc_offsets(times.asi8 * 1.0, zone), local.asi8 - times.asi8)


@pytest.mark.parametrize(
    "text", ["3MS", "P1M", "1,5 days", "PT1.5H", "1 2 days", "1.5.2 days", "1-2 days"]
)
def test_a_duration_that_pandas_would_misread_is_refused(text):
    X = pd.DataFrame({"t": pd.date_range("2020", periods=3)})
    with pytest.raises(ValueError, match=f"bandwidth has '{text}'"):
        Regressor(bandwidth=text).fit(X, range(3))
    with pytest.raises(ValueError, match=f"period has '{text}'"):
        Regressor(period={"t": text}).fit(X, range(3))


@pytest.mark.parametrize("text", ["1.5 days", "36h", "P1DT12H", "1 days, 12:00:00"])
def test_a_plain_duration_is_read(text):
    X = pd.DataFrame({"t": pd.date_range("2020", periods=3)})
    assert Regressor(bandwidth=text).fit(X, range(3)).bandwidth_ == 129_600


def test_a_far_date_beside_nanoseconds_keeps_its_year():
    cells = [pd.Timestamp("2020-01-01 00:00:00.000000001"), dt.datetime(9999, 12, 31)]
    model = Regressor(bandwidth="1D").fit(
        pd.Series(cells, dtype=object).to_frame(), [0, 1]
    )
    queries = np.array([["1816-03-30"], ["9000-01-01"]], "M8[D]")
    assert_allclose(model.predict(queries), [0, 1])


def test_only_a_declared_order_is_used():
    cells = ["b", "a", "c"] * 10
    levels = pa.DictionaryArray.from_arrays([1, 0, 2] * 10, list("abc"), ordered=True)

    def ranks(X):
        return stored(AttentionRegressor(max_iter=1).fit(X, range(30)))["schema"][
            0
        ].get("ranks")

    assert ranks(pl.DataFrame({"g": pl.Series(cells, dtype=pl.Categorical)})) is None
    assert ranks(pa.table({"g": pa.array(cells).dictionary_encode()})) is None
    assert ranks(pl.DataFrame({"g": pl.Series(cells, dtype=pl.Enum(list("cab")))})) == [
        1,
        2,
        0,
    ]
    assert ranks(pa.table({"g": levels})) == [0, 1, 2]
    assert ranks(pa.table({"g": levels}).to_pandas(types_mapper=pd.ArrowDtype)) == [
        0,
        1,
        2,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_a_frame_of_sparse_columns_is_the_dense_one(fill, data):
    X, y, _, _ = data
    dense = pd.DataFrame(np.where(X > 0, X, fill))
    thin = dense.astype(pd.SparseDtype(float, fill))
    for model in (Regressor(), AttentionRegressor(max_iter=2, random_state=0)):
        assert_allclose(
            model.fit(thin, y).predict(thin), model.fit(dense, y).predict(dense)
        )
    assert_allclose(Imputer().fit_transform(thin), Imputer().fit_transform(dense))
    assert_allclose(smooth(y, thin), smooth(y, dense))
    thin, dense = thin.fillna(1), dense.fillna(1)
    assert_allclose(
        Projection().fit_transform(thin, thin), Projection().fit_transform(dense, dense)
    )


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize(
    "kind", [pa.string_view(), pa.dictionary(pa.int8(), pa.string(), ordered=True)]
)
def test_the_imputer_keeps_arrows_types(kind, in_pandas):
    X = pa.table({"g": pa.array(["b", None, "a"], kind), "x": [0.0, 2, 2]})
    if in_pandas:
        X = X.to_pandas(types_mapper=pd.ArrowDtype)
    filled = pa.table(Imputer(bandwidth=0.1).fit_transform(X))["g"]
    assert (filled.type, filled.to_pylist()) == (pa.table(X)["g"].type, ["b", "a", "a"])


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["+0530", "+05:30"])
def test_the_heads_take_arrows_offsets(zone):
    times = pd.date_range("2023", periods=99, freq="5h", tz="Asia/Kolkata", unit="us")
    named, y = pa.table({"t": times}), times.hour.to_numpy()
    X = named.cast(pa.schema({"t": pa.timestamp("us", zone)}))
    model = AttentionRegressor(max_iter=2, random_state=0)
    assert_allclose(model.fit(X, y).predict(X), model.fit(named, y).predict(named))


@pytest.mark.parametrize("n_levels", [999, 1000, 200_000])
def test_a_query_is_read_without_its_unused_levels(n_levels):
    names = [f"level {i}" for i in range(n_levels)]
    X = pd.DataFrame({"id": pd.Categorical.from_codes([0, 1, -1, 1], names)})
    model, plain = (
        AttentionRegressor(1, max_iter=1).fit(rows, [0, 3, 1, 4])
        for rows in (X, X.astype(object))
    )
    with traced() as memory:
        found = model.predict(X)
    assert found.tolist() == plain.predict(X).tolist()
    assert memory.peak < 1e6


def test_a_missing_column_name_gets_scikit_learns_error():
    X = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    model = AttentionRegressor(1, max_iter=1).fit(X, [0, 1])
    with pytest.raises(TypeError, match="string names"):
        model.predict(X.set_axis(pd.Index(["a", pd.NA], dtype="string"), axis=1))
