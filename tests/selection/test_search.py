import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._selection import local_linear, per_feature, projection
from sklearn_nw.datasets import make_sine_trend
from tests import formula
from tests.formula import column

RULES = ["loo", "loo_shared", "scott", "silverman"]


def loo_errors(x, y, kernel, widths):
    """The leave-one-out error at each width; an empty window takes the nearest."""
    gaps = np.abs(x - x.T)
    others = 1 - np.eye(len(y))
    nearest = y[np.where(others, gaps, np.inf).argmin(axis=1)]
    weights = formula.KERNELS[kernel](gaps / widths[:, None, None]) * others
    totals = weights.sum(axis=2)
    fits = np.where(totals > 1e-300, weights @ y / np.maximum(totals, 1e-300), nearest)
    return ((fits - y) ** 2).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", sorted(set(formula.KERNELS) - {"epanechikov"}))
def test_search_comes_within_two_percent_of_a_fine_grid(kernel):
    for seed in range(20):
        X, y = make_sine_trend(random_state=seed)
        found = Regressor(kernel).fit(X, y).bandwidth_
        assert 0 < found[0] < np.inf
        best = loo_errors(X, y, kernel, np.geomspace(0.01, 20, 400)).min()
        assert loo_errors(X, y, kernel, found)[0] <= 1.02 * best, seed


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel", ["gaussian", "epanechnikov", "exponential", "boxcar"]
)
def test_useless_features_are_ignored_whatever_the_units(kernel, rng):
    X = rng.normal(size=(300, 4))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 300)
    model = Regressor(kernel).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.9
    assert model.feature_importances_[0] > 0.8
    assert_allclose(model.feature_importances_.sum(), 1)
    moved = X * [1, 1000, 1e-6, 1] + [0, 0, 0, 1e4]
    other = Regressor(kernel).fit(moved[:200], 1e-5 * y[:200] + 3)
    assert_allclose((other.predict(moved) - 3) * 1e5, model.predict(X), atol=1e-6)


@pytest.mark.parametrize("bandwidth", RULES)
def test_row_order_does_not_matter_and_the_bandwidth_reproduces(bandwidth, data, rng):
    X, y, w, Q = data
    order = rng.permutation(len(y))
    model = Regressor(bandwidth=bandwidth).fit(X, y, w)
    shuffled = Regressor(bandwidth=bandwidth).fit(X[order], y[order], w[order])
    assert_allclose(shuffled.bandwidth_, model.bandwidth_, rtol=1e-12)
    again = Regressor(bandwidth=model.bandwidth_).fit(X, y, w)
    assert_array_equal(again.predict(Q), model.predict(Q))
    assert hasattr(model, "feature_importances_") == (bandwidth == "loo")
    assert isinstance(model.bandwidth_, float) == (bandwidth == "loo_shared")


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [Regressor, Classifier])
@pytest.mark.parametrize("n_features", [1, 3])
def test_copied_rows_do_not_collapse_the_bandwidth(estimator, n_features, rng):
    X = rng.normal(size=(200, n_features))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.5, 200)
    y = y > 0 if estimator is Classifier else y
    plain = estimator().fit(X, y).bandwidth_
    assert_allclose(estimator().fit(np.r_[X, X], np.r_[y, y]).bandwidth_, plain)
    assert_allclose(estimator().fit(X, y, np.full(200, 1000)).bandwidth_, plain)


@pytest.mark.parametrize("weight", [1, 0.001])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_discrete_data_keeps_its_rates(kernel, weight, rng):
    x = np.repeat(np.arange(5), 200)
    y = rng.random(1000) < np.array([0.1, 0.9, 0.1, 0.9, 0.1])[x]
    model = Regressor(kernel).fit(x[:, None], y, np.full(1000, weight))
    observed = y.reshape(5, 200).mean(axis=1)
    assert_allclose(model.predict(column(*range(5))), observed, atol=0.05)


def test_xor_is_learned(rng):
    X = rng.integers(0, 2, (100, 2))
    y = X[:, 0] ^ X[:, 1]
    assert Classifier().fit(X, y).score(X, y) == 1
    assert Regressor().fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("kernel", ["gaussian", "boxcar"])
@pytest.mark.parametrize("bandwidth", RULES)
def test_no_spread_gives_the_mean(bandwidth, kernel):
    model = Regressor(kernel, bandwidth).fit(column(2, 2, 2), [1, 2, 6])
    assert_allclose(model.predict(column(2, -50, 9)), 3)


def test_rounding_noise_and_one_outlier_do_not_mislead(data, rng):
    X, y, _, Q = data
    noise = rng.choice([0.3, 0.1 + 0.2], len(X))
    assert Regressor().fit(np.c_[X, noise], y).bandwidth_[3] == np.inf
    plain = Regressor().fit(X, y).predict(Q)
    strayed = Regressor().fit(np.r_[X, [[1e9, 0, 0]]], np.r_[y, 0]).predict(Q)
    assert np.abs(strayed - plain).mean() < 0.1


def test_targets_count_equally_whatever_their_units(data):
    X, y, _, _ = data
    Y = np.c_[y, X[:, 2] ** 2, np.ones(len(y))]
    scaled = Regressor().fit(X, Y * [1e6, 1, 5]).bandwidth_
    assert_allclose(scaled, Regressor().fit(X, Y).bandwidth_, rtol=1e-6)


def test_rules_of_thumb(data):
    X, y, _, _ = data
    sigma = X.std(axis=0, ddof=1)
    robust = np.minimum(
        sigma, np.ptp(np.percentile(X, [25, 75], axis=0), axis=0) / 1.349
    )

    def width(*settings):
        return Regressor(*settings).fit(X, y).bandwidth_

    assert_allclose(width("gaussian", "scott"), sigma * 60 ** (-1 / 7))
    assert_allclose(width("gaussian", "silverman"), robust * 75 ** (-1 / 7))
    # In three dimensions the parabola's variance is 1/7 along each axis.
    assert_allclose(
        width("epanechnikov", "scott"), sigma * 60 ** (-1 / 7) * 7**0.5, 1e-3
    )
    tied = Regressor(bandwidth="silverman").fit(column(*[7] * 9, 8), np.arange(10))
    assert_allclose(tied.bandwidth_, 0.1**0.5 * 7.5**-0.2)


CATEGORY, CYCLE = {"categorical_features": [2]}, {"period": {0: 2.5}}


@pytest.mark.parametrize(
    ("module", "model", "gaps"),
    [
        (projection, Projection(2), 0),
        (per_feature, Classifier(**CATEGORY), 0.15),
        *(
            (per_feature, Regressor(**kinds), gaps)
            for kinds in ({}, CATEGORY, CYCLE, CATEGORY | CYCLE)
            for gaps in (0, 0.15)
        ),
        *(
            (local_linear, Regressor(degree=1, **kinds), gaps)
            for kinds in ({}, CATEGORY)
            for gaps in (0, 0.15)
        ),
    ],
)
def test_analytic_gradient_equals_finite_differences(
    module, model, gaps, data, rng, monkeypatch
):
    X, y, w, _ = data
    X[:, 2] = X[:, 2].round()
    X[rng.random(X.shape) < gaps] = np.nan
    seen = []

    def compare(objective, start, *args, **options):
        point = start + np.linspace(-0.3, 0.4, len(start))
        numeric = approx_fprime(point, lambda p: objective(p)[0], 1e-7)
        seen.append((objective(point)[1], numeric))
        return start

    monkeypatch.setattr(module, "descend", compare)
    model.fit(X, y.round() if isinstance(model, Classifier) else np.c_[y, y**2], w)
    assert_allclose(*seen[-1], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("listed", [None, [1, 2]])
def test_useless_discrete_features_are_ignored_beside_a_sharp_one(listed, rng):
    X = np.c_[rng.random(800), rng.integers(0, 2, 800), rng.integers(0, 3, 800)]
    y = np.sin(20 * X[:, 0]) + rng.normal(0, 0.2, 800)
    assert Regressor(categorical_features=listed).fit(X, y).bandwidth_[1:].min() > 0.7


@pytest.mark.parametrize("settings", [{}, {"degree": 1}, {"robust_steps": 1}])
def test_a_span_learned_from_one_row_predicts_it(settings):
    model = Regressor("tricube", span="loo", **settings).fit([[0.0]], [1.0])
    assert_allclose(model.predict(column(0, 5)), 1)


@pytest.mark.slow
def test_the_classifier_does_as_well_as_the_width_with_the_least_log_loss(rng):
    x = rng.normal(size=(300, 1))
    y = rng.random(300) < 1 / (1 + np.exp(-4 * x[:, 0]))

    def left_out_loss(width):
        weights = np.exp(-0.5 * ((x - x.T) / width) ** 2) * (1 - np.eye(300))
        return log_loss(y, (weights @ y / weights.sum(axis=1)).clip(0, 1))

    width = min(np.geomspace(0.05, 2, 60), key=left_out_loss)
    Q = rng.normal(size=(20_000, 1))
    t = rng.random(20_000) < 1 / (1 + np.exp(-4 * Q[:, 0]))
    learned, best = (
        log_loss(t, Classifier(bandwidth=h).fit(x, y).predict_proba(Q))
        for h in ("loo", width)
    )
    assert learned < 1.02 * best


@pytest.mark.slow
def test_classes_that_separate_get_no_extreme_probabilities():
    X, y = load_wine(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    shares = cross_val_predict(Classifier(), X, y, cv=folds, method="predict_proba")
    assert log_loss(y, shares) < 0.2


def test_a_rare_class_is_held_out_whole_and_weighed_back(rng):
    X, y = rng.normal(size=(3000, 2)), np.arange(3000) < 60
    rows = (
        Classifier(bandwidth=1)
        .fit(X, y)
        ._fitted_model()
        .training.validation.with_log_loss()
    )
    few = rows.holding_out(500)
    rare = few.targets[:, 1] > 0
    assert (len(rare), rare.sum()) == (500, 60)
    assert few.shares[rare].sum() == pytest.approx(0.02, rel=0.15)
