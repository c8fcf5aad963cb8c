"""A model's weights on the caller's rows: all of them, or the largest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._training.model import Model
from .._utils.arrays import Array, even_slices
from .._utils.threads import Workers
from .._utils.validation import check_fits_in_memory
from .._weights.keys import Queries


def row_weights(
    model: Model, queries: Queries, workers: Workers
) -> Iterator[tuple[slice, Array]]:
    """Yield the weights on the rows, for a few queries at a time."""
    training = model.training
    blocks = even_slices(len(queries), 2**21 // len(training.weights))
    for some, _ in workers.each(blocks):
        on_keys = model.key_weights(queries.take(some), workers.quiet())
        yield some, on_keys[:, training.key_of_row] * training.share_of_key


def attention_weights(model: Model, X: Any, workers: Workers) -> Array:
    shape = X.shape[0], len(model.training.weights)
    way_out = "Ask for a few queries at a time, or use top_rows."
    check_fits_in_memory("attention_weights", shape, 1, way_out)
    result = np.empty(shape)
    for some, weights in row_weights(model, model.queries(X), workers):
        result[some] = weights
    return result


def top_rows(
    model: Model, X: Any, n_rows: int, workers: Workers
) -> tuple[Array, Array]:
    if n_rows > (most := len(model.training.weights)):
        raise ValueError(f"n_rows={n_rows} must be at most the {most} training rows.")
    top = np.empty((X.shape[0], n_rows))
    indices = np.empty((X.shape[0], n_rows), dtype=np.intp)
    for some, weights in row_weights(model, model.queries(X), workers):
        best = np.sort(np.argpartition(-np.abs(weights), n_rows - 1)[:, :n_rows])
        sizes = np.abs(np.take_along_axis(weights, best, 1))
        indices[some] = np.take_along_axis(best, np.argsort(-sizes, kind="stable"), 1)
        top[some] = np.take_along_axis(weights, indices[some], 1)
    return top, indices
