import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import kernels
from sklearn_nw.datasets import make_sine_trend
from tests import formula
from tests.formula import column


@pytest.mark.parametrize("name", formula.KERNELS)
def test_kernel_is_its_formula_for_numbers_and_arrays(name):
    kernel, u = getattr(kernels, name), np.linspace(0, 2, 41)
    assert_allclose(kernel(u), formula.KERNELS[name](u), atol=1e-15)
    assert_allclose(u, np.linspace(0, 2, 41))
    assert kernel(0) == 1
    assert isinstance(kernel(0.5), float)
    assert kernel(-0.5) == kernel(0.5)
    assert (kernel(1) == 0) == (formula.KERNELS[name](2.0) == 0)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [("epanechnikov", 3 / 7), ("epanechikov", 1 / 3), ("triangular", 1 / 3)],
)
def test_two_kernels_with_nearly_one_name(kernel, expected):
    model = Regressor(kernel, 1).fit(column(0, 0.5), [0, 1])
    assert_allclose(model.predict([[0]]), expected)


def test_callable_kernel_equals_the_named_one(data):
    X, y, w, Q = data
    for name in ("gaussian", "tricube"):
        own = Regressor(formula.KERNELS[name], 2.0).fit(X, y, w)
        named = Regressor(name, 2.0).fit(X, y, w)
        assert_allclose(own.predict(Q), named.predict(Q))
        assert_allclose(own.loo_predict(), named.loo_predict())


def test_infinite_weights_share_everything_across_tiles():
    x = np.r_[np.arange(3000.0), 2999]
    y = np.r_[np.zeros(2999), 4, 8]
    model = Regressor(lambda u: 1 / u, 1.0).fit(x[:, None], y)
    assert_allclose(model.predict(np.full((200, 1), 2999)), 6)


def test_textbook_kernels_fit_alike_and_the_constant_gives_the_mean():
    X, y = make_sine_trend(random_state=0)
    grid = np.linspace(0, 5, 100)[:, None]
    truth = 2 * np.sin(grid[:, 0]) + grid[:, 0]
    fits = [
        Regressor(kernel).fit(X, y).predict(grid)
        for kernel in ("gaussian", "boxcar", "epanechikov")
    ]
    for fit in fits:
        assert np.mean((fit - truth) ** 2) < 0.4 * np.mean((y.mean() - truth) ** 2)
        assert np.abs(fit - fits[0]).mean() < 0.25
    assert_allclose(Regressor("constant").fit(X, y).predict(grid), y.mean())
