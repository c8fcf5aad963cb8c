"""Each part of the heads against finite differences, or against another library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from sklearn_nw._heads.additive_trend import (
    Additive,
    Design,
    _by_columns,
    _by_rows,
    fit_additive,
)
from sklearn_nw._heads.attention_learning import AttentionError
from sklearn_nw._heads.basis import Basis
from sklearn_nw._heads.embedding import Embedding
from sklearn_nw._heads.interactions import Likelihood
from sklearn_nw._heads.regression import PenalisedRegression
from sklearn_nw._heads.sample import Sample
from sklearn_nw._selection.losses import LOSSES
from sklearn_nw._training.settings import Settings

EVERY = np.arange(40)


def small_problem(rng, n_values, rows_per_subject):
    """Return rows with a number, a category and gaps, their basis, and an embedding."""
    points = np.column_stack([rng.normal(size=40), rng.integers(0, 3, 40)])
    points[::9, 0] = np.nan
    y, weights = rng.normal(size=(40, n_values)), rng.uniform(0.5, 1.5, 40)
    rows = Sample(points, y, weights, EVERY // rows_per_subject, EVERY % 4, EVERY)
    basis = Basis.of(points, Settings(categorical=(1,)), [{}, {}])
    embedding = Embedding(basis, np.ones(2), rng)
    point = embedding.start + rng.normal(0, 0.2, len(embedding.start))
    point[:2] = 0.5, -1
    return rows, basis, embedding, point


def assert_is_gradient(value_and_gradient, point):
    up, down = (
        np.array([value_and_gradient(p)[0] for p in point + step * np.eye(len(point))])
        for step in (1e-4, -1e-4)
    )
    expected = (up - down) / 2e-4
    assert np.abs(expected).max() > 1e-3
    assert_allclose(value_and_gradient(point)[1], expected, atol=2e-6)


@pytest.mark.parametrize(("n_values", "rows_per_subject"), [(1, 1), (1, 4), (3, 1)])
class TestGradients:
    def test_of_attention(self, rng, n_values, rows_per_subject):
        rows, basis, embedding, point = small_problem(rng, n_values, rows_per_subject)
        y = rows.values
        problem = AttentionError(
            rows, basis(rows.points), Additive(None, None, y, 1.1 * y), EVERY < 5
        )

        def at(parameters):
            matrix, log_sink = embedding.head(parameters)
            error, *by = problem.with_slopes(matrix, log_sink, EVERY[:20], EVERY)
            return error, embedding.chain(parameters, matrix, *by)

        assert_is_gradient(at, point)

    def test_of_the_marginal_likelihood(self, rng, n_values, rows_per_subject):
        rows, basis, embedding, point = small_problem(rng, n_values, rows_per_subject)
        columns = basis(rows.points)
        likelihood = Likelihood(rows, columns, columns[:, :4], rows.values)

        def at(parameters):
            own, logs = np.split(parameters, [-4])
            matrix = embedding.head(own)[0]
            value, by_matrix, by_logs = likelihood.value_and_slopes(matrix, logs, EVERY)
            return value, np.r_[embedding.chain(own, matrix, by_matrix, 0.0), by_logs]

        assert_is_gradient(at, np.r_[point, 0.3, -1, -0.5, -1.5])


def test_the_marginal_likelihood_is_a_normal_density(rng):
    rows, basis, embedding, point = small_problem(rng, 1, 4)
    columns, y = basis(rows.points), rows.values[:, 0]
    matrix, terms = embedding.head(point)[0], columns[:, :4]
    squares = cdist(columns @ matrix, columns @ matrix, "sqeuclidean")
    covariance = np.exp(2 * (1 - np.sqrt(1 + squares))) + 0.3 * terms @ terms.T + 1
    covariance += 0.2 * (rows.units[:, None] == rows.units) + np.diag(
        0.5 / rows.weights
    )
    scale = y @ np.linalg.solve(covariance, y) / 40
    density = multivariate_normal(cov=scale * covariance).logpdf(y)
    value = Likelihood(rows, columns, terms, rows.values).value_and_slopes(
        matrix, np.log([2, 0.3, 0.2, 0.5]), EVERY
    )[0]
    assert value == pytest.approx(-density / 20 - np.log(2 * np.pi * np.e / 40), 1e-5)


def targets(name, X, rng):
    """Return targets for a loss, as it holds them and as scikit-learn does."""
    counts = rng.poisson(np.exp(X[:, 0] / 2))
    labels = counts.clip(0, 2)
    return (np.eye(3)[labels], labels) if name == "log" else (counts[:, None], counts)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("squared_error", mean_squared_error),
        ("poisson", mean_poisson_deviance),
        ("log", lambda y, means: 2 * log_loss(y, means)),
    ],
)
def test_a_loss_equals_scikit_learns_and_has_its_slope(name, peer, rng):
    loss, (y, plain) = LOSSES[name], targets(name, rng.normal(size=(30, 1)), rng)
    scores = rng.normal(size=y.shape)
    means = loss.mean(scores)
    assert loss.value(scores, y).sum(axis=1).mean() == pytest.approx(peer(plain, means))
    assert_allclose(loss.mean(loss.link(means)), means)

    def at(flat):
        some = flat.reshape(y.shape)
        return loss.value(some, y).sum(), loss.slope(some, y).ravel()

    assert_is_gradient(at, scores.ravel())


@pytest.mark.parametrize("name", LOSSES)
def test_refits_equal_literal_refits(name, rng):
    X, w = rng.normal(size=(400, 3)), rng.uniform(0.5, 1.5, 400)
    (y, plain), kept = targets(name, X, rng), np.arange(400)[:, None] % 5 != [0, 1]
    # The constant column is long, so its penalty is as slight as an intercept's.
    refits = PenalisedRegression(
        np.c_[X, np.full(400, 100.0)], y, w, kept, LOSSES[name]
    )
    means = refits.loss.mean(refits.scores(refits.solve(20.0)))
    for j, seen in enumerate(kept.T):
        peer = {
            "squared_error": Ridge(20),
            "poisson": PoissonRegressor(alpha=20 / w[seen].sum()),
            "log": LogisticRegression(C=1 / 20),
        }[name].fit(X[seen], plain[seen], w[seen])
        expected = getattr(peer, "predict_proba", peer.predict)(X).reshape(y.shape)
        assert_allclose(means[:, j], expected, rtol=0.01, atol=0.005)


@pytest.mark.parametrize("n_columns", [38, 39, 200])
def test_refits_on_more_columns_than_rows(n_columns, rng):
    X, y, kept = (
        rng.normal(size=(19, n_columns)),
        rng.normal(size=(19, 1)),
        EVERY[:19] > 3,
    )
    refits = PenalisedRegression(
        X, y, np.ones(19), kept[:, None], LOSSES["squared_error"]
    )
    peer = Ridge(5, fit_intercept=False).fit(X[kept], y[kept, 0] - y[kept].mean())
    found = refits.on_given_columns(refits.solve(5.0))
    assert_allclose(found[:, 0, 0], peer.coef_, atol=1e-4)


def test_the_dual_gives_the_posterior_of_the_normal_equations(rng):
    problem = rng.normal(size=(9, 14)), rng.normal(size=(9, 2)), np.arange(9) / 4
    variances = rng.uniform(0.1, 2, 14)
    dual, primal = (by(*problem)(variances) for by in (_by_rows, _by_columns))
    for ours, theirs in zip(
        [*dual[:3], dual.leverage()], [*primal[:3], primal.leverage()]
    ):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("n_features", [2, 30])
def test_the_additive_trend_leaves_rows_out_as_literal_refits_do(n_features, rng):
    rows, basis, _, _ = small_problem(rng, 1, 1)
    points = np.c_[rows.points, rng.normal(size=(40, n_features - 2))]
    basis = Basis.of(points, Settings(categorical=(1,)), [{}] * n_features)
    columns, w = basis(points), rows.weights
    y = rows.values + columns[:, :5].sum(axis=1, keepdims=True)
    trend = fit_additive(columns, Design.of(basis), y, w)
    terms, peer = columns @ trend.to_terms, Ridge(1, fit_intercept=False)
    fitted = peer.fit(terms, y[:, 0], w).predict(terms)
    assert_allclose((columns @ trend.coefficients)[:, 0], fitted, atol=1e-4)
    left_out = [
        peer.fit(terms, y[:, 0], w * (i != EVERY)).predict(terms)[i] for i in EVERY
    ]
    assert_allclose((y - trend.left_out_residuals)[:, 0], left_out, atol=1e-4)
