import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.attention import scaled_dot_product_attention
from sklearn_nw.kernels import Similarity
from tests.formula import refits


@pytest.mark.parametrize("k", [None, 4])
def test_dot_product_kernel_is_transformer_attention(k, data):
    X, y, _, Q = data
    model = Regressor("dot_product", 3**0.25, n_neighbors=k).fit(X, y)
    expected = scaled_dot_product_attention(Q, X, y[:, None], top_k=k)[:, 0]
    assert_allclose(model.predict(Q), expected)
    assert_allclose(model.loo_predict(), refits(model, X, y))


def test_temperature_and_gradient(data):
    X, y, w, Q = data
    model = Regressor("dot_product", 0.7).fit(X, y, w)
    assert_allclose(
        model.attention_weights(Q), softmax(Q @ X.T / 0.49 + np.log(w), axis=1)
    )
    slopes = [
        model.predict(Q + step) - model.predict(Q - step) for step in 1e-6 * np.eye(3)
    ]
    assert_allclose(model.predict_gradient(Q), np.transpose(slopes) / 2e-6, atol=1e-6)
    assert_allclose(model.predict(1e9 * Q), y[(Q @ X.T).argmax(axis=1)])


def test_rbf_similarity_is_the_gaussian_kernel_and_learns_its_width(data):
    X, y, _, Q = data
    kernel = Similarity(lambda A, B: rbf_kernel(A, B, gamma=0.5))
    for kind, target in ((Regressor, y), (Classifier, y > 0)):
        learned = kind(kernel).fit(X, target)
        assert_allclose(
            learned.bandwidth_,
            kind(bandwidth="loo_shared").fit(X, target).bandwidth_,
            0.03,
        )
        given = kind(kernel, learned.bandwidth_).fit(X, target)
        same = kind(bandwidth=learned.bandwidth_).fit(X, target)
        assert_allclose(
            given.attention_weights(Q), same.attention_weights(Q), atol=1e-12
        )
    assert (np.diff(Regressor(kernel).fit(X, y).predict_interval(Q)) > 0).all()


def test_gaussian_on_a_learned_map_is_attention_with_a_bias_on_the_keys(data):
    X, y, _, Q = data
    projection = Projection().fit(X, y)
    keys, queries = projection.transform(X), projection.transform(Q)
    bias = -0.5 * (keys**2).sum(axis=1)
    expected = scaled_dot_product_attention(
        queries, keys, y[:, None], attn_mask=bias, scale=1
    )
    assert_allclose(
        Regressor(bandwidth=1).fit(keys, y).predict(queries), expected[:, 0]
    )


def test_no_similar_key_is_an_empty_window():
    model = Regressor(Similarity(lambda A, B: A == B.T)).fit([[0], [0], [1]], [1, 3, 8])
    assert_allclose(model.predict([[0], [5]]), [2, 4])


@pytest.mark.parametrize(
    "settings",
    [
        {"span": 3},
        {"degree": 1},
        {"metric": "cosine"},
        {"period": {0: 1}},
        {"categorical_features": [0]},
        {"bandwidth": "scott"},
        {"bandwidth": [1, 1, 1]},
        {"algorithm": "tree"},
        {"kernel": Similarity(lambda A, B: A @ B.T)},
    ],
)
def test_what_needs_a_distance_is_refused(settings, data):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Regressor(**{"kernel": "dot_product", **settings}).fit(*data[:2])
