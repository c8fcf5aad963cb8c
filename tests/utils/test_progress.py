"""``verbose=1`` shows each call's progress once, from start to end."""

import re

import numpy as np
import pytest

import sklearn_nw as nw

LINE = re.compile(r"\[sklearn_nw\] (\d+)% done, \d+:\d\d:\d\d left")
ESTIMATORS = [
    nw.NadarayaWatsonRegressor(),
    nw.NadarayaWatsonRegressor(degree=1, robust_steps=2),
    nw.NadarayaWatsonClassifier(),
    nw.AttentionRegressor(max_iter=3),
    nw.AttentionClassifier(max_iter=3),
    nw.NadarayaWatsonProjection(),
    nw.NadarayaWatsonImputer(),
]
METHODS = (
    "predict predict_proba predict_trend predict_interval predict_gradient "
    "predict_contributions attention_weights top_rows support transform"
)


def shown(capsys):
    """Return the printed percentages, after checking that they rise to 100."""
    lines = capsys.readouterr().out.splitlines()
    done = [int(LINE.fullmatch(line)[1]) for line in lines]
    assert done == sorted(set(done)) and len(done) <= 10 and done[-1] == 100
    return done


@pytest.mark.slow
@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_each_call_rises_to_the_end_once_and_the_default_is_silent(model, data, capsys):
    X, y, _, Q = data
    model.set_params(verbose=0).fit(X, y > 0)
    assert not capsys.readouterr().out
    model.set_params(verbose=1).fit(X, y > 0)
    assert len(shown(capsys)) >= 3
    if isinstance(model, nw.NadarayaWatsonImputer):
        Q[::2, 0] = Q[::3, 1] = np.nan
    if isinstance(model, nw.NadarayaWatsonProjection):
        return  # its transform is one product
    for name in METHODS.split():
        if hasattr(model, name):
            getattr(model, name)(Q)
            shown(capsys)
    for name in ("loo_predict", "summary"):
        if hasattr(model, name):
            getattr(model, name)()
            shown(capsys)


def test_the_time_left_follows_the_pace_so_far(data, capsys, monkeypatch):
    X, y, _, Q = data
    model = nw.NadarayaWatsonRegressor(bandwidth=1).fit(X, y).set_params(verbose=1)
    clock = iter(range(0, 10_000, 60))
    monkeypatch.setattr("time.perf_counter", lambda: next(clock))
    model.predict_contributions(Q[:4])
    left = [line.split()[-2] for line in capsys.readouterr().out.splitlines()]
    assert left == ["0:03:00", "0:02:00", "0:01:00", "0:00:00"]
