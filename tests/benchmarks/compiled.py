"""What the extra ``fast`` gains over the same code without it.

Each version runs in a process of its own. They take turns, so that a slow spell of the
machine hits them alike.
"""

import pickle
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

import sklearn_nw as nw

from .measure import header, row, seconds
from .wide_suite import CLASSES, REGRESSION, has_classes, wide_table

ROOT = Path(__file__).parents[2]


def default_fit():
    X, y = make_friedman1(4000, 12, noise=1, random_state=0)
    return seconds(nw.NadarayaWatsonRegressor(n_jobs=-1).fit, X, y, repeat=8)


def credit():
    """Return the seconds to predict and to explain."""
    X, y = wide_table("credit_data")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.iloc[order], np.asarray(y)[order]
    model = nw.AttentionClassifier(random_state=0, n_jobs=-1).fit(X[:2984], y[:2984])
    Q = X[2984:]
    predicting = seconds(model.predict_proba, Q, repeat=20)
    return predicting, seconds(model.predict_contributions, Q[:100], repeat=3)


def wide_fit(name):
    X, y = wide_table(name)
    kind = nw.AttentionClassifier if has_classes(name) else nw.AttentionRegressor
    model = kind(random_state=0, n_jobs=-1)
    return len(y), seconds(model.fit, X, y, repeat=2, patience=1)


def loading():
    X, y = make_friedman1(1_000_000, 10, noise=1, random_state=0)
    stored = pickle.dumps(nw.AttentionRegressor(random_state=0, n_jobs=-1).fit(X, y))
    start, model = time.perf_counter(), pickle.loads(stored)
    return time.perf_counter() - start, seconds(model.predict, X[:1], repeat=1)


class Version:
    """A process that evaluates calls of the functions above."""

    def __init__(self, prelude=""):
        program = f"import sys; {prelude}import {__name__} as jobs; jobs.serve()"
        self.process = subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __call__(self, job, *arguments):
        pickle.dump((job, arguments), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)


def serve():
    warnings.simplefilter("ignore", nw.ReliabilityWarning)
    while sys.stdin.buffer.peek(1):
        job, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(job(*arguments), sys.stdout.buffer)
        sys.stdout.flush()


def main():
    plain, fast = versions = Version("sys.modules['numba'] = None; "), Version()
    header("Work", "Without `fast`", "With", "Ratio")

    def show(work, found):
        row(work, *(f"{each:.3g}" for each in found), f"{found[0] / found[1]:.2f}")

    turns = [[version(default_fit) for version in versions] for _ in range(3)]
    show("Default fit, 4,000 rows by 12 (s)", np.min(turns, axis=0))
    turns = [[version(credit) for version in versions] for _ in range(2)]
    predicting, explaining = np.min(turns, axis=0).T
    show("Heads, 1,470 credit rows after 2,984 (s)", predicting)
    show("Contributions of 100 of them (s)", explaining)

    header(
        "Heads' fit, a quarter of the wide suite",
        "Tables",
        "Speed with `fast` over without",
    )
    names = [*REGRESSION, *CLASSES][::4]
    found = np.array([(*plain(wide_fit, n), fast(wide_fit, n)[1]) for n in names])
    for title, chosen in ("All", found[:, 0] > 0), ("Over 2,000", found[:, 0] > 2000):
        gains = np.log(found[chosen, 1] / found[chosen, 2])
        row(title, len(gains), float(np.exp(gains.mean())))

    header("Heads of a million rows", "Loading (s)", "First prediction (s)", "Ratio")
    loaded, first = fast(loading)
    row("With `fast`", loaded, first, first / loaded)
