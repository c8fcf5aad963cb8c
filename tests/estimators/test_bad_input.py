import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nw import AttentionRegressor
from sklearn_nw import NadarayaWatsonClassifier as Classifier
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.datasets import make_sine_trend

X, y = np.array([[0.0, 0], [1, 2], [3, 1]]), np.array([0.0, 1, 1])


@pytest.mark.parametrize("estimator", [Regressor, Classifier])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "gauss"}, "Unknown kernel 'gauss'.*gaussian"),
        ({"kernel": lambda u: -u}, "kernel returned negative"),
        ({"kernel": lambda u: u * np.nan}, "kernel returned NaN"),
        ({"kernel": lambda u: 1.0}, "kernel returned weights of shape"),
        *[({"bandwidth": h}, "bandwidth") for h in (0, -1, np.nan, None, True, "best")],
        *[
            ({"bandwidth": h}, "bandwidth")
            for h in ([1], [1, 0], [[1, 1]], [1, np.nan])
        ],
        ({"bandwidth": [1, 1], "metric": "canberra"}, "bandwidth.*one number"),
        ({"bandwidth": "scott", "metric": "canberra"}, "bandwidth.*one number"),
        ({"metric": "crow"}, "metric='crow'"),
        ({"metric": "mahal"}, "full name.*'mahalanobis'"),
        ({"metric": "cosine"}, "metric='cosine'.*all zero"),
        ({"metric": "precomputed"}, "square"),
        ({"metric_params": {"q": 1}}, "metric_params"),
        ({"metric": "minkowski", "metric_params": {"p": 0}}, "metric_params"),
        ({"on_empty": "zero"}, "on_empty"),
        ({"algorithm": "fast"}, "algorithm"),
        ({"algorithm": "matmul", "kernel": "exponential"}, "matmul.*Gaussian"),
        ({"algorithm": "matmul", "metric": "cityblock"}, "matmul.*Euclidean"),
        *[({"n_neighbors": k}, "n_neighbors") for k in (0, 1.5, True)],
        *[({"span": span}, "span") for span in (1, 0.0, np.inf, "all")],
        ({"algorithm": "matmul", "span": 2}, "matmul.*span"),
        ({"algorithm": "series"}, "series.*one plain numeric feature"),
        ({"algorithm": "tree", "kernel": "constant"}, "tree.*compact"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"verbose": "yes"}, "verbose"),
    ],
)
def test_bad_settings_are_named_in_fit(estimator, settings, message):
    with pytest.raises(ValueError, match=message):
        estimator(**{"bandwidth": 1.0, **settings}).fit(X, y)


@pytest.mark.parametrize("estimator", [Regressor, Classifier])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X + [0, np.inf], y), "X contains infinity"),  # noqa: RUF005
        ((X * 1e200, y), "X.*too large"),
        ((X, [0, np.nan, 1]), "y contains NaN"),
        ((X, [0, None, 1]), "y contains N"),
        ((X, y[:2]), "inconsistent"),
        ((X, y, [1, -1, 1]), "sample_weight.*negative"),
        ((X, y, [0, 0, 0]), "sample_weight is zero"),
        ((X, y, [1, np.nan, 1]), "sample_weight contains NaN"),
        ((X, y, [1, 1]), "sample_weight has shape"),
    ],
)
def test_bad_data_is_named_and_leaves_the_earlier_fit(estimator, arguments, message):
    model = estimator().fit(X, y)
    before, unfitted = dict(vars(model)), estimator()
    for each in (model, unfitted):
        with pytest.raises(ValueError, match=message):
            each.fit(*arguments)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is before[name] for name in before)
    with pytest.raises(NotFittedError):
        unfitted.predict(X)


def test_an_interrupted_refit_leaves_the_earlier_model():
    def interrupt(u):
        raise KeyboardInterrupt

    model = Regressor(bandwidth=1).fit(X, y)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(kernel=interrupt).fit(np.c_[X, X], y)
    assert (model.predict(X) == before).all()


def test_other_refusals():
    with pytest.raises(ValueError, match="on_empty='nan'"):
        Classifier(on_empty="nan").fit(X, y)
    with pytest.raises(ValueError, match="two training rows"):
        Regressor().fit(X, y, [0, 1, 0]).loo_predict()
    with pytest.raises(ValueError, match="noise"):
        make_sine_trend(noise=-1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 3}, "degree"),
        ({"degree": 1, "alpha": -1}, "alpha"),
        ({"degree": 1, "alpha": np.nan}, "alpha"),
        ({"degree": 2}, "at most 12 features"),
        ({"degree": 1, "metric": "precomputed"}, "precomputed.*degree=0"),
    ],
)
def test_bad_polynomials_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(1 - np.eye(13), np.arange(13))


def test_several_targets_for_the_heads_name_the_wrapper_that_takes_them(data):
    X, y, _, queries = data
    model, y = AttentionRegressor(1, max_iter=2), np.c_[y, -y]
    with pytest.raises(ValueError, match=r"y has 2 targets.*MultiOutputRegressor"):
        model.fit(X, y)
    assert MultiOutputRegressor(model).fit(X, y).predict(queries).shape == (15, 2)


def test_an_object_array_from_a_column_transformer_names_set_output(data):
    X = pd.DataFrame({"size": data[1], "kind": ["a", "b"] * 30})
    scaled = make_column_transformer(
        (StandardScaler(), ["size"]), remainder="passthrough"
    )
    model = make_pipeline(scaled, Regressor())
    with pytest.raises(ValueError, match=r"set_output\(transform='pandas'\)"):
        model.fit(X, data[1])
    assert model.set_output(transform="pandas").fit(X, data[1]).score(X, data[1]) > 0.9
