"""From the heads' estimates of class indicators to calibrated probabilities.

    logit_k = a g_k + b (attention on the residuals)_k + c log(attention on class k)

The three factors minimise the log loss of leave-one-out estimates, so that no part is
trusted for having seen the row. It is temperature scaling with three temperatures.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, softmax

from .._selection.descent import descend
from .._selection.search import SUBSET
from .._selection.validation_set import capped
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .model import HeadsModel

_LEAST_SHARE = 0.01
"""Added before the logarithm, so that a class with no row nearby stays possible."""

_USUAL = np.array([4.0, 4.0, 0.3])
"""Where the factors start, and stay if the rows are too few to move them."""
_PULL = np.array([0.02, 0.1, 1.0])
"""The pull toward there. It also bounds the factors where the classes separate."""


def evidence(model: HeadsModel, queries: Queries, workers: Workers) -> Array:
    """Return the three parts, of shape (queries, classes, 3)."""
    values = np.hstack([model.residuals, model.training.keys.values])
    residuals, shares = np.hsplit(model.attend(queries, values, workers), 2)
    return np.stack(
        [model.trend(queries), residuals, np.log(shares + _LEAST_SHARE)], axis=-1
    )


def learn_factors(model: HeadsModel, workers: Workers) -> Array:
    queries, keys, exclusion = model.held_out(SUBSET)
    parts = evidence(model, queries, workers)
    weights = capped(keys.weights / keys.weights.mean(), exclusion)[:, None]

    def objective(factors: Array) -> tuple[float, Array]:
        logs, apart = log_softmax(parts @ factors, axis=1), factors - _USUAL
        slopes = np.tensordot(weights * (np.exp(logs) - keys.values), parts, 2)
        return -np.sum(
            weights * keys.values * logs
        ) + _PULL @ apart**2, slopes + 2 * _PULL * apart

    return descend(objective, _USUAL, 100, 1e-12)[0]


class ClassHeadsModel(HeadsModel):
    factors: Array

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        logits = evidence(self, queries, workers) @ self.factors
        present = self.training.keys.values.any(axis=0)  # a class can have no weight
        return softmax(np.where(present, logits, -np.inf), axis=1)
