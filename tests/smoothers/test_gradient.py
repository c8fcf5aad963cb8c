import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor
from tests import formula


def check(model, Q):
    steps = 1e-6 * np.eye(Q.shape[1])
    slopes = [
        (model.predict(Q + step) - model.predict(Q - step)) / 2e-6 for step in steps
    ]
    assert_allclose(model.predict_gradient(Q), np.stack(slopes, axis=-1), atol=1e-5)


@pytest.mark.parametrize(
    ("degree", "alpha"), [(0, 0), (1, 0), (1, 0.5), (2, 0), (2, 0.5)]
)
@pytest.mark.parametrize("kernel", sorted(set(formula.KERNELS) - {"boxcar"}))
def test_gradient_equals_finite_differences(kernel, degree, alpha, data):
    X, y, w, Q = data
    model = Regressor(kernel, [2.5, 3, np.inf], degree=degree, alpha=alpha)
    check(model.fit(X, np.c_[y, y**2], w), Q)


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(
    "settings",
    [
        {"period": {0: 3}},
        {"metric": "cityblock"},
        {"metric": "minkowski", "metric_params": {"p": 3}},
        {"algorithm": "tree", "kernel": "biweight"},
    ],
)
def test_gradient_under_other_geometries_and_in_empty_windows(settings, degree, data):
    X, y, _, Q = data
    check(
        Regressor(bandwidth=0.8, degree=degree, alpha=0.1, **settings).fit(X, y), 2 * Q
    )


def test_gradient_with_gaps_in_the_keys_and_more_features_than_rows(rng):
    X, Q = rng.normal(size=(2, 5, 9))
    X[0, 0] = np.nan
    check(Regressor(bandwidth=3, degree=1, alpha=0.1).fit(X, rng.normal(size=5)), Q)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "boxcar"}, "boxcar"),
        ({"kernel": np.cosh}, "callable"),
        ({"n_neighbors": 3}, "n_neighbors"),
        ({"metric": "chebyshev"}, "metric"),
        ({}, "gap"),
    ],
)
def test_no_derivative_is_said_clearly(settings, message, data):
    X, y, _, Q = data
    Q[0, 0] = 0 if settings else np.nan
    with pytest.raises(ValueError, match=f"no derivative.*{message}"):
        Regressor(bandwidth=1, **settings).fit(X, y).predict_gradient(Q)


def test_a_parabola_through_two_points_is_their_line():
    x, Q = np.repeat(np.arange(5.0), 4)[:, None], np.array([[1.25], [2.6]])
    model = Regressor("tricube", 1, degree=2).fit(x, 2 * x[:, 0])
    assert_allclose(model.predict(Q), 2 * Q[:, 0])
    assert_allclose(model.predict_gradient(Q), 2)


@pytest.mark.parametrize(("degree", "alpha"), [(0, 0), (1, 0), (1, 0.4), (2, 0.4)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"span": 0.5},
        {"kernel": "tricube", "span": 0.6},
        {"kernel": "tricube", "span": 1.5},
    ],
)
def test_numeric_slopes_beside_a_category_and_under_a_span(
    settings, degree, alpha, data
):
    X, y, w, Q = data
    X[:, 1], Q[:, 1] = X[:, 1].round(), Q[:, 1].round()
    X[::9, 1] = np.nan
    model = Regressor(
        bandwidth=[0.9, 1.2, 2],
        degree=degree,
        alpha=alpha,
        categorical_features=[1],
        **settings,
    )
    slopes = model.fit(X, y, w).predict_gradient(Q)
    assert np.isnan(slopes[:, 1]).all()
    for j, step in zip((0, 2), 1e-6 * np.eye(3)[::2]):
        assert_allclose(
            slopes[:, j],
            (model.predict(Q + step) - model.predict(Q - step)) / 2e-6,
            atol=1e-6,
        )
