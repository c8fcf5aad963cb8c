"""A model's weights on the caller's rows: all of them, or the largest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._training.model import Model
from .._utils.arrays import MEMORY_CELLS, Array, blocks
from .._utils.threads import map_tasks
from .._utils.validation import check_fits_in_memory
from .._weights.keys import Queries


def visit_row_weights(
    model: Model, queries: Queries, visit: Callable[[slice, Array], None]
) -> None:
    """Call ``visit(block, weights)`` with each block of queries' weights on rows."""
    training = model.training

    def of_block(block: slice) -> None:
        on_keys = model.key_weights(queries.take(block))
        visit(block, on_keys[:, training.key_of_row] * training.share_of_key)

    tasks = blocks(len(queries), len(training.weights), MEMORY_CELLS)
    map_tasks(of_block, tasks, threaded=False)


def attention_weights(model: Model, X: Any) -> Array:
    """Return the (queries, rows) weights."""
    shape = X.shape[0], len(model.training.weights)
    way_out = "Ask for a few queries at a time, or use top_rows."
    check_fits_in_memory("attention_weights", shape, 1, way_out)
    result = np.empty(shape)
    visit_row_weights(model, model.queries(X), result.__setitem__)
    return result


def top_rows(model: Model, X: Any, n_rows: int) -> tuple[Array, Array]:
    """Return each query's largest weights in size, and the positions of their rows."""
    if n_rows > (most := len(model.training.weights)):
        raise ValueError(f"n_rows={n_rows} must be at most the {most} training rows.")
    top = np.empty((X.shape[0], n_rows))
    indices = np.empty_like(top, dtype=np.intp)

    def keep_largest(block: slice, weights: Array) -> None:
        best = np.sort(np.argpartition(-np.abs(weights), n_rows - 1)[:, :n_rows])
        order = np.argsort(-np.abs(np.take_along_axis(weights, best, 1)), kind="stable")
        indices[block] = np.take_along_axis(best, order, 1)
        top[block] = np.take_along_axis(weights, indices[block], 1)

    visit_row_weights(model, model.queries(X), keep_largest)
    return top, indices
