"""Programs with given bandwidths must keep the answers of the first release.

`released_programs.json` holds what commit ec30e4d returned for each.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sklearn_nw as nw
from sklearn_nw import NadarayaWatsonRegressor as Regressor
from sklearn_nw.dask import DaskNadarayaWatsonRegressor

X = np.sin(np.arange(180.0) ** 2).reshape(60, 3)
Y = X[:, 0] + X[:, 1] ** 2 + 0.2 * np.cos(np.arange(60.0) ** 3)
W, Q = 1 + np.arange(60) % 3, X[:4] * 0.8
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(60) % 7 == 6, np.nan, X[:, 0]),
        "town": list("abc") * 20,
        "day": pd.date_range("2025-01-01", periods=60, tz="UTC"),
    }
)
SETTINGS = {
    "gaussian": {},
    "line": {"degree": 1},
    "ridged parabola": {"degree": 2, "alpha": 0.5},
    "loess": {"kernel": "tricube", "span": 0.6, "degree": 1},
    "neighbours": {"kernel": "exponential", "n_neighbors": 5},
    "cityblock": {"metric": "cityblock", "kernel": "triweight", "bandwidth": 1.5},
    "mahalanobis": {"metric": "mahalanobis"},
    "similarity": {"kernel": "dot_product"},
    "cycle": {"period": {0: 1.5}, "bandwidth": [0.2, 0.5, np.inf]},
}


def regression(settings):
    model = Regressor(**{"bandwidth": 0.6, **settings}).fit(X, Y, W)
    return np.r_[
        model.predict(Q), model.loo_predict()[:4], model.attention_weights(Q)[:, 0]
    ]


def table(degree):
    widths = [0.5, 0.7, pd.Timedelta(days=20)]
    return Regressor(bandwidth=widths, degree=degree).fit(TABLE, Y).predict(TABLE[:4])


PROGRAMS = {
    **{name: lambda s=s: regression(s) for name, s in SETTINGS.items()},
    "table": lambda: table(0),
    "table, line": lambda: table(1),
    "gradient": lambda: Regressor(bandwidth=0.5).fit(X, Y).predict_gradient(Q),
    "classes": lambda: (
        nw.NadarayaWatsonClassifier(bandwidth=0.4).fit(X, Y > 0.5).predict_proba(Q)
    ),
    "smooth": lambda: nw.smooth(X[:, 0], Y, Q[:, 0], bandwidth=0.1),
    "causal": lambda: nw.smooth(range(60), Y, bandwidth=3, causal=True)[:9],
    "dask": lambda: DaskNadarayaWatsonRegressor("boxcar", 0.2).fit(X, Y).predict(Q),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_answers_as_it_did(name):
    released = json.loads(
        Path(__file__).with_name("released_programs.json").read_text()
    )
    assert_allclose(PROGRAMS[name](), released[name], rtol=0, atol=1e-10)
