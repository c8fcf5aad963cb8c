"""From training rows to a trend and its heads.

1. Fit the trend to the targets.
2. Let each head learn to predict the trend's residuals.
3. Fit the trend again, to what attention cannot explain. With A the leave-one-out
   attention, the model's error is (I - A)(y - g), which is still least squares in the
   trend's coefficients. This is Speckman's (1988) partially linear estimator.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._engines.columns import WeightedColumns
from .._model.training import Training
from .._selection.loss import PseudoHuber
from .._selection.validation_set import ValidationSet, capped
from .._utils.arrays import Array, even_slices, ratio, sample
from .._utils.threads import Workers
from .basis import Basis
from .descent import SAMPLED_KEYS, Residuals, learn_head, rescaled
from .embedding import Embedding
from .head import Head, distances, with_norms
from .trend import Design, fit_ridge, random_folds

_PILOT = 20_000
"""The most rows that the trend and the embeddings learn from. All rows are keys."""

_MANY_ROWS = 2000
"""Above this, heads take more steps and get mixing axes. Below, those only overfit."""
_STEPS, _MIXED_AXES = (100, 250), (0, 8)

_OUTLYING = 2.0
"""In deviations of the residuals: from here on, a miss counts less than its square."""


def learn_heads(
    training: Training, n_heads: int, n_steps: int | None, seed: int, workers: Workers
) -> dict[str, Any]:
    """Return the fit as plain data. Its names are part of the pickle format."""
    validation = training.validation
    basis = Basis.of(validation.keys.points, training.settings)
    pilot = validation.subset(_PILOT)
    y = pilot.keys.values
    weights = capped(pilot.keys.weights, pilot.exclusion)
    design = Design.of(basis)
    many, folds = len(y) > _MANY_ROWS, random_folds(pilot.exclusion, seed)
    n_steps = n_steps or _STEPS[many]
    columns = basis(pilot.keys.points, np.float32)
    terms = columns @ design.matrix.astype(np.float32)
    terms -= np.average(terms, axis=0, weights=weights)

    ridge = fit_ridge(terms, y, weights, design.groups, folds)
    workers.say(f"trend: out-of-fold error {pilot.error(ridge.out_of_fold):.5f}")
    rest = _residuals(
        pilot, columns, y - terms @ ridge.coefficients, y - ridge.out_of_fold
    )
    by_column = design.matrix @ ridge.coefficients
    parts = (basis.sources == j for j in range(len(basis.parts)))
    relevance = np.array([(columns[:, part] @ by_column[part]).std() for part in parts])

    def one_head(number: int) -> Head:
        rng = np.random.default_rng([seed, number])
        head = learn_head(
            rest, Embedding(basis, relevance, _MIXED_AXES[many], rng), n_steps, rng
        )
        if len(y) > SAMPLED_KEYS:
            head = rescaled(head, columns @ head.matrix, rest.values, rest.validation)
        workers.say(f"head {number + 1} of {n_heads}: learned in {n_steps} steps")
        return head

    heads = workers.quiet().map(one_head, range(n_heads))
    both = np.hstack([y, terms], dtype=np.float32)
    both -= _left_out_means(pilot, columns, heads, both, workers)
    left, terms = both[:, : y.shape[1]].astype(float), both[:, y.shape[1] :]
    # One step of iteratively reweighted least squares, under the heads' loss.
    if not pilot.classes:
        misses = left - terms @ ridge.coefficients
        weights = weights * _loss(misses, weights).weights(misses)[:, 0]
    ridge = fit_ridge(terms, left, weights, design.groups, folds)
    error = pilot.error(y - left + ridge.out_of_fold)
    workers.say(f"trend and heads: out-of-fold error {error:.5f}")
    by_column = design.matrix @ ridge.coefficients
    if len(validation.keys) > _PILOT:
        heads = [_for_all_rows(head, validation, basis, by_column) for head in heads]
    corrections = np.zeros_like(training.keys.values)
    own_keys = np.arange(len(training.keys))[training.validation_keys[1]]
    corrections[own_keys[sample(len(own_keys), _PILOT)]] = (
        ridge.out_of_fold - terms @ ridge.coefficients
    )
    return {
        "parts": basis.parts,
        "coefficients": ratio(by_column, validation.y_scale),
        # What a key's trend changes by when it is fitted without the key's fold.
        "corrections": ratio(corrections, validation.y_scale),
        "heads": [tuple(head) for head in heads],
        "n_keys": len(validation.keys),
        "n_steps": n_steps,
    }


def _loss(residuals: Array, weights: Array) -> PseudoHuber:
    deviation = np.sqrt(np.average(residuals**2, axis=0, weights=weights).mean())
    return PseudoHuber(_OUTLYING * float(deviation) + 1e-9)


def _residuals(
    validation: ValidationSet, columns: Array, in_sample: Array, out_of_fold: Array
) -> Residuals:
    keys = validation.keys
    values = WeightedColumns(keys.weights, in_sample).columns.astype(
        np.float32, order="C"
    )
    loss = validation.loss if validation.classes else _loss(out_of_fold, keys.weights)
    return Residuals(
        columns,
        values,
        replace(validation, keys=replace(keys, values=out_of_fold), loss=loss),
    )


def _for_all_rows(
    head: Head, validation: ValidationSet, basis: Basis, coefficients: Array
) -> Head:
    keys = validation.keys
    residuals = keys.values - basis.times(keys.points, coefficients)
    residuals -= np.average(residuals, axis=0, weights=keys.weights)
    rest = _residuals(
        validation,
        basis.times(keys.points, head.matrix).astype(np.float32),
        residuals,
        residuals,
    )
    return rescaled(head, rest.columns, rest.values, rest.validation)


def _left_out_means(
    validation: ValidationSet,
    columns: Array,
    heads: list[Head],
    values: Array,
    workers: Workers,
) -> Array:
    """Return ``A @ values``, with A the heads' mean leave-one-out attention."""
    weights = validation.keys.weights.astype(np.float32)
    weighted, everything = values * weights[:, None], slice(0, len(weights))
    mean = weighted.sum(axis=0) / weights.sum()
    tables = [with_norms(columns @ head.matrix) for head in heads]

    def block(rows: slice) -> Array:
        left_out = validation.exclusion.take(rows).cells(everything)
        attention, tile = np.zeros(
            (2, rows.stop - rows.start, len(weights)), np.float32
        )
        to_sink = np.zeros((len(tile), 1), np.float32)
        for table, head in zip(tables, heads):
            distances(table[rows, :-2], table, tile)
            left_out.thin(np.exp(np.negative(tile, out=tile), out=tile))
            sink = np.exp(head.log_sink, dtype=np.float32)
            mass = (tile @ weights + sink)[:, None]
            tile *= 1 / mass
            attention += tile
            to_sink += sink / mass
        return (attention @ weighted + to_sink * mean) / len(heads)

    return np.concatenate(workers.map(block, even_slices(len(weights), 128)))
