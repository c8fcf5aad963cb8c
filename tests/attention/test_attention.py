import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from sklearn_nw.attention import performer_attention as performer
from sklearn_nw.attention import scaled_dot_product_attention as exact
from tests.memory import traced


@given(
    seed=st.integers(0, 99),
    lengths=st.sampled_from([(1, 1), (5, 9), (9, 5), (300, 600)]),
    leading=st.sampled_from([((), ()), ((3,), ()), ((2, 3), (2, 1))]),
    masking=st.sampled_from([None, "boolean", "additive"]),
    causal=st.booleans(),
    scale=st.sampled_from([None, -0.3, 3000]),
    top_k=st.sampled_from([None, 1, 3]),
)
def test_exact_equals_the_softmax(
    seed, lengths, leading, masking, causal, scale, top_k
):
    rng, (n, m) = np.random.default_rng(seed), lengths
    q, k = rng.normal(size=(*leading[0], n, 4)), rng.normal(size=(*leading[1], m, 4))
    v, seen = rng.normal(size=(*leading[1], m, 2)), rng.random((n, m)) < 0.7
    bias = np.where(seen, rng.normal(size=(n, m)) * (masking == "additive"), -np.inf)
    logits = q @ k.swapaxes(-1, -2) * (scale or 0.5) + (bias if masking else 0)
    if causal:
        logits = np.where(np.tri(n, m, dtype=bool), logits, -np.inf)
    if top_k:
        logits[logits < np.sort(logits)[..., [-min(top_k, m)]]] = -np.inf
    alive = np.isfinite(logits).any(axis=-1, keepdims=True)
    expected = alive * softmax(np.where(alive, logits, 0), axis=-1) @ v
    mask = {None: None, "boolean": seen, "additive": bias}[masking]
    result = exact(q, k, v, attn_mask=mask, is_causal=causal, scale=scale, top_k=top_k)
    assert_allclose(result, expected, atol=1e-10)


@pytest.mark.parametrize("attend", [exact, performer])
@pytest.mark.parametrize("causal", [False, True])
def test_float32_stays_and_huge_logits_give_a_mean(attend, causal, rng):
    q, k, v = rng.normal(size=(3, 2, 200, 4)).astype(np.float32)
    result = attend(100 * q, 100 * k, 0 * v + 3, is_causal=causal)
    assert result.dtype == np.float32
    assert_allclose(result, 3, rtol=1e-5)
    assert attend(q[:, :0], k, v).shape == (2, 0, 4)
    assert not attend(q, k[:, :0], v[:, :0]).any()


@pytest.mark.slow
@pytest.mark.parametrize("attend", [exact, performer])
def test_memory_is_linear(attend, rng):
    q, k, v = rng.normal(size=(3, 6000, 8))
    with traced() as memory:
        attend(q, k, v, is_causal=True)
    assert memory.peak < 8 * 6000**2 / 4


@pytest.mark.slow
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("scale", [None, -0.2])
def test_performer_converges_to_exact(causal, scale, rng):
    q, k, v = 0.6 * rng.normal(size=(3, 2, 300, 8))
    options = {"is_causal": causal, "scale": scale}
    truth = exact(q, k, v, **options)
    errors = [
        np.linalg.norm(
            performer(q, k, v, n_features=n, random_state=0, **options) - truth
        )
        for n in (10, 200, 8000)
    ]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.1 * np.linalg.norm(truth)


def test_causal_performer_equals_performer_on_each_prefix(rng):
    q, (k, v) = rng.normal(size=(320, 4)), rng.normal(size=(2, 300, 4))
    result = performer(q, k, v, is_causal=True, random_state=1)
    for i in (0, 99, 100, 250, 319):
        assert_allclose(
            result[[i]], performer(q[[i]], k[: i + 1], v[: i + 1], random_state=1)
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"query": np.ones(4)}, "query must"),
        ({"query": np.ones((2, 3, 5))}, "same, non-empty last axis"),
        ({"query": np.ones((7, 3, 4))}, "leading axes"),
        ({"value": np.ones((2, 6, 4))}, "same length"),
        ({"key": np.full((3, 4), np.nan)}, "key contains NaN"),
        ({"attn_mask": np.ones((3, 2), bool)}, "attn_mask has shape"),
        ({"attn_mask": np.ones((3, 3), int)}, "attn_mask must"),
        ({"attn_mask": np.full((3, 3), np.nan)}, "attn_mask must"),
        ({"top_k": 0}, "top_k"),
        ({"scale": np.inf}, "scale"),
        ({"scale": 1e308}, "overflowed"),
    ],
)
def test_bad_input_is_named(changes, message):
    arrays = dict.fromkeys(["query", "key", "value"], np.ones((2, 3, 4)))
    with pytest.raises(ValueError, match=message):
        exact(**{**arrays, **changes})


def test_float32_takes_a_float64_mask_as_float64_does(rng):
    arrays = rng.normal(size=(3, 4, 5))
    mask = np.zeros((4, 4))
    mask[0], mask[1] = np.finfo(float).min, -1e9
    single = exact(*arrays.astype("f4"), attn_mask=mask)
    assert single.dtype == "f4"
    assert_allclose(single, exact(*arrays, attn_mask=mask), atol=1e-5)


def test_a_mask_that_only_poses_as_an_array_is_refused(rng):
    class CausalBias(np.ndarray):
        __torch_function__ = None

    for mask in (np.zeros((4, 4)).view(CausalBias), np.ma.masked_equal(np.eye(4), 1)):
        with pytest.raises(ValueError, match="attn_mask"):
            exact(*rng.normal(size=(3, 2, 4, 5)), attn_mask=mask)
