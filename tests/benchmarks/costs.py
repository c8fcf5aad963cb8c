"""Calls whose cost could run away: scattered gaps, and more columns than rows."""

import numpy as np
import pandas as pd

import sklearn_nw as nw

from .measure import header, noisy_sine, row, seconds

KINDS = nw.NadarayaWatsonRegressor, nw.AttentionRegressor


def once(work, *args):
    return seconds(work, *args, repeat=1)


def gapped(Q, share):
    return np.where(np.random.default_rng(0).random(Q.shape) < share, np.nan, Q)


def first_calls(kind):
    X, y, Q = noisy_sine(2000, 12)
    model = kind().fit(X, y + X.sum(axis=1) / 5)
    whole = once(model.support, Q[:100])
    yield once(model.support, gapped(Q[:100], 0.25)) / whole
    whole = seconds(model.predict_interval, Q[:300], repeat=2)
    for some in (gapped(Q[:300], 0.2), gapped(Q[:600], 0.2)[300:]):
        yield once(model.predict_interval, some) / whole
    X, y, _ = noisy_sine(60, 300)
    fit = once(model.fit, X, y)
    yield once(model.summary) / fit
    yield once(model.fit, *noisy_sine(60, 3000)[:2]) / fit
    codes = pd.DataFrame(np.random.default_rng(0).integers(0, 150, (600, 30)))
    few, many = (
        once(model.fit, codes.iloc[:, :n].astype("category"), noisy_sine(600, 1)[1])
        for n in (5, 30)
    )
    yield many / few


def main():
    header("Time", "Over", "Nadaraya-Watson", "Heads")
    titles = [
        ("`support`, 100 queries with a quarter missing", "a first call without gaps"),
        ("300 intervals with a fifth missing", "those without gaps"),
        ("300 more", "those without gaps"),
        ("`summary()`, 60 rows by 300", "the fit"),
        ("`fit`, 60 rows by 3,000", "300 columns"),
        ("`fit`, 600 rows by 30 categories of 150 levels", "5 categories"),
    ]
    for title, *ratios in zip(titles, *map(first_calls, KINDS)):
        row(*title, *(f"{ratio:.1f}" for ratio in ratios))
