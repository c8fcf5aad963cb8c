"""What the heads made of one feature: its effect, and their warps of it.

The effect is Friedman's (2001) partial dependence: the mean estimate if every training
row had that value.
"""

from __future__ import annotations

import numpy as np

from .._model.background import background
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .model import HeadsModel

_ROWS = 256
"""They stand for all the training rows."""


def effects(model: HeadsModel, j: int, cells: Array, workers: Workers) -> Array:
    """Return the (cells, value columns) effects of the j-th feature that is used."""
    rows, shares = background(model.training, _ROWS)
    points = np.tile(rows, (len(cells), 1))
    points[:, j] = cells.repeat(len(rows))
    estimates = model.estimate(Queries(points), workers.quiet())
    return shares @ estimates.reshape(len(cells), len(rows), -1)


def warps(model: HeadsModel, j: int, cells: Array) -> Array:
    """Return each head's length of the cells' path, or levels' distance from 0."""
    columns = model.basis.along(j, cells)
    embedded = np.array([columns @ head["matrix"] for head in model.heads])
    if j in model.training.settings.categorical:
        return np.linalg.norm(embedded, axis=2)
    steps = np.diff(embedded, axis=1, prepend=embedded[:, :1])
    return np.linalg.norm(steps, axis=2).cumsum(axis=1)
