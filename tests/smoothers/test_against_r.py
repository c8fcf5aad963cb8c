"""`r_fits.json` holds what R's ksmooth, loess and np package give on synthetic rows."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_nw import NadarayaWatsonRegressor as Regressor

R = json.loads(Path(__file__).with_name("r_fits.json").read_text())


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["source"])
def test_fit_equals_r(case):
    X, Q = (pd.DataFrame(R[side])[case["features"]] for side in ("keys", "queries"))
    model = Regressor(**case["params"]).fit(X, R["y"])
    assert_allclose(model.predict(Q), case["expected"], atol=1e-10, rtol=0)
