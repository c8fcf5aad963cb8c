"""Both implementations of the sum, against the formula written out."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from sklearn_nw._softmax import compiled, tiled
from sklearn_nw._softmax.scores import Mask, Scores


@pytest.fixture(scope="module", params=["numpy", "compiled"])
def server(request):
    """Give a function from a float type to what sums in it."""
    if request.param == "numpy":
        return lambda dtype: tiled
    return cache(lambda dtype: compiled.Loop(np.dtype(dtype), cache=True))


SIZES = st.sampled_from([1, 2, 7, 31, 32, 33, 63, 64, 65, 130, 300])


@st.composite
def problems(draw, roots=(0.0, 0.7)):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n_queries, n_keys, depth = draw(SIZES), draw(SIZES), draw(st.integers(1, 9))
    dtype, root = draw(st.sampled_from("fd")), draw(st.sampled_from(roots))
    left = rng.uniform(0.5, 3, (n_queries, depth)).astype(
        dtype, draw(st.sampled_from("CF"))
    )
    right = rng.uniform(1, 3, (2 * n_keys, depth)).astype(dtype)[::2]
    fraction = rng.choice([0, 0.3, 1], (n_queries, n_keys), p=[0.2, 0.1, 0.7])
    fraction[draw(st.integers(0, n_queries - 1))] *= draw(st.booleans())
    cells = tuple(rng.permutation(np.argwhere(fraction < 1)).T)
    columns = rng.normal(size=(n_keys, draw(st.integers(1, 9)))).astype(dtype)
    columns.flags.writeable = False
    return Scores(left, right, Mask(*cells, fraction[cells]), root), fraction, columns


def formula(scores, fraction):
    """Return the highest scores, and the weights under them."""
    products = scores.left.astype(float) @ scores.right.T.astype(float)
    logs = products
    if scores.least_root:
        logs = -np.sqrt(products.clip(scores.least_root**2))
    top = np.max(logs, axis=1, where=fraction > 0, initial=-np.inf)
    return top, np.exp((logs - top[:, None]).clip(max=0)) * fraction


def tolerance(scores):
    return {"atol": 1e-12 if scores.left.dtype == float else 5e-4, "rtol": 1e-12}


@given(problems())
def test_sums_follow_the_formula(server, problem):
    scores, fraction, columns = problem
    server = server(columns.dtype)
    top, weights = formula(scores, fraction)
    sums, some = server.sums(scores, columns, columns[:, :2]), np.isfinite(top)
    assert_allclose(sums.totals, weights @ columns, **tolerance(scores))
    assert_allclose(sums.squares, weights**2 @ columns[:, :2], **tolerance(scores))
    assert_allclose(sums.log_scale[some], top[some], **tolerance(scores))
    assert not sums.totals[~some].any()


@given(problems(roots=[0.0]))
def test_slopes_follow_the_formula_both_ways(server, problem):
    scores, fraction, columns = problem
    server = server(columns.dtype)
    _, weights = formula(scores, fraction)
    by_totals = np.cos(np.add.outer(range(len(weights)), range(columns.shape[1])))
    expected = weights * (by_totals @ columns.T)
    slopes = server.differentiated(scores, columns)[1](by_totals / 10)
    assert_allclose(
        slopes @ scores.right, expected @ scores.right / 10, **tolerance(scores)
    )
    assert_allclose(
        slopes.T @ scores.left, expected.T @ scores.left / 10, **tolerance(scores)
    )


@pytest.mark.parametrize(("dtype", "lowest"), [("d", -490), ("f", -60)])
def test_every_weight_has_nearly_all_its_digits(server, dtype, lowest):
    left, right = (
        np.linspace(lowest, 0, 9999, dtype=dtype)[:, None],
        np.eye(2, 1, dtype=dtype),
    )
    found = server(dtype).sums(Scores(left, right), right, None).totals[:, 0]
    expected = np.exp(left[:, 0].astype(float))
    assert (abs(found / expected - 1) < (4 - left[:, 0]) * np.finfo(dtype).eps).all()


def test_scores_of_any_size_merge_across_tiles(server, rng):
    left, right = (
        1e3 * rng.normal(size=(300, 2)),
        np.sort(rng.normal(size=(3000, 2)), 0),
    )
    sums = server(float).sums(Scores(left, right), np.ones((3000, 1)), None)
    assert_allclose(sums.log_mass, logsumexp(left @ right.T, axis=1), atol=1e-9)


def test_the_callers_arrays_stay_as_they_were(server, rng):
    arrays = rng.random((3, 70, 4))
    before = arrays.copy()
    server(float).differentiated(Scores(*arrays[:2]), arrays[2])[1](arrays[0]) @ arrays[
        1
    ]
    assert_array_equal(arrays, before)
