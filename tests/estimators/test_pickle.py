import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import is_classifier

from sklearn_nw import AttentionClassifier, AttentionRegressor, kernels
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw._heads.gap_regression import GapRule
from sklearn_nw._smoothers.moments import Safeguards
from sklearn_nw.dask import DaskNadarayaWatsonRegressor as DaskRegressor
from tests.stored import assert_only_public_names, stored


@pytest.mark.parametrize(
    "model", [Regressor(kernels.tricube), Classifier(metric="mahalanobis")]
)
def test_round_trip_names_nothing_private(model, data):
    X, y, w, Q = data
    before = model.fit(X, y > 0, w).attention_weights(Q)
    payload = pickle.dumps(model.set_params(kernel="constant", bandwidth=9))
    assert_only_public_names(payload)
    assert_array_equal(pickle.loads(payload).attention_weights(Q), before)


def test_a_later_format_asks_for_an_upgrade():
    state = {**Regressor().__getstate__(), "_format": 99}
    with pytest.raises(ValueError, match="Upgrade"):
        Regressor().__setstate__(state)


@pytest.mark.parametrize(
    "kind", [Regressor, Classifier, Imputer, Projection, DaskRegressor]
)
def test_every_protocol_names_public_paths(kind):
    for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
        payload = pickle.dumps(kind(n_jobs=2), protocol)
        assert_only_public_names(payload)
        assert repr(pickle.loads(payload)) == repr(kind(n_jobs=2))


class Subclass(Regressor):
    pass


def test_a_users_subclass_keeps_its_type(data):
    assert type(pickle.loads(pickle.dumps(Subclass().fit(*data[:2])))) is Subclass


@pytest.mark.slow
def test_calibration_is_stored_once_it_is_computed(data):
    X, y, w, Q = data
    model = Regressor(degree=1).fit(X, y, w)
    assert not stored(model)["computed"]
    before = model.predict_interval(Q), model.predict_quantiles(Q, [0.2, 0.7])
    payload = pickle.dumps(model)
    assert_only_public_names(payload)
    loaded = pickle.loads(payload)
    assert stored(loaded)["computed"]["held_out"]["estimates"].shape == (60, 1)
    assert_array_equal(loaded.predict_interval(Q), before[0])
    assert_array_equal(loaded.predict_quantiles(Q, [0.2, 0.7]), before[1])


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_skops_names_the_public_class(kind, data):
    X, y, _, Q = data
    model, public = kind().fit(X, y > 0), f"sklearn_nw.{kind.__name__}"
    payload = skops.io.dumps(model)
    assert skops.io.get_untrusted_types(data=payload) == [public]
    assert_array_equal(skops.io.loads(payload, [public]).predict(Q), model.predict(Q))


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_skops_files_that_name_the_defining_module_load(kind, data, monkeypatch):
    """Those of format 2 do."""
    X, y, _, Q = data
    model = kind().fit(X, y > 0)
    with monkeypatch.context() as patch:
        patch.setattr(kind, "__module__", kind.fit.__module__)
        payload = skops.io.dumps(model)
    (private,) = skops.io.get_untrusted_types(data=payload)
    assert (
        private
        == f"sklearn_nw._estimators.{kind.__name__[14:].lower()}.{kind.__name__}"
    )
    assert_array_equal(skops.io.loads(payload, [private]).predict(Q), model.predict(Q))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        Regressor(degree=1, parametric=["x"], bandwidth=[1, 0.3, "9D"], alpha=0.1),
        Regressor(degree=2, bandwidth=[0.05, 1, "2D"]),
        AttentionRegressor(2, max_iter=5, loss="poisson"),
        AttentionClassifier(2, max_iter=5),
    ],
    ids=["parametric", "narrow parabola", "heads", "heads classifier"],
)
def test_no_constant_of_the_code_changes_a_stored_models_predictions(
    model, rng, monkeypatch
):
    X = pd.DataFrame({"x": rng.lognormal(size=400), "town": rng.integers(0, 9, 400)})
    X = X.astype({"town": "category"}).assign(
        day=pd.date_range("2020", periods=400, freq="2D")
    )
    y = X.x + X.town.cat.codes + rng.exponential(size=400)
    Q = pd.concat([X[:20].assign(x=2 * X.x), X[:5].assign(x=np.nan)])
    Q.iloc[10:20, 2] += pd.Timedelta(days=800)

    def answers(fitted):
        return fitted.predict_proba(Q) if is_classifier(fitted) else fitted.predict(Q)

    expected = answers(model.fit(X, y > 6 if is_classifier(model) else y))
    payload = pickle.dumps(model)
    for module in [m for name, m in sys.modules.items() if "sklearn_nw._" in name]:
        for key, value in list(vars(module).items()):
            tunable = key.isupper() and key not in ("FORMAT", "ALL", "DAY", "WEEK")
            if tunable and isinstance(value, int | float):
                monkeypatch.setattr(module, key, 2 * value)
    for record in (Safeguards, GapRule):
        doubled = tuple(2 * default for default in record())
        monkeypatch.setattr(record.__new__, "__defaults__", doubled)
    assert_allclose(answers(pickle.loads(payload)), expected, rtol=1e-7)


def leaves(plain):
    if isinstance(plain, dict):
        plain = list(plain.values())
    if type(plain) in (list, tuple):
        return [leaf for part in plain for leaf in leaves(part)]
    return [plain]


@pytest.mark.parametrize(
    "model", [Regressor(), Classifier(), Imputer(), AttentionRegressor(1, max_iter=2)]
)
def test_a_fit_is_stored_as_plain_data_and_read_back_whole(model, rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=60), "x": rng.random(60)})
    model.fit(X, rng.integers(1, 3, 60))
    if hasattr(model, "predict_quantiles"):
        model.predict_quantiles(X.assign(day=X.day + pd.Timedelta(days=9)), 0.5)
    plain = stored(model)
    kinds = {type(leaf).__module__ for leaf in leaves(plain)}
    assert kinds == {"builtins", "numpy"}
    assert_equal(stored(pickle.loads(pickle.dumps(model))), plain)
