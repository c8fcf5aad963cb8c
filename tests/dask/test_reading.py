import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.dask import DaskNadarayaWatsonRegressor as DaskRegressor
from tests.awkward import awkward
from tests.formula import assert_agrees

TABLE = pd.DataFrame(
    {"x": np.arange(200.0), "y": np.arange(200.0), "g": np.arange(200) % 7}
)
QUERIES = pd.DataFrame({"x": [10, 100, 190]})


SHUFFLES = [
    lambda frame: frame.set_index("g"),
    lambda frame: frame.sort_values("g"),
    lambda frame: frame.merge(dd.from_pandas(TABLE[["x"]].assign(z=1), 3), on="x"),
]


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_stay_paired_across_a_shuffle(shuffle):
    frame = shuffle(dd.from_pandas(TABLE, npartitions=4))
    model = DaskRegressor(bandwidth=0.3).fit(frame[["x"]], frame.y, frame.y * 0 + 2)
    for _ in range(3):
        assert_allclose(model.predict(QUERIES), QUERIES.x)
    assert model.score(frame[["x"]], frame.y) > 0.9999


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_in_no_fixed_order_are_refused_unless_they_share_it(shuffle):
    frame, model = shuffle(dd.from_pandas(TABLE, 4)), DaskRegressor(bandwidth=0.3)
    for X, y in [
        (frame[["x"]].values, frame.y.values),
        (frame[["x"]], frame.y.values),
        (frame[["x"]], TABLE.y.to_numpy()),
    ]:
        with pytest.raises(ValueError, match=r"paired wrongly.*frame\.persist"):
            model.fit(X, y)
    whole, fixed = frame[["x", "y"]].values, frame.persist()
    for X, y in [(whole[:, :1], whole[:, 1]), (fixed[["x"]].values, fixed.y.values)]:
        assert_allclose(model.fit(X, y).predict(QUERIES.to_numpy()), QUERIES.x)
    with pytest.raises(ValueError, match="paired wrongly"):
        model.score(frame[["x"]].values, frame.y.values)


def test_frames_that_are_cut_differently_go_by_position():
    X = dd.from_pandas(TABLE[["x"]], npartitions=2)
    y = dd.from_pandas(TABLE.y, chunksize=150)
    assert_allclose(DaskRegressor(bandwidth=0.3).fit(X, y).predict(QUERIES), QUERIES.x)


def test_columns_of_parquet_files(tmp_path):
    dd.from_pandas(TABLE.assign(a=1, b=2, c=3), npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    for y in (frame.y, TABLE.y):
        model = DaskRegressor(bandwidth=0.1).fit(frame[["x"]], y)
        assert_allclose(model.predict(frame[["x"]]).compute(), TABLE.x, atol=1e-9)


def test_dates_and_masks_are_refused():
    days, x = np.arange(3).astype("M8[D]"), np.arange(3.0)
    masked = np.ma.masked_equal(x, 1)
    for X, y, message in [
        (pl.DataFrame({"day": days}), x, "'day'.*dates"),
        (days[:, None], x, "X.*dates"),
        (da.from_array(days[:, None]), x, "X.*dates"),
        (x[:, None], days, "y.*dates"),
        (x[:, None], dd.from_pandas(pd.Series(days)), "y.*dates"),
        (masked[:, None], x, "X contains NaN"),
        (da.from_array(masked[:, None]), x, "X contains NaN"),
        (x[:, None], masked, "y contains NaN"),
        (x[:, None], da.from_array(masked), "y contains masked"),
    ]:
        with pytest.raises(ValueError, match=message):
            DaskRegressor(bandwidth=1).fit(X, y)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_booleans_scalar_weights_and_named_widths_are_as_on_one_machine(alpha, data):
    table = pd.DataFrame({"x": data[0][:, 0], "open": np.arange(60) < 20})
    settings = {
        "bandwidth": pd.Series({"open": 1, "x": 0.5}),
        "degree": 1,
        "alpha": alpha,
    }
    model = DaskRegressor(**settings).fit(dd.from_pandas(table, 3), data[1], 2.5)
    local = Regressor(**settings).fit(table, data[1], 2.5)
    assert_agrees(model.predict(table), local.predict(table), data[1])
    assert model.algorithm_ == local.algorithm_


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("h", [0.1, 1e5])
def test_singular_windows_are_as_on_one_machine(h, seed):
    X, y, Q = awkward(seed)
    model = DaskRegressor(bandwidth=h, degree=1).fit(
        da.from_array(X, chunks=(35, -1)), y
    )
    assert_allclose(
        model.predict(Q),
        Regressor(bandwidth=h, degree=1).fit(X, y).predict(Q),
        atol=1e-6,
    )


def test_rows_that_dask_sorted_are_not_paired_with_unsorted_ones():
    train = TABLE.sample(150, random_state=0)
    X, model = train[["x"]], DaskRegressor(bandwidth=0.3)
    with pytest.raises(ValueError, match=r"X and y .* sort=False"):
        model.fit(dd.from_pandas(X, 2), train.y)
    model.fit(dd.from_pandas(X, 2, sort=False), train.y)
    assert model.score(X, train.y) > 0.999
    with pytest.raises(ValueError, match=r"y and X .* sort=False"):
        model.score(X, dd.from_pandas(train.y, 2))
