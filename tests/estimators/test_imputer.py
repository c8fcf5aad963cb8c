import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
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
        pd.Timestamp("2024-01-02", tz="UTC"),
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
    filled = imputer.fit_transform(polars)
    assert filled.schema == polars.schema
    assert list(filled.row(2)) == expected


def test_listed_categories_in_an_array_get_the_mode():
    X = np.array([[0, 5], [0, 5], [0, 9], [0, np.nan]])
    filled = Imputer(categorical_features=[1]).fit_transform(X)
    assert (filled.dtype, filled[3, 1]) == (float, 5)
