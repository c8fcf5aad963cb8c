import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor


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


def test_outlier_and_row_order_leave_the_width_alone(rng):
    x = rng.random((30_000, 1))
    y = np.sin(8 * x[:, 0]) + rng.normal(0, 0.3, len(x))
    plain = Regressor().fit(x, y).bandwidth_
    assert_allclose(Regressor().fit(x[::-1], y[::-1]).bandwidth_, plain)
    assert_allclose(
        Regressor().fit(np.r_[x, [[1e6]]], np.r_[y, 0]).bandwidth_, plain, 0.15
    )
