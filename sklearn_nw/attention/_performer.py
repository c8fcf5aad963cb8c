"""Attention in linear time, by the Performer's features (Choromanski et al., 2021).

``exp(q·k)`` is the mean over normal ``ω`` of ``exp(ω·q - |q|²/2) exp(ω·k - |k|²/2)``.
So each ``ω`` first attends to the keys, and each query then attends to the ``ω``.
"""

from __future__ import annotations

import numpy as np

from .._utils.arrays import TINY, Array, even_slices
from .._utils.sums import Sums, exponentiate, merged
from ._softmax import Batch, Operands, attend, hide_future

_CHUNK, _CAUSAL_CHUNK = 512, 128
"""The tokens in a step. A causal chunk weighs all its pairs, so it is shorter."""


def orthogonal_features(
    count: int, size: int, generator: np.random.RandomState
) -> Array:
    """Draw standard normal rows that are orthogonal within each block of ``size``."""
    axes, triangles = np.linalg.qr(
        generator.normal(size=(-(-count // size), size, size))
    )
    # Without these signs the directions would not be uniform.
    axes *= np.sign(np.einsum("bii->bi", triangles))[:, None, :]
    lengths = np.sqrt(generator.chisquare(size, count))
    return axes.swapaxes(1, 2).reshape(-1, size)[:count] * lengths[:, None]


def performer(operands: Operands, scale: float, features: Array, causal: bool) -> Array:
    """Return attention under the random ``features``, of shape (features, size)."""
    n_queries, n_keys = operands.query.shape[-2], operands.key.shape[-2]
    root = abs(scale) ** 0.5

    def query_logits(batch: Batch, rows: slice) -> Array:
        return (
            operands.query[(*batch, rows)] * (root if scale > 0 else -root) @ features.T
        )

    def key_logits(batch: Batch, columns: slice) -> Array:
        key = operands.key[(*batch, columns)] * root
        return key @ features.T - (key**2).sum(axis=-1, keepdims=True) / 2

    def summary(batch: Batch, columns: slice) -> Sums:
        """Return each feature's attention on a slice of the keys."""
        return attend(
            key_logits(batch, columns).swapaxes(-1, -2),
            operands.value[(*batch, columns)],
        )

    def through(state: Sums, batch: Batch, rows: slice) -> Sums:
        """Return the queries' attention on the features' summaries."""
        return attend(
            query_logits(batch, rows) + state.log_mass[..., None, :], state.means()
        )

    def within(batch: Batch, rows: slice) -> Sums:
        """Return causal attention among the tokens of one chunk."""
        left = exponentiate(query_logits(batch, rows).astype(float))
        right = exponentiate(key_logits(batch, rows).astype(float))
        overlap = left.weights @ right.weights.swapaxes(-1, -2)
        logits = np.log(overlap.clip(TINY)) + np.expand_dims(left.log_scale, -1)
        logits += np.expand_dims(right.log_scale, -2)
        hide_future(logits, rows, rows)
        return attend(logits, operands.value[(*batch, rows)])

    def work(batch: Batch, _: slice) -> Array:
        parts, state, done = [], None, 0
        if not causal:
            state = merged(
                summary(batch, columns) for columns in even_slices(n_keys, _CHUNK)
            )
        for rows in even_slices(min(n_queries, n_keys) * causal, _CAUSAL_CHUNK):
            sums, latest = within(batch, rows), summary(batch, rows)
            if state is not None:
                sums = sums.merge(through(state, batch, rows))
                latest = state.merge(latest)
            parts.append(sums.means())
            state, done = latest, rows.stop
        assert state is not None
        for rest in even_slices(n_queries - done, _CHUNK):
            parts.append(
                through(
                    state, batch, slice(done + rest.start, done + rest.stop)
                ).means()
            )
        return np.concatenate(parts, axis=-2)

    batches = (
        operands.batches(max(n_queries, n_keys) * len(features)) if n_queries else []
    )
    return operands.compute([(batch, slice(None)) for batch in batches], work)
