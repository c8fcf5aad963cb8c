"""One head's map from the basis to its queries and keys: ``e(x) = basis(x) @ W``.

    W = exp(head's scale + feature's scale + column's scale) × pattern,  beside  mixing

In the pattern, a number's ramps all rise along one axis, which makes a monotone warp.
Each level, Fourier term and gap has a direction of its own. The mixing axes are free
combinations of all columns. A monotone feature is left out of both.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag

from .._utils.arrays import ROUNDING, Array, ratio
from .basis import Basis, Part

LEAST_LOG_SINK = -30.0
"""Beside a sink of at least this, weights that underflow in float32 are negligible."""

_LEVEL_AXES = 6
"""The most axes for one category. More separate its levels better, and cost time."""

_LEVEL_LENGTH = 0.4
"""The initial length of a level's or a gap's direction. A number's range is 1."""
_MIXED_AXES = 8
"""The axes that combine the features freely."""
_MOST_AXES = 320
"""The most axes of all the features. Beyond it they share random projections."""
_FIRST_SCALE, _FIRST_LOG_SINK = 20.0, -8.0
"""A head starts narrow and with a light sink. Otherwise the sink can take all the
attention before the head has learned anything, and then it never does."""
_JITTER = 0.8
"""The deviation of the features' starting log scales, which makes the heads differ."""
_PENALTIES = (2.0, 15.0, 80.0)
"""The ridge penalties on a feature's scale, a column's scale and the mixing, each as a
number of rows. Weaker ones let small tables overfit."""
_RATES = (0.07, 0.15, 0.2, 0.12, 0.03)
"""Adam's step sizes for the head's scale, the sink, and those three groups."""


class Embedding:
    """The map from one vector of parameters, in the order of ``_RATES``, to W."""

    def __init__(
        self, basis: Basis, relevance: Array, rng: np.random.Generator
    ) -> None:
        """Start from each feature's ``relevance`` to the trend, at random."""
        self.sources, n_features = basis.sources, len(basis.parts)
        patterns = [_pattern(part, rng) for part in basis.parts]
        if sum(block.shape[1] for block in patterns) > _MOST_AXES:
            # Random directions keep distances nearly as they were.
            turns = (rng.normal(size=(b.shape[1], _MOST_AXES)) for b in patterns)
            patterns = [np.vstack(list(map(np.dot, patterns, turns))) / _MOST_AXES**0.5]
        self.pattern = block_diag(*patterns).astype(np.float32)
        self.pattern[basis.directions != 0] = 0
        self._mixing_units = np.linalg.norm(self.pattern, axis=1, keepdims=True)
        n_columns = len(self.sources)
        sizes = [1, 1, n_features, n_columns, n_columns * _MIXED_AXES]
        self._slices = list(map(slice, np.cumsum(sizes) - sizes, np.cumsum(sizes)))
        self._n_features = n_features
        relevance = relevance * [not part.direction for part in basis.parts]
        # A feature that the trend has no use for can still matter through others.
        by_feature = np.log(ratio(relevance, relevance.max()) + 0.1) / 2 + rng.normal(
            0, _JITTER, n_features
        )
        by_feature -= np.log(np.sum(np.exp(2 * by_feature))) / 2
        parts = (
            [np.log(_FIRST_SCALE), _FIRST_LOG_SINK],
            by_feature,
            np.zeros(n_columns),
            rng.normal(0, 0.05, sizes[-1]),
        )
        self.start = np.concatenate(parts).astype(np.float32)
        self.penalties, self.rates = np.repeat(
            [[0, 0, *_PENALTIES], _RATES], sizes, axis=1
        ).astype(np.float32)

    def start_from(self, parameters: Array, columns: Array) -> None:
        """Start from another embedding's parameters, at this one's sink and spread."""
        start = np.r_[self.start[:2], parameters[2:]]
        old, new = (
            (columns @ self.head(p)[0]).var(axis=0).sum() for p in (self.start, start)
        )
        start[0] += np.log((old + ROUNDING**2) / (new + ROUNDING**2)) / 2
        self.start = start

    def head(self, parameters: Array) -> tuple[Array, float]:
        """Return W and the log sink."""
        scale, log_sink, by_feature, by_column, mixing = (
            parameters[group] for group in self._slices
        )
        warp = np.exp(by_feature[self.sources] + by_column)[:, None] * self.pattern
        mixing = mixing.reshape(len(warp), -1) * self._mixing_units
        return (
            np.exp(scale) * np.hstack([warp, mixing]),
            max(float(log_sink[0]), LEAST_LOG_SINK),
        )

    def chain(
        self, parameters: Array, matrix: Array, by_matrix: Array, by_sink: float
    ) -> Array:
        """Turn the derivatives by W and by the sink into those by the parameters."""
        n_axes, by_logs = self.pattern.shape[1], by_matrix * matrix
        by_column = by_logs[:, :n_axes].sum(axis=1)
        by_feature = np.bincount(self.sources, by_column, self._n_features)
        by_mixing = np.exp(parameters[0]) * by_matrix[:, n_axes:] * self._mixing_units
        parts = [by_logs.sum(), by_sink], by_feature, by_column, by_mixing.ravel()
        return np.concatenate(parts, dtype=parameters.dtype)


def _pattern(part: Part, rng: np.random.Generator) -> Array:
    """Return one feature's (columns, axes) directions, of an extent near 1."""
    n = part.size
    if part.knots is not None:
        # Halfway between the feature's own scale and its ranks.
        rises = np.diff(part.knots)
        rises = (rises / np.median(rises)).clip(0.1, 10) ** 0.5 if n else rises
        block = ratio(rises, rises.sum())[:, None] * (0.7 if n == 1 else 1.0)
    elif n <= _LEVEL_AXES:
        block = _LEVEL_LENGTH * np.eye(n)
    else:
        # Random directions are about equally far apart, on far fewer axes.
        block = rng.normal(size=(n, _LEVEL_AXES))
        block *= _LEVEL_LENGTH / np.linalg.norm(block, axis=1, keepdims=True)
    return block_diag(block, [[_LEVEL_LENGTH]]) if part.has_gaps else block
