import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from sklearn_nw._utils.sums import Sums, exponentiate, merged


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([1, 100, 1e6]))
def test_partial_sums_merge_into_the_softmax(seed, n_parts, scale):
    rng = np.random.default_rng(seed)
    logits, values = scale * rng.normal(size=(4, 12)), rng.normal(size=12)
    logits[:, 1:][rng.random((4, 11)) < 0.3] = -np.inf
    parts = []
    for keys in np.array_split(rng.permutation(12), n_parts):
        tile = exponentiate(logits[:, keys])
        columns = np.c_[np.ones(len(keys)), values[keys]]
        parts.append(Sums(tile.log_scale, tile.weights @ columns))
    assert_allclose(merged(parts).means()[:, 0], softmax(logits, axis=1) @ values)


def test_masked_keys_get_exactly_no_weight():
    for dtype in (np.float32, np.float64):
        logits = np.tile(np.array([[0, -np.inf], [-np.inf, -np.inf]], dtype), 20)
        assert (exponentiate(logits).weights == np.tile([[1, 0], [0, 0]], 20)).all()
