"""An option's name means the same in any letter case."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

import sklearn_nw as nw
from sklearn_nw.dask import DaskNadarayaWatsonRegressor

REGRESSOR, CLASSIFIER = nw.NadarayaWatsonRegressor, nw.NadarayaWatsonClassifier


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (REGRESSOR, {"kernel": "tricube", "bandwidth": "scott", "on_empty": "mean"}),
        (REGRESSOR, {"kernel": "dot_product", "algorithm": "brute"}),
        (REGRESSOR, {"bandwidth": "loo_shared", "metric": "cityblock"}),
        (REGRESSOR, {"bandwidth": "loo", "degree": 1, "alpha": "auto", "span": "loo"}),
        (REGRESSOR, {"bandwidth": "silverman", "degree": 1, "alpha": "loo"}),
        (REGRESSOR, {"categorical_features": "auto", "time_feature": "auto"}),
        (CLASSIFIER, {"kernel": "exponential", "class_weight": "balanced"}),
        (nw.AttentionRegressor, {"loss": "poisson", "max_iter": "auto"}),
        (nw.NadarayaWatsonProjection, {"target": "regression"}),
        (nw.NadarayaWatsonImputer, {"kernel": "gaussian", "bandwidth": "loo"}),
        (DaskNadarayaWatsonRegressor, {"bandwidth": "loo", "time_feature": "auto"}),
    ],
)
def test_options_in_any_case_give_the_same_model(kind, options, data):
    X, y, _, Q = data
    if kind is nw.NadarayaWatsonImputer:
        Q[:, 0] = np.nan

    def answers(spell):
        model = kind(**{k: spell(v) if v == str(v) else v for k, v in options.items()})
        model.set_params(**{k: 0 for k in model.get_params() if k == "random_state"})
        model.fit(X, y > 0.5 if is_classifier(model) else y**2)
        methods = "predict_proba", "predict", "transform"
        return next(getattr(model, m) for m in methods if hasattr(model, m))(Q)

    assert_array_equal(answers(str.title), answers(str.lower))


def test_so_do_the_options_of_methods_and_refusals(data):
    X, y, _, Q = data
    model = REGRESSOR(bandwidth=1).fit(X, y)
    for kind in ("prediction", "simultaneous"):
        assert_array_equal(
            model.predict_interval(Q, kind=kind.upper()),
            model.predict_interval(Q, kind=kind),
        )
    with pytest.raises(ValueError, match="gives no class"):
        CLASSIFIER(on_empty="NaN").fit(X, y > 0)


def test_a_column_that_is_called_auto_can_be_the_time(rng):
    X = pd.DataFrame({"Auto": np.arange(60.0)})
    model = REGRESSOR(bandwidth=2, time_feature="Auto").fit(X, rng.normal(size=60))
    assert np.isfinite(model.summary().forward_score)
