"""The series for spans and for tables, against `cdist`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._uncertainty import lattice
from tests.formula import assert_agrees
from tests.memory import traced

POLYNOMIAL = [
    "boxcar",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "tricube",
]


def both(X, y, w=None, fast="series", **settings):
    return [
        Regressor(algorithm=name, **settings).fit(X, y, w) for name in (fast, "brute")
    ]


@pytest.mark.parametrize(("degree", "alpha"), [(0, 0), (1, 0), (2, 0), (1, 0.5)])
@pytest.mark.parametrize("kernel", POLYNOMIAL)
@pytest.mark.parametrize(("span", "decimals"), [(0.3, 12), (25, 1), (2.0, 2)])
def test_span_equals_brute(span, decimals, kernel, degree, alpha, rng):
    x, y = 1e6 + rng.lognormal(size=(300, 1)).round(decimals), rng.normal(size=(300, 2))
    x[:5], y[:5], w = x[9], y[9], rng.integers(0, 3, 300)
    Q = np.r_[x[:40], 1e6 + rng.uniform(-3, 30, (40, 1))]
    fast, brute = both(
        x, y, w, kernel=kernel, bandwidth=0.7, span=span, degree=degree, alpha=alpha
    )
    assert_agrees(fast.predict(Q), brute.predict(Q), y)
    assert_agrees(fast.loo_predict(), brute.loo_predict(), y)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["boxcar", "triweight", "tricube"])
def test_a_long_skewed_lowess_weighs_next_to_no_pairs(kernel, degree, weighed, rng):
    x, y = rng.lognormal(size=(60_000, 1)), rng.normal(size=60_000)
    fast, brute = both(
        x, y, fast="auto", kernel=kernel, bandwidth=1, span=0.3, degree=degree
    )
    answers = fast.predict(x)
    assert weighed.queries < 0.005 * len(x)
    some = np.argsort(x[:, 0])[np.r_[0:60_000:1500, -3000:0:100]]
    assert_agrees(answers[some], brute.predict(x[some]), y)


def table(rng, n, n_levels, gaps):
    X = np.c_[rng.uniform(-5, 43, n), rng.integers(0, max(n_levels, 1), n)][
        :, : 1 + bool(n_levels)
    ]
    return np.where(rng.random(X.shape) < gaps, np.nan, X)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    ("kernel", "h", "period", "n_levels"),
    [
        ("gaussian", 0.5, None, 0),
        ("tricube", 20, None, 0),
        ("gaussian", [0.8, 0.5], None, 3),
        ("gaussian", [30, 0.1], None, 40),
        ("gaussian", 0.7, {0: 24}, 3),
        ("epanechnikov", 3, {0: 24}, 0),
        *(("gaussian", h, {0: 24}, 0) for h in (0.3, 1.3, 5, 500)),
    ],
)
def test_gaps_a_category_and_a_period_equal_brute(
    kernel, h, period, n_levels, gaps, weighed, rng
):
    X, Q, y = (
        table(rng, 900, n_levels, gaps),
        table(rng, 200, n_levels and n_levels + 1, 0.1),
        rng.normal(size=900),
    )
    Q[0, 0], settings = (
        1e4,
        {"period": period, "categorical_features": [1] if n_levels else None},
    )
    fast, brute = both(X, y, rng.random(900), kernel=kernel, bandwidth=h, **settings)
    answers, left_out = fast.predict(Q), fast.loo_predict()
    assert weighed.queries < 110
    assert_agrees(answers, brute.predict(Q), y)
    assert_agrees(left_out, brute.loo_predict(), y)


@pytest.mark.parametrize("h", [0.6, [1, 0.01, 0.3, 2]])
def test_categories_in_the_product_equal_brute(h, rng):
    X, Q = (
        np.c_[
            table(rng, n, 40 + (n < 99), 0.1), table(rng, n, 3 + (n < 99), 0.1)[:, ::-1]
        ]
        for n in (300, 80)
    )
    y = rng.normal(size=300)
    fast, brute = both(X, y, fast="matmul", bandwidth=h, categorical_features=[1, 2])
    assert_agrees(fast.predict(Q), brute.predict(Q), y)
    assert_agrees(fast.loo_predict(), brute.loo_predict(), y)


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "tricube"},
        {"kernel": "boxcar"},
        {"kernel": "tricube", "span": 0.2},
    ],
)
def test_bands_equal_those_from_the_weights(settings, degree, rng):
    x, Q = rng.normal(size=(400, 1)), np.linspace(-5, 5, 60)[:, None]
    x, y = np.r_[x, x[:9]], np.resize(np.sin(x[:, 0]) + rng.normal(0, 0.3, 400), 409)
    fast, brute = both(x, y, rng.random(409), bandwidth=0.4, degree=degree, **settings)
    assert_allclose(
        *(m.predict_interval(Q, kind="confidence") for m in (fast, brute)),
        rtol=1e-6,
        atol=1e-6,
    )


def test_errors_through_knots_are_close_to_those_at_each_query(rng, monkeypatch):
    x, Q = rng.random((9000, 1)), rng.random((300, 1))
    model = Regressor(bandwidth=0.05).fit(
        x, rng.exponential(0.1 + x[:, 0]), groups=np.arange(9000) // 3
    )
    through_knots = model.predict(Q, return_std=True)[1]
    assert_allclose(model.predict(Q[:1], return_std=True)[1], through_knots[:1])
    monkeypatch.setattr(lattice, "SUBSET", np.inf)
    apart = np.abs(through_knots / model.predict(Q, return_std=True)[1] - 1)
    assert 0 < apart.max() < 0.01


@pytest.mark.slow
def test_thousands_of_classes_need_no_indicator_matrix(rng):
    X, y = rng.normal(size=(4000, 2)), np.arange(4000) // 4
    with traced() as memory:
        model = Classifier(bandwidth=0.3).fit(X, y)
        shares = model.predict_proba(X[:20])
    assert memory.peak < 20e6
    assert_allclose(
        shares,
        model.attention_weights(X[:20]).reshape(20, -1, 4).sum(axis=2),
        atol=1e-12,
    )
    X = np.c_[y[:400] + rng.normal(0, 0.1, 400), 100 * X[:400, 0]]
    assert (Classifier().fit(X, y[:400]).loo_predict() == y[:400]).mean() > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), [(1e7, 1), (-1e20, 1), (1e20, 30)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 1, "alpha": 0.1},
        {"kernel": "boxcar"},
        {"kernel": "tricube", "span": 0.05, "degree": 1},
        {"period": {0: 10}},
    ],
)
def test_huge_targets_leave_the_sums_linear_and_exact(
    settings, size, count, weighed, rng
):
    x = rng.uniform(0, 10, (30_000, 1))
    y = np.sin(x) + rng.normal(0, 0.3, (len(x), 2))
    y[np.flatnonzero(x[:, 0] < 3)[:count], 0] = size
    fast, brute = both(x, y, fast="auto", bandwidth=0.1, **settings)
    answers, left_out = fast.predict(x), fast.loo_predict()
    assert fast.algorithm_ == "series"
    assert weighed.queries < 0.01 * len(x)
    assert_allclose(answers[:200], brute.predict(x[:200]), rtol=1e-6, atol=1e-8)
    outlier = np.flatnonzero(y[:, 0] == size)[0]
    alone = brute.fit(np.delete(x, outlier, 0), np.delete(y, outlier, 0)).predict(
        x[[outlier]]
    )
    assert_allclose(left_out[outlier], alone[0], rtol=1e-6, atol=1e-8)


def test_a_smooth_peak_has_no_huge_targets(rng):
    """Its values span many orders of magnitude, but without a jump."""
    x = rng.random((20_000, 1))
    y = np.exp(-(((x[:, 0] - 0.5) / 0.03) ** 2))
    fast, brute = both(x, y, fast="auto", bandwidth=0.05)
    assert fast.algorithm_ == "series"
    assert_agrees(fast.predict(x)[:200], brute.predict(x[:200]), y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "epanechnikov", "degree": 1}, {"period": {0: 9}}]
)
def test_a_row_that_was_moved_still_leaves_out_its_own_weight(settings, rng):
    """Importances shuffle a feature, and the drift beyond the data shifts it."""
    x = rng.uniform(0, 4, (1100, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.3, 1100)
    fast, brute = both(x, y, bandwidth=0.3, **settings)
    assert_agrees(*(m.predict_interval([[4.5], [8.0]]) for m in (fast, brute)), y)
    assert_agrees(fast.summary().importances, brute.summary().importances, y)
