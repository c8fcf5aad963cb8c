import inspect
import pickle
import pickletools
from importlib import import_module

import pytest
import skops.io
from numpy.testing import assert_array_equal

from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonImputer as Imputer
from sklearn_nw import NadarayaWatsonProjection as Projection
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw import kernels
from sklearn_nw.dask import DaskNadarayaWatsonRegressor as DaskRegressor


def assert_only_public_names(payload):
    names = [arg for _, arg, _ in pickletools.genops(payload) if isinstance(arg, str)]
    assert not [name for name in names if name.startswith("sklearn_nw._")]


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
def test_source_is_found_and_every_protocol_names_public_paths(kind):
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")
    for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
        payload = pickle.dumps(kind(n_jobs=2), protocol)
        assert_only_public_names(payload)
        assert repr(pickle.loads(payload)) == repr(kind(n_jobs=2))


class Subclass(Regressor):
    pass


def test_a_users_subclass_keeps_its_type(data):
    assert type(pickle.loads(pickle.dumps(Subclass().fit(*data[:2])))) is Subclass


def test_calibration_is_stored_once_it_is_computed(data, capsys):
    X, y, w, Q = data
    model = Regressor(degree=1, verbose=1).fit(X, y, w)
    before = model.predict_interval(Q), model.predict_quantiles(Q, [0.2, 0.7])
    payload = pickle.dumps(model)
    assert_only_public_names(payload)
    assert "leave-one-out error" in capsys.readouterr().out
    loaded = pickle.loads(payload)
    assert_array_equal(loaded.predict_interval(Q), before[0])
    assert_array_equal(loaded.predict_quantiles(Q, [0.2, 0.7]), before[1])
    assert "leave-one-out error" not in capsys.readouterr().out


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_skops_names_the_public_class_and_reads_the_private_name(kind, data):
    X, y, _, Q = data
    model, public = kind().fit(X, y > 0), f"sklearn_nw.{kind.__name__}"
    payload = skops.io.dumps(model)
    assert_array_equal(skops.io.loads(payload, [public]).predict(Q), model.predict(Q))
    assert pickle.loads(pickle.dumps(kind)) is kind
    # Files of format 2 name the class by the module that defines it.
    module = f"sklearn_nw._estimators.{kind.__name__[14:].lower()}"
    assert getattr(import_module(module), kind.__name__) is kind
