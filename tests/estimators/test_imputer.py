import datetime as dt
import subprocess
import sys
from datetime import date, datetime, time, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.impute import KNNImputer

from sklearn_nw import NadarayaWatsonImputer as Imputer
from tests.formula import attention, distances


def test_gaps_get_the_weighted_mean_and_the_rest_is_untouched(data):
    X, _, _, Q = data
    Q[:5, 1] = np.nan
    before, filled = Q.copy(), Imputer(bandwidth=0.8).fit(X).transform(Q)
    assert_allclose(
        filled[:5, 1], attention(distances(Q[:5, ::2], X[:, ::2], 0.8)) @ X[:, 1]
    )
    assert_array_equal(filled[~np.isnan(Q)], Q[~np.isnan(Q)])
    assert_array_equal(Q, before)


def test_learned_bandwidths_beat_knn(rng):
    X = rng.normal(size=(300, 5))
    X[:, 1] = X[:, 0] ** 2
    gapped = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    ours, knn = (
        np.mean((m.fit_transform(gapped) - X) ** 2) for m in (Imputer(), KNNImputer())
    )
    assert ours < 0.9 * knn


@pytest.mark.parametrize("keep", [False, True])
def test_shaped_like_knn_imputer(keep):
    frame = pd.DataFrame(
        {"a": [1, np.nan, 3], "b": np.nan, "c": [1.0, 2, 3]}, index=[7, 8, 9]
    )
    options = {"add_indicator": True, "keep_empty_features": keep}
    ours = Imputer(**options).set_output(transform="pandas").fit_transform(frame)
    assert_allclose(ours, KNNImputer(**options).fit_transform(frame))
    flags = ["missingindicator_a", "missingindicator_b"]
    assert list(ours.columns) == [*("abc" if keep else "ac"), *flags]
    assert ours.index.equals(frame.index)


def test_frames_keep_their_types():
    days = pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-06-01"], utc=True)
    frame = pd.DataFrame(
        {
            "x": [0, 0, 0, 9],
            "town": pd.Categorical(["a", "a", None, "b"]),
            "text": ["u", None, "u", "v"],
            "open": pd.array([None, True, True, False]),
            "day": days.tz_convert("Asia/Tokyo"),
            "hour": [23.0, 3, np.nan, 12],
        },
        index=list("wxyz"),
    )
    imputer = Imputer(bandwidth=[1] + [np.inf] * 5, period={"hour": 24})
    filled = imputer.fit_transform(frame)
    assert filled.dtypes.equals(frame.dtypes)
    expected = [
        0,
        "a",
        "u",
        True,
        datetime(2024, 1, 2, tzinfo=timezone.utc),
        pytest.approx(1),
    ]
    assert filled.loc["y"].tolist() == expected
    assert filled.loc["z"].equals(frame.loc["z"])
    assert (
        imputer.transform(frame.loc[["y"]].assign(town=None, day=None)).iloc[0].tolist()
        == expected
    )
    polars = pl.DataFrame(
        {k: [None if pd.isna(c) else c for c in frame[k].tolist()] for k in frame}
    )
    instants = pl.Series(days.tz_localize(None).to_numpy()).dt.replace_time_zone("UTC")
    polars = polars.with_columns(day=instants.dt.convert_time_zone("Asia/Tokyo"))
    filled = imputer.fit_transform(polars)
    assert filled.schema == polars.schema
    assert list(filled.row(2)) == expected


def test_listed_categories_in_an_array_get_the_mode():
    X = np.array([[0, 5], [0, 5], [0, 9], [0, np.nan]])
    filled = Imputer(categorical_features=[1]).fit_transform(X)
    assert (filled.dtype, filled[3, 1]) == (float, 5)


DAYS = [date(2020, 1, 1), None, date(2020, 1, 2)]
CLOCK = [time(1), None, time(2)]


@pytest.mark.parametrize("listed", ["auto", ["a"]])
@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS)).astype("category"),
        pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"),
        pd.Series(pd.to_datetime(DAYS)).dt.to_period("D"),
        pd.Series(DAYS),
        pd.Series(CLOCK),
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pd.Series(CLOCK, dtype="time64[us][pyarrow]"),
        pl.Series(DAYS),
        pl.Series(CLOCK),
    ],
)
def test_every_kind_of_time_comes_back_as_it_went_in(cells, listed):
    library = pd if isinstance(cells, pd.Series) else pl
    frame = library.DataFrame({"a": cells, "b": [0.0, 2, 2.1]})
    filled = Imputer(bandwidth=0.2, categorical_features=listed).fit_transform(frame)[
        "a"
    ]
    assert filled.dtype == cells.dtype
    assert filled.to_list() == [cells[0], cells[2], cells[2]]


def test_days_are_rounded_not_floored():
    frame = pl.DataFrame({"a": DAYS, "b": [0.0, 2, 2.1]})
    assert Imputer(bandwidth=1).fit_transform(frame)["a"][1] == DAYS[2]


def test_a_second_gap_does_not_act_as_the_mean():
    X = np.tile(np.arange(21.0), (3, 1)).T
    assert_allclose(Imputer().fit(X).transform([[np.nan, np.nan, 18]]), 18, atol=0.5)


@pytest.mark.parametrize("seen_in_fit", [True, False])
def test_columns_that_go_missing_together_are_told_by_the_rest(seen_in_fit):
    X = load_iris().data
    gapped = X.copy()
    gapped[::5, 2:] = np.nan
    rows = gapped if seen_in_fit else np.delete(X, np.s_[::5], axis=0)
    ours, knn = (
        np.sqrt(np.mean((m.fit(rows).transform(gapped) - X)[::5, 2:] ** 2))
        for m in (Imputer(), KNNImputer())
    )
    assert ours < knn + 0.03


def test_types_and_zones_survive_a_change_of_library_and_an_empty_column():
    days = pl.Series(DAYS).cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
    frame = pl.DataFrame({"day": days, "town": ["a", "b", None], "x": [0.0, 2, 2.1]})
    imputer = clone(Imputer().set_output(transform="pandas")).fit(frame)
    for rows in (frame, frame.with_columns(day=None), frame.to_pandas()[1:2]):
        filled = imputer.transform(rows)
        assert (str(filled.day.dt.tz), filled.x.dtype) == ("Asia/Tokyo", float)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (pa.date64(), [dt.date(2025, 1, day) for day in (1, 2, 3)]),
        (pa.time32("s"), [dt.time(hour) for hour in (1, 2, 3)]),
        (pa.time32("ms"), [dt.time(hour) for hour in (1, 2, 3)]),
    ],
)
def test_arrow_times_keep_their_type(kind, cells):
    X = pa.table({"t": pa.array([cells[0], None, cells[2]], kind), "x": [0.0, 1, 2]})
    filled = Imputer(bandwidth=1).fit_transform(X)["t"]
    assert (filled.type, filled.to_pylist()) == (kind, cells)


def test_an_enum_gains_the_level_that_fills_it():
    imputer = Imputer(bandwidth=0.1).fit(pl.DataFrame({"a": ["u", "v"], "x": [0.0, 1]}))
    X = pl.DataFrame({"a": pl.Series(["u", None], dtype=pl.Enum(["u"])), "x": [0.0, 1]})
    assert imputer.transform(X)["a"].to_list() == ["u", "v"]


@pytest.mark.slow
def test_output_that_needs_pyarrow_says_so():
    program = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import polars, sklearn_nw
        imputer = sklearn_nw.NadarayaWatsonImputer().set_output(transform="pandas")
        imputer.fit_transform(polars.DataFrame({"a": ["u", None], "x": [0.0, 1]}))
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert b"or give X as a pandas frame" in result.stderr.splitlines()[-1]
