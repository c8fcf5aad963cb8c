import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.base import clone

from sklearn_nw import AttentionRegressor
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.datasets import make_sine_trend
from tests.formula import column, inside
from tests.memory import traced
from tests.stored import stored


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_std_matches_the_scatter_of_repeated_fits(degree, rng):
    x, Q = rng.beta(1, 2, (600, 1)), column(0.1, 0.5, 0.8)
    w = rng.uniform(0.5, 2, 600)
    Y = x + (0.5 + x) * rng.normal(size=(600, 300))
    mean, std = (
        Regressor(bandwidth=0.06, degree=degree)
        .fit(x, Y, w)
        .predict(Q, return_std=True)
    )
    assert_allclose(std.mean(axis=1), mean.std(axis=1), rtol=0.15)
    assert (np.diff(std.mean(axis=1)) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
def test_prediction_band_follows_noise_along_a_feature_that_the_mean_ignores(
    degree, rng
):
    X = rng.random((7000, 2))
    y = 3 * X[:, 0] + rng.normal(0, 0.1 + 0.9 * X[:, 1])
    interval = (
        Regressor(degree=degree).fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    )
    for third in range(3):
        assert (
            0.85
            < inside(y[1000:], interval)[(3 * X[1000:, 1]).astype(int) == third].mean()
            < 0.96
        )


@pytest.mark.slow
def test_a_gap_in_a_weak_feature_keeps_the_local_noise(rng):
    X = rng.random((4000, 2))
    y = 3 * X[:, 0] + 0.1 * X[:, 1] + rng.normal(0, 0.1 + X[:, 0] ** 2)
    model, Q = Regressor().fit(X[:1000], y[:1000]), X[1000:] * [1, np.nan]
    held = inside(y[1000:], model.predict_interval(Q))
    for half in (Q[:, 0] < 0.5, Q[:, 0] > 0.5):
        assert 0.84 < held[half].mean() < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
@pytest.mark.parametrize("seed", range(2))
def test_a_gap_keeps_the_noise_that_the_other_features_show(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((6000, 2))
    y = rng.normal(3 * X[:, 1], np.where(X[:, 0] > 0.85, 3, 0.1))
    model, Q, t = kind().fit(X[:1500], y[:1500]), X[1500:], y[1500:]
    noisy = Q[:, 0] > 0.87
    whole, gapped = (model.predict_interval(Q[noisy] * [1, k]) for k in (1, np.nan))
    assert inside(t[noisy], gapped).mean() > 0.8
    assert np.diff(gapped).mean() >= np.diff(whole).mean()
    # Without the feature that tells the noise, a query may be noisy or not.
    assert inside(t, model.predict_interval(Q * [np.nan, 1])).mean() > 0.87


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.integers(0, 10**6),
    st.sampled_from([Regressor(), Regressor(degree=1), AttentionRegressor(2)]),
    st.permutations(range(3)),
)
def test_on_average_less_information_never_narrows_an_interval(seed, model, order):
    rng = np.random.default_rng(seed)
    X, (effects, on_noise) = rng.normal(size=(600, 3)), rng.integers(0, 2, (2, 3))
    y = rng.normal(np.sin(X) @ effects, 0.3 * np.exp(np.tanh(X) @ on_noise / 2))
    model, Q = clone(model).fit(X[:300], y[:300]), X[300:]
    widths = [np.diff(model.predict_interval(Q)).mean()]
    for feature in order:
        Q[:, feature] = np.nan
        widths.append(np.diff(model.predict_interval(Q)).mean())
    # A feature that tells nothing moves the width by a few percent either way.
    assert (widths > 0.95 * np.maximum.accumulate(widths)).all()


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("model", [Regressor(degree=1), AttentionRegressor()], ids=str)
def test_a_point_mass_at_either_end_is_a_bound(model, sign, rng):
    X = rng.random((2800, 2))
    y = sign * np.minimum(rng.normal(80 + X @ [25, 10], 3), 100) + 200
    model, Q = clone(model).fit(X[:800], y[:800]), np.r_[X[800:], [[3, 3]]]
    ends = model.predict_interval(Q)
    assert 0.88 < inside(y[800:], ends[:-1]).mean() < 0.97
    if isinstance(model, AttentionRegressor):
        others = model.predict(Q)
    else:
        others = model.predict_interval(Q, kind="confidence")
    assert (sign * (ends - 200)).max() == (sign * (others - 200)).max() == 100


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
@pytest.mark.parametrize("n_rows", [80, 300])
def test_a_query_far_from_a_point_mass_does_not_reach_it(kind, n_rows, rng):
    x = rng.normal(size=(n_rows, 1))
    y = rng.normal(50 + 50 * x[:, 0], 3).clip(0)
    near, far = kind().fit(x, y).predict_interval([[-1.3], [0.5]])
    assert near[0] == 0
    assert_allclose(far, [70, 80], atol=8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
def test_a_set_price_may_still_rise_later(kind):
    days = np.arange(200.0)[:, None]
    model = kind(time_feature=0).fit(days, 10 + days[:, 0] // 20)
    within, later = model.predict_interval([[190], [260]])
    assert within[1] == 19 < later[1]


@pytest.mark.slow
def test_a_gap_that_the_heads_have_learned_does_not_widen_their_interval(rng):
    X, gaps = rng.normal(size=(1200, 3)), rng.random(1200) < 0.3
    y = rng.normal(np.where(gaps, 3, X[:, 0]) + X[:, 1], 0.5)
    X[gaps, 0] = np.nan
    model = AttentionRegressor().fit(X[:800], y[:800])
    ends = model.predict_interval(X[800:][gaps[800:]])
    assert np.diff(ends).mean() == pytest.approx(2 * 1.645 * 0.5, rel=0.3)


@pytest.mark.slow
def test_small_tables_allow_for_the_widths_that_were_tuned_on_them(rng):
    held = []
    for X in rng.normal(size=(12, 540, 12)):
        y = X[:, 0] + rng.normal(size=540)
        model = Regressor().fit(X[:40], y[:40])
        held.append(inside(y[40:], model.predict_interval(X[40:])).mean())
    assert np.mean(held) > 0.87


def test_copied_rows_do_not_narrow_the_band():
    X, y = make_sine_trend(100, random_state=0)
    twice = Regressor().fit(np.r_[X, X], np.r_[y, y])
    assert_allclose(
        twice.predict_interval(X), Regressor().fit(X, y).predict_interval(X)
    )


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_confidence_band_allows_for_bias(degree):
    grid, hits = np.linspace(0, 5, 50), []
    for seed in range(25):
        model = Regressor(degree=degree).fit(*make_sine_trend(200, random_state=seed))
        interval = model.predict_interval(grid[:, None], 0.95, "confidence")
        assert inside(model.predict(grid[:, None]), interval).all()
        hits.append(inside(2 * np.sin(grid) + grid, interval))
    assert 0.91 < np.mean(hits) < 0.995


@pytest.mark.slow
@pytest.mark.parametrize("degree", [0, 1])
def test_quantiles_recover_a_skewed_law(degree, rng):
    x, levels, q = rng.random(6000), [0.9, 0.1, 0.5], column(0.2, 0.8)
    y = 2 * x + (1 + x) * rng.exponential(size=6000)
    model = Regressor(degree=degree).fit(x[:, None], y)
    assert_allclose(
        model.predict_quantiles(q, levels),
        2 * q + (1 + q) * stats.expon.ppf(levels),
        0.12,
    )
    assert_allclose(
        model.predict_quantiles(q, 0.5), model.predict_quantiles(q, levels)[:, 2]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 2},
        {"kernel": "boxcar", "bandwidth": 0.3},
        {"kernel": "constant", "n_neighbors": 3},
        {"kernel": "tricube", "span": 0.4, "degree": 1},
        {"metric": "precomputed"},
        {"metric": "nan_euclidean", "period": {0: 5}},
    ],
)
def test_shapes_order_and_invariances(settings, data):
    X, y, w, Q = data
    Q[0], w[:2] = 1e3, 0
    if settings.get("metric") == "precomputed":
        X, Q = cdist(X, X), cdist(Q, X)
    else:
        Q[1, 1] = np.nan

    def results(model):
        quantiles = model.predict_quantiles(Q, np.linspace(0.01, 0.99, 9))
        bands = [
            model.predict_interval(Q, kind=kind)
            for kind in ("prediction", "confidence")
        ]
        return [model.predict(Q, return_std=True)[1], quantiles, *bands]

    Y = np.c_[y, np.full(len(y), 7)]
    model = Regressor(**settings).fit(X, Y, w)
    first = results(model)
    assert [r.shape for r in first] == [(15, 2), (15, 2, 9), (15, 2, 2), (15, 2, 2)]
    assert (first[0][:, 0] > 0).all()
    assert not first[0][:, 1].any()
    assert all((np.diff(result) >= 0).all() for result in first[1:])
    for other in (
        pickle.loads(pickle.dumps(model)),
        Regressor(**settings).fit(X, Y, 1000 * w),
    ):
        for result, expected in zip(results(other), first):
            assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_noise_is_learned_on_demand_and_in_bounded_memory(rng):
    X, y = rng.normal(size=(6000, 2)), rng.normal(size=6000)
    model = Regressor(bandwidth=2).fit(X, y)
    assert not stored(model)["computed"]
    with traced() as memory:
        model.predict(X, return_std=True)
        model.predict_quantiles(X[:2000], 0.5)
        model.predict_gradient(X[:2000])
    assert memory.peak < 50e6


def test_bad_requests_are_named(data):
    X, y, _, Q = data
    model = Regressor().fit(X, y)
    for level in (0, 1, 90, -0.1, np.nan, "high", [], [[0.5]]):
        with pytest.raises(ValueError, match="coverage"):
            model.predict_interval(Q, level)
        with pytest.raises(ValueError, match="quantiles"):
            model.predict_quantiles(Q, level)
    with pytest.raises(ValueError, match="kind"):
        model.predict_interval(Q, kind="credible")
    with pytest.warns(UserWarning, match="60 independent rows cannot calibrate"):
        model.predict_interval(Q, 0.999)
    with pytest.raises(ValueError, match="one distinct training row"):
        Regressor().fit(X[:1], y[:1]).predict(Q, return_std=True)


def test_bands_stay_sensible_beyond_the_data(rng):
    x, Q = rng.random((300, 1)), column(1.02, 1.1, 1.2, 1.5)
    y = np.sin(6 * x[:, 0]) + rng.normal(0, 0.2, 300)
    band = Regressor().fit(x, y).predict_interval(Q, kind="confidence")
    assert (np.diff(np.ptp(band, axis=1)) > 0).all()
    assert np.diff(band[:3]).max() < np.ptp(y)
    line = Regressor(bandwidth=0.06, degree=1).fit(x, y)
    assert (
        np.diff(line.predict_interval(Q))[:, 0]
        > 2 * line.predict(Q, return_std=True)[1]
    ).all()


@pytest.mark.slow
@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
def test_scattered_gaps_are_covered_even_if_features_stood_in_for_each_other(
    kind, copies, rng
):
    X = rng.normal(size=(1600, 8))
    if copies:  # either of the first two is enough, so only both together are missed
        X[:, 1] = X[:, 0] + rng.normal(0, 0.05, 1600)
    y = X[:, 0] + X[:, 1] + np.sin(X[:, 2]) + rng.normal(0, 0.2, 1600)
    Q = np.where(rng.random((1000, 8)) < 0.3, np.nan, X[600:])
    model, both = kind().fit(X[:600], y[:600]), np.isnan(Q[:, :2]).all(axis=1)
    alone = pickle.loads(pickle.dumps(model)).predict_interval(Q[:20])
    interval = model.predict_interval(Q)
    assert_allclose(interval[:20], alone)
    held = inside(y[600:], interval)
    assert 0.86 < held.mean() < 0.94 and held[both].mean() > 0.78


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [Regressor(), Regressor(degree=1), AttentionRegressor(2, max_iter=5)]
    ),
    st.integers(10, 96),
)
def test_an_interval_is_two_quantiles_which_never_cross(seed, model, percent):
    rng = np.random.default_rng(seed)
    X, Q = rng.normal(size=(200, 2)), rng.normal(0, 2, (30, 2))
    Q[:3, 0], y = np.nan, rng.poisson(np.exp(X[:, 0])) - seed % 2
    levels = [(100 - percent) / 200, 0.5, (100 + percent) / 200]
    model = clone(model).fit(X, y)
    quantiles = model.predict_quantiles(Q, levels)
    interval = model.predict_interval(Q, percent / 100)
    assert_array_equal(interval, quantiles[:, ::2])
    assert (np.diff(quantiles) >= 0).all()


def test_even_noise_gives_the_conformal_quantiles_of_literal_refits(rng):
    """One flat window has one size, so the scores are the residuals, rescaled."""
    y, levels = rng.exponential(size=99) - 5, np.array([0.104, 0.504, 0.904])
    model = Regressor(bandwidth=np.inf).fit(np.zeros((99, 1)), y)
    residuals = np.array([y[i] - np.delete(y, i).mean() for i in range(99)])
    sizes = np.abs(residuals)
    others = [
        (98 * np.delete(sizes, i).mean() + 3 * sizes.mean()) / 101 for i in range(99)
    ]
    scores = np.sort(residuals / others)[np.ceil(100 * levels - 0.5).astype(int) - 1]
    expected = y.mean() + sizes.mean() * scores
    assert_allclose(model.predict_quantiles([[0]], levels)[0], expected, rtol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Regressor, AttentionRegressor])
def test_tails_follow_a_skew_that_changes_with_the_estimate(kind, rng):
    x = rng.uniform(-1, 1, (6000, 1))
    y = 10 * x[:, 0] + np.sign(x[:, 0]) * (rng.exponential(size=6000) - 1)
    low, high = kind().fit(x[:1500], y[:1500]).predict_interval(x[1500:]).T
    for side in (x[1500:, 0] < -0.4, x[1500:, 0] > 0.4):
        for outside in (y[1500:] < low, y[1500:] > high):
            assert 0.02 < outside[side].mean() < 0.085


@pytest.mark.slow
def test_new_patterns_of_gaps_do_not_grow_the_model_for_ever(rng):
    X = rng.normal(size=(100, 14))
    model = Regressor(bandwidth=3).fit(X, X.sum(axis=1))

    def ask():
        Q = np.where(rng.random((400, 14)) < 0.5, np.nan, 0.0)
        return model.support(Q), model.predict_interval(Q)

    tracemalloc.start()
    held = []
    for _ in range(4):
        ask()
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.15 * held[1]


@pytest.mark.slow
def test_one_subject_at_the_edge_does_not_blow_up_the_interval_beyond_it(rng):
    subject, effects = np.arange(30).repeat(8), rng.normal(0, 0.6, 30)
    effects[-1] = 0.9
    X = rng.normal(subject, 0.03)[:, None]
    model = AttentionRegressor().fit(X, rng.normal(20 + effects[subject], 0.08))
    # The subjects alone need a width of 2.
    assert 1.5 < np.ptp(model.predict_interval([[30.0]])) < 11
