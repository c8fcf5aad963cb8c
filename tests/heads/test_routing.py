"""HeadAttention through clusters, against the full sum and the rule written out."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1

from sklearn_nw import AttentionRegressor
from sklearn_nw._heads.attention import HeadAttention, summed_columns
from sklearn_nw._heads.kernel import with_norms
from sklearn_nw._heads.routing import Clusters, Route, RoutedAttention, cluster_means
from sklearn_nw._weights.exclusion import LeaveGroupOut, LeaveSelfOut
from tests.stored import assert_only_public_names, stored, with_full_sums


def written_out(queries, keys, weights, labels, n_open, stays, log_sink):
    """Return the attention, given the share of each key that stays for each query."""
    squares, ranks = cdist(queries, keys, "sqeuclidean"), []
    closed = np.empty_like(squares)
    for own in labels == np.unique(labels)[:, None]:
        closed[:, own] = np.average(squares[:, own], 1, weights[own])[:, None]
        centre = np.average(keys[own], 0, weights[own])
        left = stays[:, own].any(axis=1)
        ranks.append(np.where(left, np.linalg.norm(queries - centre, axis=1), np.inf))
    opened = np.argsort(np.argsort(ranks, axis=0), axis=0).T[:, labels] < n_open
    kernel = np.exp(0.7 - np.sqrt(np.where(opened, squares, closed) + 0.7**2))
    a = weights * (kernel * stays + np.exp(log_sink) / weights.sum())
    return a / a.sum(axis=1, keepdims=True)


@given(
    st.integers(0, 10**6),
    st.integers(1, 6),
    st.sampled_from(["nothing", "self", "scattered groups", "whole clusters"]),
    st.sampled_from([-2.0, -30.0]),
)
def test_routed_attention_follows_its_rule(seed, n_open, leaves, log_sink):
    rng, labels = np.random.default_rng(seed), np.arange(60) % 6
    keys = rng.normal(0, 8, (6, 3))[labels] + rng.normal(size=(60, 3))
    weights, values = rng.uniform(0.1, 2, 60), rng.normal(size=(60, 2))
    left_out, stays = None, np.ones((60, 60))
    if leaves == "self":
        left_out = LeaveSelfOut.of_keys(rng.choice([0, 0.5], 60))
        np.fill_diagonal(stays, left_out.self_weight_fraction)
    elif leaves != "nothing":
        groups = labels // 2 if leaves == "whole clusters" else np.arange(60) // 7
        left_out, stays = LeaveGroupOut.of_keys(groups), groups[:, None] != groups
    table, rest = with_norms(keys), (summed_columns(weights, values), log_sink, 0.7)
    route = Route(labels, n_open, cluster_means(labels, table, weights))
    routed = RoutedAttention(Clusters(route, table.__getitem__), *rest)
    a = written_out(keys, keys, weights, labels, n_open, stays, log_sink)
    means, nearest = routed.means(keys, left_out)
    assert_allclose(means, a @ values, atol=1e-9)
    if not left_out:
        assert_allclose(routed.weights(keys), a, atol=1e-12)
    if n_open == 6:
        full = HeadAttention(table, *rest).means(keys, left_out)
        assert_allclose(full[0], means)
        expected = np.where(stays, cdist(keys, keys), np.inf).min(axis=1)
        assert_allclose([nearest, full[1]], [expected] * 2, atol=1e-5)


def route_of(model):
    return stored(model)["fit"]["heads"][0]["route"]


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [8000, 8001])
def test_predictions_use_the_weights_that_are_shown(n_rows):
    (X, y), (Q, _) = (
        make_friedman1(n, 5, noise=0.5, random_state=n) for n in (n_rows, 50)
    )
    model = AttentionRegressor(1, max_iter=4).fit(X, y)
    assert (route_of(model) is None) == (n_rows == 8000)
    a, found = model.attention_weights(Q), model.predict(Q)
    assert_allclose(model.predict_trend(Q) + a @ (y - model.predict_trend(X)), found)
    assert_allclose(model.top_rows(Q, 1)[0][:, 0], a.max(axis=1))
    assert_allclose([model.predict([q])[0] for q in Q[:5]], found[:5], rtol=1e-10)
    payload = pickle.dumps(model)
    assert_only_public_names(payload)
    assert_array_equal(pickle.loads(payload).predict(Q), found)


@pytest.mark.slow
def test_routes_lose_nothing_where_attention_does_the_work(rng):
    X = rng.random((20_500, 4))
    y = np.sin(12 * X).prod(axis=1)
    model = AttentionRegressor(1, max_iter=30).fit(X[500:], y[500:])
    assert route_of(model)["n_open"] < route_of(model)["labels"].max() / 4
    routed, full, trend = (
        np.linalg.norm(predict(X[:500]) - y[:500])
        for predict in (
            model.predict,
            with_full_sums(model).predict,
            model.predict_trend,
        )
    )
    assert routed == pytest.approx(full, 0.005)
    assert routed < 0.9 * trend


@pytest.mark.slow
def test_no_subject_reaches_itself_through_a_closed_cluster(rng):
    subject = np.arange(8100) // 450
    X = rng.normal(0, 3, (18, 3))[subject] + rng.normal(size=(8100, 3))
    model = AttentionRegressor(2, max_iter=2).fit(X, subject % 2, groups=subject)
    assert_allclose(model.loo_predict(), with_full_sums(model).loo_predict(), atol=0.05)


@pytest.mark.slow
def test_keys_that_coincide_are_routed_alike_on_any_threads_and_in_any_order(rng):
    X = rng.integers(0, 3, (9000, 1))
    y, filters = rng.normal(X[:, 0], 0.1), list(warnings.filters)
    model = AttentionRegressor(2, max_iter=2).fit(X, y)
    assert np.bincount(route_of(model)["labels"]).max() < 1300
    found = model.predict([[0], [1], [2]])
    assert_allclose(found, [0, 1, 2], atol=0.03)
    model.set_params(n_jobs=2).fit(X[::-1], y[::-1])
    assert_array_equal(model.predict([[0], [1], [2]]), found)
    assert warnings.filters == filters
