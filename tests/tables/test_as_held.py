"""Data as people hold it gives the clean result, or a message that names the cause."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils import get_tags

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import ReliabilityWarning, smooth
from tests.formula import column


@pytest.mark.parametrize("step", ["100ms", "70ms", "100us", "1ns", "1s"])
def test_a_time_on_the_edge_of_a_window_is_outside(step):
    times = pd.date_range("2025-01-01", periods=40, freq=step, unit="ns")
    y, width = pd.Series(np.arange(40.0), times), 3 * pd.Timedelta(step)
    smoothed = smooth(times, y, kernel="boxcar", bandwidth=width, causal=True)
    assert_allclose(smoothed, y.rolling(width).mean())
    for settings in ({"kernel": "boxcar"}, {"n_neighbors": 2}):
        expected = smooth(range(40), y**2, bandwidth=3, **settings)
        assert_allclose(
            smooth(times - times[0], y**2, bandwidth=width, **settings), expected
        )


@pytest.mark.parametrize("bandwidth", [0.4, "loo", "loo_shared", "scott"])
def test_fractions_of_a_second_are_reported_in_seconds(bandwidth, data):
    X, y, _, _ = data
    X = X[:, :2].round(3)
    frame = pd.DataFrame({"t": (1000 * X[:, 0]).round().astype("m8[ms]"), "x": X[:, 1]})
    timed = Regressor(bandwidth=bandwidth, period={0: 4.5}).fit(frame, y)
    plain = Regressor(bandwidth=bandwidth, period={0: 4.5}).fit(X, y)
    assert_allclose(timed.bandwidth_, plain.bandwidth_, rtol=1e-6)
    assert_allclose(timed.predict_gradient(frame), plain.predict_gradient(X), atol=1e-5)


def test_a_huge_value_spoils_no_window_that_lacks_it():
    Y = np.c_[range(8), range(8)].astype(float)
    Y[7, 0], Y[2, 1] = -1e20, np.nan
    smoothed = smooth(range(8), Y, kernel="boxcar", bandwidth=1.5, causal=True)
    assert_allclose(smoothed[:3, 0], [0, 0.5, 1.5])
    x = np.arange(5000.0)
    y = np.where(x == 0, 1e20, x)
    smoothed = smooth(x, y, kernel="boxcar", bandwidth=500.5, algorithm="series")
    assert_allclose(smoothed[600:4000], x[600:4000])


@pytest.mark.parametrize("model", [Regressor(), Classifier(), Projection()])
def test_masked_targets_and_weights_are_refused(model):
    X, masked = column(0, 1, 2), np.ma.masked_equal([1, 9999, 3], 9999)
    with pytest.raises(ValueError, match="y contains masked"):
        model.fit(X, masked)
    with pytest.raises(ValueError, match="sample_weight contains masked"):
        model.fit(X, [1, 2, 3], masked)


def test_masked_dates_are_gaps():
    days = np.ma.masked_array(np.array([[0], [1], [9]], "M8[D]"), [[0], [0], [1]])
    model = Regressor(bandwidth=60).fit(days, [1, 2, 6])
    assert_allclose(model.predict(days), [1, 2, 3])
    with pytest.raises(ValueError, match="x has gaps"):
        smooth(days[:, 0], [1, 2, 6])


DAYS = [dt.datetime(2025, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"t": pd.to_datetime(DAYS, utc=True)}),
        pl.DataFrame({"t": DAYS, "v": [1.0, 2, 3]}),
        pa.table({"t": DAYS, "v": [1.0, 2, 3]}),
        DAYS,
    ],
)
def test_dates_are_no_targets(y):
    with pytest.raises(ValueError, match="y holds dates"):
        Regressor().fit(column(0, 1, 2), y)
    with pytest.raises(ValueError, match="y holds dates"):
        smooth([0, 1, 2], y)


def test_a_labelled_series_goes_by_name_where_x_has_names():
    X, widths = (
        pd.DataFrame({"a": [0, 1], "b": [0, 1]}),
        pd.Series({"b": 100, "a": 0.1}),
    )
    model, query = Regressor(bandwidth=widths), pd.DataFrame({"a": [0], "b": [1]})
    assert_allclose(model.fit(X, [0, 10]).predict(query), 0, atol=1e-9)
    assert_allclose(model.fit(X.to_numpy(), [0, 10]).predict([[0, 1]]), 10)
    with pytest.raises(ValueError, match="bandwidth refers to 'b'"):
        model.fit(X.rename(columns={"b": "c"}), [0, 10])
    mask = pd.Series({"b": False, "a": True})
    model = Regressor(bandwidth=[0.1, 100], categorical_features=mask).fit(X, [0, 10])
    assert_allclose(model.predict(query.assign(a=7)), 5, atol=0.01)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"tags": [[1], [2, 3]]}),
        pd.DataFrame({"tags": [np.ones(2), np.zeros(2)]}),
        pd.DataFrame({"tags": [{"a": 1}, {"a": 2}]}),
        pl.DataFrame({"tags": [[1], [2]]}),
        pl.DataFrame({"tags": [[1], [2]]}, {"tags": pl.Array(pl.Int64, 1)}),
        pl.DataFrame({"tags": [{"a": 1}, {"a": 2}]}),
        pa.table({"tags": [[1], [2]]}),
    ],
)
def test_nested_columns_are_named(frame):
    with pytest.raises(ValueError, match="column 'tags'"):
        Regressor().fit(frame, [1, 2])


@pytest.mark.parametrize(
    "y",
    [
        pd.array(["a", None], "string"),
        pd.Series(["a", pd.NA]),
        pl.Series(["a", None]),
        pd.Series(["a", None], dtype="category"),
    ],
)
def test_gaps_in_labels_are_named(y):
    with pytest.raises(ValueError, match="y contains None, NA"):
        Classifier().fit(column(0, 1), y)


def test_spellings_and_parameters_of_metrics():
    assert get_tags(Regressor(metric="Precomputed")).input_tags.pairwise
    frame = pd.DataFrame({"a": list("xxy"), "b": list("uvv")})
    fits = [
        Regressor(bandwidth=1, metric=name).fit(frame, [1, 2, 6]).predict(frame)
        for name in ("hamming", "Hamming", "matching")
    ]
    assert_allclose(fits[1:], [fits[0]] * 2)
    with pytest.raises(ValueError, match=r"'VI'.*shape \(2, 2\)"):
        Regressor(metric="mahalanobis", metric_params={"VI": np.eye(3)}).fit(
            np.eye(2), [1, 2]
        )
    model = Regressor(bandwidth=0.01, metric="jensenshannon")
    model.fit([[0.6, 0.6, 0.3], [1, 0, 0]], [1, 2])
    assert_allclose(model.predict(np.outer(np.arange(1, 50) / 10, [2, 2, 1])), 1)


@pytest.mark.slow
def test_tall_sparse_x_stays_sparse_or_says_its_size(rng):
    rows = np.arange(400_000)
    X = sparse.csr_matrix((1.0 + rows % 3, (rows, rows % 900)))
    assert_allclose(
        Regressor(bandwidth=0.01).fit(X, rows % 900).predict(X[:3]), [0, 1, 2]
    )
    huge = sparse.csr_matrix((2_000_000, 2_000_000))
    with pytest.raises(MemoryError, match=r"2,000,000 by 2,000,000.*degree 0"):
        Regressor(bandwidth=1, degree=1).fit(huge, np.zeros(2_000_000))
    x = np.arange(2e6)[:, None]
    with pytest.raises(
        MemoryError, match=r"attention_weights of 2,000,000.*few queries"
    ):
        Regressor(bandwidth=1).fit(x, x[:, 0]).attention_weights(x)


@pytest.mark.parametrize(
    "levels", [(10, 20), (1.5, 2.5), (True, False), DAYS[:2], (2**53, 2**53 + 1)]
)
def test_a_null_in_a_dictionary_is_a_gap(levels):
    first, second = levels
    cells = pa.array([first, second, None, second]).dictionary_encode()
    X, y = pa.table({"level": cells}), [0, 1, 9, 1]
    fitted = Regressor(bandwidth=0.1).fit(X, y).predict(X)
    assert_allclose(fitted, [0, 1, 2.75, 1], atol=1e-6)
    with pytest.raises(ValueError, match="groups has gaps"):
        Regressor().fit(column(0, 1, 2, 3), y, groups=X["level"])
    table = X.append_column("x", pa.array([0.0, 1, 1, 1]))
    filled = Imputer(bandwidth=0.1).fit_transform(table)["level"]
    assert filled.type == cells.type
    assert filled.to_pylist() == [first, second, second, second]


def test_a_dictionary_of_nulls_tells_no_rows_apart():
    X = pa.table({"level": pa.array([None] * 3, pa.int64()).dictionary_encode()})
    assert_allclose(Regressor(bandwidth=0.1).fit(X, [0, 1, 8]).predict(X), 3)


def test_huge_whole_labels_stay_apart_beside_a_gap():
    X = pd.DataFrame({"id": pd.Categorical([2**53, 2**53 + 1, None, 2**53 + 2])})
    fitted = Regressor(bandwidth=0.1).fit(X, [0, 1, 9, 2]).predict(X)
    assert_allclose(fitted, [0, 1, 3, 2], atol=1e-9)


@pytest.mark.parametrize("model", [Regressor(), Imputer(), Projection()])
@pytest.mark.parametrize(
    ("wrap", "way_out"),
    [
        (lambda X: dd.from_pandas(X, 1), "compute"),
        (pa.RecordBatch.from_pandas, "pyarrow.table"),
        (lambda X: pl.from_pandas(X).lazy(), "collect"),
    ],
)
def test_a_table_whose_names_would_be_lost_is_refused(wrap, way_out, model):
    X, y = pd.DataFrame({"a": [0.0, 1, 2], "b": [5.0, 3, 4]}), [0.5, 1, 2]
    with pytest.raises(TypeError, match=way_out):
        model.fit(wrap(X), y)
    answer = getattr(model.fit(X, y), "predict", None) or model.transform
    with pytest.raises(TypeError, match=way_out):
        answer(wrap(X[["b", "a"]]))


def test_a_text_for_each_row_is_pointed_out_and_ignored(rng):
    X = pd.DataFrame({"review": [f"review no. {i} of 50" for i in range(50)]})
    X["x"] = rng.normal(size=50)
    with pytest.warns(ReliabilityWarning, match="'review'.*encode"):
        assert Regressor().fit(X, X["x"]).bandwidth_[0] == np.inf
