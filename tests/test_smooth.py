import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import smooth
from tests.formula import assert_agrees


@pytest.fixture
def curves(rng):
    x = rng.uniform(0, 10, 80)
    return x, np.sin(x)[:, None] + rng.normal(0, 0.2, (80, 4))


def test_the_like_comes_out(curves):
    x, Y = curves
    expected = (
        Regressor(bandwidth="correlated").fit(x[:, None], Y[:, 0]).predict(x[:, None])
    )
    for kind in (list, np.array, pd.Series, pl.Series):
        result = smooth(kind(x), kind(Y[:, 0]))
        assert type(result) is type(kind(x))
        assert_allclose(result, expected)
    frame = pd.DataFrame(Y, index=x, columns=list("abcd"))
    assert smooth(frame.index, frame).index.equals(frame.index)
    assert smooth(x, frame, at=[1, 2]).index.tolist() == [1, 2]
    assert smooth(x, frame.b).name == "b"
    assert smooth(x, pl.DataFrame(Y, schema=list("abcd"))).columns == list("abcd")
    assert_allclose(smooth(x, Y[:, 0], at=x[3]), expected[3])


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "params",
    [{}, {"bandwidth": 0.01}, {"kernel": "boxcar"}, {"degree": 1}, {"n_neighbors": 3}],
)
def test_gaps_are_skipped_in_each_column(params, causal, curves, rng):
    x, Y = curves
    Y[(rng.random(Y.shape) < 0.2) & (x > x.min())[:, None]] = np.nan
    Y[(x > 3) & (x < 7), 0] = np.nan
    params = {"bandwidth": 0.5, "causal": causal, **params}
    for y, result in zip(Y.T, smooth(x, Y, **params).T):
        seen = ~np.isnan(y)
        assert_agrees(result, smooth(x[seen], y[seen], at=x, **params), y[seen])


def test_bandwidth_is_learned_despite_gaps(curves, rng):
    x, Y = curves
    Y[rng.random(Y.shape) < 0.2] = np.nan
    assert np.abs(smooth(x, Y) - np.sin(x)[:, None]).mean() < 0.15


def test_many_curves_with_gaps_take_one_fit(monkeypatch, rng):
    fits, fit = [], Regressor.fit
    monkeypatch.setattr(Regressor, "fit", lambda *args: fits.append(1) or fit(*args))
    Y = np.where(rng.random((200, 2000)) < 0.05, np.nan, 1.0)
    assert_allclose(smooth(np.arange(200), Y, bandwidth=5), 1)
    assert len(fits) == 1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["brute", "tree"])
@pytest.mark.parametrize(
    "params", [{}, {"kernel": "tricube"}, {"degree": 1, "alpha": 1}, {"span": 5}]
)
def test_causal_equals_a_fit_on_the_past(params, algorithm, curves):
    x, y = curves[0].round(1), curves[1][:, 0]
    result = smooth(x, y, causal=True, bandwidth=0.4, algorithm=algorithm, **params)
    model = Regressor(bandwidth=0.4, **params)
    past = [model.fit(x[x <= q, None], y[x <= q]).predict([[q]])[0] for q in x]
    assert_agrees(result, past, y)


def test_causal_has_nothing_before_the_first_value():
    assert_allclose(smooth([0, 1], [None, 4], causal=True, bandwidth=1), [np.nan, 4])


@pytest.mark.parametrize(
    ("arguments", "params", "message"),
    [
        (([0, 1], [0, 1]), {"causal": True}, "given bandwidth"),
        (([0, 1], [0, 1]), {"causal": True, "bandwidth": 1, "span": 0.5}, "span"),
        (([0, np.nan], [0, 1]), {}, "x has gaps"),
        ((np.ma.array([0, 1], mask=[0, 1]), [0, 1]), {}, "x has gaps"),
        (([0, 1], [0, 1], []), {}, "at is empty"),
        (([0, 1], [0, 1]), {"causal": True, "bandwidth": 1, "metric": "se"}, "metric"),
        (([0, 1], [0, 1, 2]), {}, "must match"),
        (([[0, 1], [2, 3]], [0, 1]), {}, "one column"),
        (([0, 1], [[0, None], [1, None]]), {}, "Column 1"),
        (([0, 1], [0, np.inf]), {}, "infinity"),
    ],
)
def test_bad_input_is_named(arguments, params, message):
    with pytest.raises(ValueError, match=message):
        smooth(*arguments, **params)


@pytest.mark.parametrize(
    "y",
    [
        [1, pd.NA, 3],
        pd.Series([1, None, 3], dtype="Int64"),
        np.ma.masked_equal([1, 9, 3], 9),
    ],
)
def test_every_kind_of_gap_is_filled(y):
    assert_allclose(smooth([0, 1, 2], y, at=[[1]], bandwidth=1), [2])
