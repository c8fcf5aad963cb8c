"""Identical rows merge into one key, and must still count as the evidence they are."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests.formula import inside

pytestmark = pytest.mark.filterwarnings("error::sklearn_nw.ReliabilityWarning")
ITEMS = pd.DataFrame({"item": ["x", "y", "z"] * 80})
PRICES = np.array([5.0, 15, 40] * 80)
CELLS = np.array(list(product(range(6), repeat=2)))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"degree": 1},
        {"kernel": "boxcar"},
        {"bandwidth": "loo_shared"},
        {"kernel": "tricube", "span": "loo"},
        {"n_neighbors": 5},
        {"robust_steps": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize(("first", "tolerance"), [(5, 0.1), (40, 1)])
def test_one_text_column_decides_the_price(first, tolerance, arguments):
    model = Regressor(**arguments).fit(ITEMS, np.r_[first, PRICES[1:]])
    assert_allclose(model.predict(ITEMS[:3]), [5, 15, 40], atol=tolerance)


@pytest.mark.parametrize(
    ("X", "extra"),
    [
        (ITEMS, {"groups": np.arange(240) // 6}),
        (ITEMS, {"sample_weight": np.linspace(1, 2, 240)}),
        (ITEMS.assign(number=range(240)), {}),
        (ITEMS.assign(label=pd.Categorical(range(240))), {}),
    ],
    ids=["groups", "weights", "counter", "label"],
)
def test_a_price_list_with_more_beside_it(X, extra):
    model = Regressor().fit(X, PRICES, **extra)
    assert_allclose(model.predict(X[:3]), [5, 15, 40], atol=0.1)


def test_the_imputer_fills_a_price_list_both_ways():
    whole = ITEMS.assign(price=PRICES)
    gapped = whole.copy()
    gapped.loc[:2, "price"], gapped.loc[3:5, "item"] = np.nan, None
    filled = Imputer().fit_transform(gapped)
    assert_allclose(filled["price"], PRICES, atol=0.1)
    assert list(filled["item"]) == list(whole["item"])


@pytest.mark.parametrize("listed", [None, [0, 1]])
@pytest.mark.parametrize("copies", [3, 30])
def test_a_grid_of_prices(copies, listed, rng):
    prices, model = rng.uniform(0, 100, 36), Regressor(categorical_features=listed)
    model.fit(CELLS.repeat(copies, axis=0), prices.repeat(copies))
    assert model.score(CELLS, prices) > 0.99


def test_many_products_with_a_column_that_follows_from_the_product(rng):
    products = np.c_[np.arange(200), rng.integers(0, 12, 200)]
    prices, sold = rng.uniform(0, 100, 200), rng.integers(0, 200, 2000)
    model = Regressor(categorical_features=[0]).fit(products[sold], prices[sold])
    assert model.score(products[sold], prices[sold]) > 0.99


def test_classes_follow_their_level():
    X, y = pd.DataFrame({"zone": list("abcdef") * 100}), ["north", "south"] * 300
    assert Classifier().fit(X, y).score(X, y) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rates", "n_rows", "tolerance"),
    [([0, 1, 0, 1, 0, 1, 0.3, 0.6], 800, 0.05), ([0.4, 0.6], 10_000, 0.02)],
)
@pytest.mark.parametrize("counter", [False, True])
def test_each_level_keeps_its_rate(counter, rates, n_rows, tolerance, rng):
    level = rng.integers(0, len(rates), n_rows)
    y = rng.random(n_rows) < np.take(rates, level)
    X = np.c_[level, np.arange(n_rows)][:, : 1 + counter]
    shares = Classifier(categorical_features=[0]).fit(X, y).predict_proba(X)[:, 1]
    counts = np.bincount(level)
    assert_allclose(
        np.bincount(level, shares) / counts,
        np.bincount(level, y) / counts,
        atol=tolerance,
    )


@pytest.mark.slow
@settings(max_examples=30)
@given(
    sizes=st.lists(st.integers(2, 6), min_size=1, max_size=3),
    rows_per_cell=st.sampled_from([4, 10, 25]),
    noise=st.sampled_from([0, 0.05]),
    seed=st.integers(0, 1000),
)
def test_random_lookup_tables_give_each_cells_mean(sizes, rows_per_cell, noise, seed):
    rng = np.random.default_rng(seed)
    n_cells = int(np.prod(sizes))
    cell = rng.integers(0, n_cells, max(n_cells * rows_per_cell, 30))
    y = rng.permutation(n_cells)[cell] / n_cells + rng.normal(0, noise / 3, len(cell))
    X = pd.DataFrame(
        {
            f"x{j}": np.take(list("abcdef"), codes) if rng.random() < 0.5 else codes
            for j, codes in enumerate(np.unravel_index(cell, sizes))
        }
    )
    means = pd.Series(y).groupby(cell).transform("mean")
    assert np.abs(Regressor().fit(X, y).predict(X) - means).mean() < 0.03 * y.std()


@pytest.mark.parametrize("copies", [2, 5])
@pytest.mark.parametrize("decimals", [0, 12])
def test_a_copied_noisy_table_keeps_its_widths(decimals, copies, rng):
    X = (20 * rng.normal(size=(150, 2))).round(decimals)
    y = np.sin(X[:, 0] / 10) + rng.normal(0, 0.5, 150)
    copied = Regressor().fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(copied.bandwidth_, Regressor().fit(X, y).bandwidth_)


def test_a_copied_experiment_keeps_its_widths(rng):
    y = CELLS[:, 0] + rng.normal(0, 1, 36)
    copied = Regressor().fit(np.r_[CELLS, CELLS], np.r_[y, y])
    assert_allclose(copied.bandwidth_, Regressor().fit(CELLS, y).bandwidth_)


def test_an_oversampled_class_does_not_collapse_the_widths(rng):
    X = rng.normal(size=(210, 2))
    y = np.arange(210) < 10
    X[y] += 1
    rows = np.r_[np.arange(10).repeat(22), np.arange(10, 210)]
    assert Classifier().fit(X[rows], y[rows]).bandwidth_.min() > 0.3


def test_intervals_follow_each_levels_own_noise(rng):
    level = rng.integers(0, 6, 1200)
    y = np.where(level < 3, 10 * level, rng.integers(0, 5, 1200))
    X = level[:, None]
    intervals = Regressor(categorical_features=[0]).fit(X, y).predict_interval(X)
    assert np.ptp(intervals[level < 3], axis=1).max() < 0.3
    assert inside(y, intervals)[level >= 3].mean() > 0.7
