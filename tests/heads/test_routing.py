"""Attention through clusters, against the full sum and the rule written out."""

import pickle
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_friedman1

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw._heads import clusters, routes
from sklearn_nw._heads.attention import Attention, summed_columns, with_norms
from sklearn_nw._heads.clusters import Clusters, Route, RoutedAttention, k_means_labels
from sklearn_nw._heads.model import HeadsModel
from sklearn_nw._utils.threads import Workers
from sklearn_nw._weights.exclusion import LeaveGroupOut, LeaveSelfOut
from tests.estimators.test_pickle import assert_only_public_names


@pytest.fixture
def small_clusters(monkeypatch):
    """Route from 201 keys on, through clusters of about 20."""
    monkeypatch.setattr(routes, "_OPEN_KEYS", 100)
    monkeypatch.setattr(clusters, "_LEAST_SIZE", 20)


def with_full_sums(model):
    model, fit = copy(model), model._model.fit
    heads = tuple(replace(head, route=None) for head in fit.heads)
    fit = replace(fit, heads=heads, precision="float64")
    model._model = HeadsModel(model._state.training, fit)
    return model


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
    kernel = np.exp(-np.sqrt(np.where(opened, squares, closed) + 0.7**2))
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
    parts = with_norms(keys), summed_columns(weights, values), log_sink
    route = Route(labels, n_open)
    routed = RoutedAttention(
        Clusters(labels, parts[0].__getitem__), *parts[1:], route=route
    )
    a = written_out(keys, keys, weights, labels, n_open, stays, log_sink)
    found = routed.means(keys, left_out, Workers())
    assert_allclose(found, a @ values, atol=1e-9)
    if not left_out:
        assert_allclose(routed.weights(keys), a, atol=1e-12)
    if n_open == 6:
        assert_allclose(found, Attention(*parts).means(keys, left_out, Workers()))
    if n_open == 6 and leaves != "self":
        nearest = np.where(stays, cdist(keys, keys), np.inf).min(axis=1)
        for each in (routed, Attention(*parts)):
            assert_allclose(each.nearest(keys, left_out, Workers()), nearest, atol=1e-5)


@pytest.mark.parametrize("n_rows", [200, 201, 1500])
def test_predictions_use_the_weights_that_are_shown(n_rows, small_clusters):
    (X, y), (Q, t) = (
        make_friedman1(n, 6, noise=0.5, random_state=n) for n in (n_rows, 500)
    )
    model = AttentionRegressor(2, max_iter=20).fit(X, y)
    assert (model._model.fit.heads[0].route is None) == (n_rows == 200)
    a, found = model.attention_weights(Q), model.predict(Q)
    assert_allclose(model.predict_trend(Q) + a @ (y - model.predict_trend(X)), found)
    assert_allclose(model.top_rows(Q, 1)[0][:, 0], a.max(axis=1))
    assert_allclose([model.predict([q])[0] for q in Q[:5]], found[:5], rtol=1e-10)
    full = with_full_sums(model).predict(Q)
    assert np.linalg.norm(found - t) == pytest.approx(np.linalg.norm(full - t), 0.005)
    payload = pickle.dumps(model)
    assert_only_public_names(payload)
    assert_array_equal(pickle.loads(payload).predict(Q), found)
    filters = list(warnings.filters)
    again = AttentionRegressor(2, max_iter=20, n_jobs=2).fit(X[::-1], y[::-1])
    assert_array_equal(again.predict(Q), found)
    assert warnings.filters == filters


def test_more_clusters_are_opened_where_few_would_lose(
    small_clusters, monkeypatch, rng
):
    monkeypatch.setattr(routes, "_OPEN_KEYS", 1)
    X = rng.random((2500, 4))
    y = np.sin(8 * X).prod(axis=1)
    model, Q, t = (
        AttentionRegressor(1, max_iter=30).fit(X[500:], y[500:]),
        X[:500],
        y[:500],
    )
    route = model._model.fit.heads[0].route
    assert 1 < route.n_open < route.labels.max()
    errors = [np.linalg.norm(m.predict(Q) - t) for m in (model, with_full_sums(model))]
    assert errors[0] == pytest.approx(errors[1], 0.005)


def test_no_subject_reaches_itself_through_a_closed_cluster(small_clusters, rng):
    subject = np.arange(1200) // 200
    X = rng.normal(0, 3, (6, 3))[subject] + rng.normal(size=(1200, 3))
    model = AttentionClassifier(2, max_iter=10).fit(X, subject % 2, groups=subject)
    left_out = [m._model.loo_predict(Workers()) for m in (model, with_full_sums(model))]
    assert_allclose(*left_out, atol=0.05)


def test_keys_that_coincide_do_not_crowd_a_cluster(small_clusters, rng):
    keys = rng.normal(size=(2000, 2)) * (np.arange(2000) > 1500)[:, None]
    sizes = np.bincount(k_means_labels(with_norms(keys)))
    assert 0 < sizes.min() <= sizes.max() <= 60
    X = rng.integers(0, 3, (900, 1))
    model = AttentionRegressor(1, max_iter=5).fit(X, X[:, 0] + rng.normal(0, 0.1, 900))
    assert_allclose(model.predict([[0], [1], [2]]), [0, 1, 2], atol=0.03)
