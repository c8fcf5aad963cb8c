"""Estimators pickled in each released format must keep loading, whole.

To add a format's files, run this module. Never rewrite an older one.
"""

import lzma
import pickle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import sklearn_nw as nw
from sklearn_nw.dask import DaskNadarayaWatsonRegressor
from tests.estimators import released_heads
from tests.stored import assert_only_public_names, stored

FOLDER = Path(__file__).with_name("pickles")
RELEASED = [1, 2, 3, 4, 5]
X = np.sin(np.arange(36.0) ** 2).reshape(12, 3)
Y = X[:, 0] + X[:, 1] ** 2
TABLE = pd.DataFrame(
    {
        "size": np.where(X[:, 0] > 0.8, np.nan, X[:, 0]),
        "town": list("abc") * 4,
        "day": pd.date_range("2025-01-01", periods=12, tz="UTC"),
    }
)
LONG = np.sin(np.arange(360.0) ** 2).reshape(120, 3)
SALES = np.c_[np.arange(40) / 2, LONG[:40, 0]]
CLUMPS = X.repeat(10, axis=0) + LONG / 100
GAPS = np.where(X > 0.8, np.nan, X)
CASES = {
    "plain": (nw.NadarayaWatsonRegressor(), X, "predict"),
    "table": (nw.NadarayaWatsonRegressor(degree=1, period={0: 3}), TABLE, "predict"),
    "ranked": (
        nw.NadarayaWatsonRegressor(nw.kernels.tricube, span=0.5, metric="mahalanobis"),
        X,
        "predict",
    ),
    "sparse": (
        nw.NadarayaWatsonRegressor(),
        sparse.csr_matrix(np.tile(X, 334) * (np.arange(1002) < 3)),
        "predict",
    ),
    "classifier": (nw.NadarayaWatsonClassifier("dot_product"), X, "predict_proba"),
    "projection": (nw.NadarayaWatsonProjection(2), X, "transform"),
    "imputer": (nw.NadarayaWatsonImputer(add_indicator=True), GAPS, "transform"),
    "heads": (nw.AttentionRegressor(2), TABLE, "predict_interval"),
    "heads classifier": (nw.AttentionClassifier(2), TABLE, "predict_proba"),
    "robust groups": (
        nw.NadarayaWatsonRegressor("tricube", span="loo", robust_steps=2),
        X,
        "predict_interval",
    ),
    "correlated": (
        nw.NadarayaWatsonRegressor(bandwidth="correlated"),
        X[:, :1],
        "predict_interval",
    ),
    "ticks": (nw.NadarayaWatsonRegressor(), (1000 * X).astype("m8[ms]"), "predict"),
    "dask": (DaskNadarayaWatsonRegressor(degree=1), X, "predict"),
    "parametric": (
        nw.NadarayaWatsonRegressor(degree=1, parametric=[0]),
        X,
        "predict_gradient",
    ),
    "gaps": (nw.NadarayaWatsonRegressor(), GAPS, "predict_interval"),
    "poisson": (nw.AttentionRegressor(2, loss="poisson"), TABLE, "predict_interval"),
    "heads groups": (nw.AttentionRegressor(2), GAPS, "predict_interval"),
    "routed heads": (nw.AttentionRegressor(2), LONG, "predict"),
    "balanced classifier": (
        nw.AttentionClassifier(1, class_weight="balanced"),
        LONG,
        "predict_proba",
    ),
    "monotone forecast": (
        nw.AttentionRegressor(1, time_feature=0, monotonic_cst={1: 1}),
        SALES,
        "predict_interval",
    ),
    "later": (nw.NadarayaWatsonRegressor(time_feature=0), SALES, "predict_interval"),
    "exposure": (nw.NadarayaWatsonRegressor(), LONG, "predict_interval"),
    "subjects classifier": (nw.NadarayaWatsonClassifier(), CLUMPS, "predict_proba"),
}
# The others are asked about their own rows.
QUERIES = {
    "monotone forecast": SALES + np.array([20, 0]),
    "later": SALES + np.array([20, 0]),
    "subjects classifier": CLUMPS + 0.3,
}


def fitted(name, model, rows):
    y = Y if rows.shape[0] == len(Y) else np.sin(4 * rows.prod(axis=1)) + rows[:, 0]
    y = y > 0.5 if "classifier" in name else y**2 if name == "poisson" else y
    more = {"groups": np.arange(12) // 2} if "groups" in name else {}
    if rows is SALES:
        y = np.exp(rows[:, 0] / 10 + rows[:, 1] + LONG[:40, 2] / 5)
    if name == "exposure":
        more = {"sample_weight": np.exp(3 * LONG[::-1, 0])}
        y = (y + LONG[::-1, 1] / more["sample_weight"] ** 0.5).clip(0)
    return clone(model).fit(rows, y, **more)


pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def released(version):
    payload = (FOLDER / f"format_{version}.pkl").read_bytes()
    assert_only_public_names(payload)
    return pickle.loads(payload)


@pytest.mark.slow
@pytest.mark.parametrize("version", [*RELEASED, "2_stored_again_in_3"])
def test_released_pickles_load_and_answer_as_they_did(version):
    for name, (model, expected) in released(version).items():
        fresh, rows, method = CASES[name]
        assert clone(model).get_params() == fresh.get_params()
        found = getattr(model, method)(QUERIES.get(name, rows))
        again = getattr(pickle.loads(pickle.dumps(model)), method)
        assert_allclose(again(QUERIES.get(name, rows)), found, atol=1e-12)
        if method == "predict_interval" and version != 5:
            # They are calibrated again, on twelve rows.
            lengths = [np.ptp(ends, axis=1).mean() for ends in (found, expected)]
            assert 0.5 < lengths[0] / lengths[1] < 2
            if hasattr(model, "bandwidth_") and version != 4:
                # These were symmetric, but for gaps
                whole = ~np.isnan(rows).any(axis=1)
                assert_allclose(
                    model.predict(rows[whole]), expected[whole].mean(axis=1)
                )
            continue
        # Format 1 was released with a wrong rule for queries that have gaps.
        right = slice(None)
        if version == 1 and name in ("table", "imputer"):
            right = pd.isna(rows).sum(axis=1) <= (name == "imputer")
        assert_allclose(found[right], expected[right], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASED)
def test_released_pickles_are_scored_by_their_fit_alone(version):
    for name, (model, _) in released(version).items():
        rows = CASES[name][1]
        if name in ("plain", "ticks", "robust groups"):
            again, twin = fitted(name, model, rows), pickle.loads(pickle.dumps(model))
            summary = model.set_params(bandwidth=50.0).summary()
            assert_allclose(summary.cv_score, again.summary().cv_score, atol=1e-6)
            assert_allclose(model.predict_interval(rows), twin.predict_interval(rows))
        if name in ("heads", "heads groups"):
            assert ("too few rows were held out" in repr(model.summary())) == (
                version == 2
            )
        if name == "routed heads":
            for head in stored(model)["fit"]["heads"]:
                assert head["route"]["n_open"] <= head["route"]["labels"].max()


@pytest.fixture(scope="module", params=[4, 5])
def stored_heads(request):
    payload = (FOLDER / f"format_{request.param}_heads.pkl.xz").read_bytes()
    return request.param, lzma.decompress(payload)


@pytest.mark.slow
@pytest.mark.parametrize("case", [*released_heads.cases()], ids=lambda case: case[0])
def test_every_part_of_released_heads_answers_as_it_did(case, stored_heads):
    (name, _, X, y, Q), (version, payload) = case, stored_heads
    model, expected = pickle.loads(payload)[name]
    later = np.asarray("date" in Q and Q.date > X.date.max()) | np.zeros(len(Q), bool)
    later &= version == 4  # since then, the forecast is stored too
    for each in (model, pickle.loads(pickle.dumps(model))):
        answers = released_heads.answers(each, Q)
        for what, found in answers.items():
            assert_allclose(
                found[~later], expected[what][~later], atol=1e-8, err_msg=what
            )
    if later.any():  # the forecast is learned again, much as in a new fit
        fresh = released_heads.answers(clone(model).fit(X, y), Q)["predict"]
        assert_allclose(answers["predict"][later], fresh[later], rtol=0.08, atol=0.1)
    if hasattr(model, "predict_interval"):
        assert (np.diff(model.predict_interval(Q, 0.8)) > 0).all()


if __name__ == "__main__":
    # Routes need thousands of rows, which would make the files large.
    with patch.multiple("sklearn_nw._heads.routing", OPEN_KEYS=20, _LEAST_SIZE=10):
        found, heads = {}, {}
        for name, (model, rows, method) in CASES.items():
            model = fitted(name, model, rows)
            found[name] = model, getattr(model, method)(QUERIES.get(name, rows))
    version = model.__getstate__()["_format"]
    for name, model, rows, y, Q in released_heads.cases():
        few = {"OPEN_KEYS": 20 if name == "routed" else 4000, "_LEAST_SIZE": 10}
        with patch.multiple("sklearn_nw._heads.routing", **few):
            heads[name] = model.fit(rows, y), released_heads.answers(model, Q)
    with open(FOLDER / f"format_{version}.pkl", "xb") as file:
        pickle.dump(found, file, protocol=4)
    with lzma.open(FOLDER / f"format_{version}_heads.pkl.xz", "xb") as file:
        pickle.dump(heads, file, protocol=4)
