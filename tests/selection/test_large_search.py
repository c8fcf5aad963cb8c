import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._selection import width_error


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("frequency", [8, 9000])
def test_width_is_set_against_all_rows(frequency, degree, rng):
    """A subset cannot resolve the fast wave, and wants a wider window for the slow."""
    x, grid = rng.random((100_000, 1)), np.linspace(0, 1, 3001)[:, None]
    y = np.sin(frequency * x[:, 0]) + rng.normal(0, 1, len(x))

    def error(bandwidth):
        fit = Regressor(bandwidth=bandwidth, degree=degree).fit(x, y).predict(grid)
        return np.mean((fit - np.sin(frequency * grid[:, 0])) ** 2)

    assert error("loo") < 1.5 * min(map(error, np.geomspace(0.03, 0.6, 9) / frequency))


@pytest.mark.slow
def test_outlier_and_row_order_leave_the_width_alone(rng):
    x = rng.random((30_000, 1))
    y = np.sin(8 * x[:, 0]) + rng.normal(0, 0.3, len(x))
    plain = Regressor().fit(x, y).bandwidth_
    assert_allclose(Regressor().fit(x[::-1], y[::-1]).bandwidth_, plain)
    assert_allclose(
        Regressor().fit(np.r_[x, [[1e6]]], np.r_[y, 0]).bandwidth_, plain, 0.15
    )


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_filled"), [(2001, 0), (4500, 100)])
def test_a_rough_search_finds_the_widths_of_an_exact_one(
    n_rows, n_filled, rng, monkeypatch
):
    X = rng.normal(size=(n_rows, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n_rows)
    X[:n_filled, 1] = 1e37  # a fill value, whose square is beyond float32
    coarse = Regressor().fit(X, y).bandwidth_
    monkeypatch.setattr(width_error, "_EXACT_KEYS", np.inf)
    # Without any difference, both searches would have been exact.
    assert 0 < np.abs(coarse / Regressor().fit(X, y).bandwidth_ - 1).max() < 0.02


@pytest.mark.slow
def test_a_rare_class_on_many_rows_does_not_stall_the_search(rng):
    X = rng.normal(size=(2600, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, 2600)
    widths = Classifier().fit(X, np.digitize(y, [0, 2.7])).bandwidth_
    assert widths[2] > 5 * widths[:2].max()
