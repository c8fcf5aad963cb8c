"""From training rows to heads, each of which leaves a fold out and is judged by it.

For each head, from the rows outside its fold:

1. Learn the additive trend's priors.
2. Learn attention on that trend's residuals. The fold says when to stop.
3. Learn the interactions' kernel.

Then fit both trends' coefficients, without each part of the fold in turn. All the folds
together choose the smooth trend's penalty, and how the parts are blended. On many rows,
that blend is judged through the routes that predictions will take.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from .._model.scoring import score_estimates
from .._model.training import Training
from .._selection.validation_set import SUBSET
from .._tables.schema import Schema
from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .additive import Design, fit_additive
from .attention import SMOOTHING
from .basis import Basis
from .blend import Blend, ClassBlend, MeanBlend, least_estimate
from .embedding import Embedding
from .head import HeadTrainingSet, learn_attention
from .interactions import Likelihood, learn_interactions
from .losses import LOSSES
from .model import HeadsModel
from .rare_levels import find_rare_levels
from .regression import Refits, on_columns
from .routes import learn_routes, needs_routes
from .sample import REFITS, Sample, draw_sample
from .smooth_trend import SmoothTrend, penalty_path
from .stand_ins import SETTINGS


def learn_heads(
    training: Training,
    ignored: Array,
    schema: Schema,
    loss: str,
    n_heads: int,
    n_steps: int | None,
    seed: int,
    workers: Workers,
) -> HeadsModel:
    """Return the model. Its ``fit`` is plain data, and part of the pickle format."""
    used, positions = training.without(ignored)
    centre, unit = _scale_of(used, loss)
    rows, folds = draw_sample(used, (used.keys.values - centre) / unit, n_heads, seed)
    basis = Basis.of(rows.points, used.settings, [schema[j] for j in positions])
    n_rows = len(rows.points)
    n_steps = n_steps or round(50 + 1.5 * min(n_rows, 10_000) ** 0.5)
    fit = {
        "parts": basis.parts,
        "stand_ins": dict(SETTINGS),
        "heads": _learn_each_head(rows, basis, loss, n_heads, n_steps, seed, workers),
        "loss": loss,
        "centre": centre,
        "unit": unit,
        "smoothing": SMOOTHING,
        "total_weight": n_rows,
        "folds": folds,
        "n_steps": n_steps,
        "blend": asdict(_usual_blend(used, loss, centre / unit)),
        "scores": None,
        "routes": [] if needs_routes(len(used.keys)) else None,
    }
    model = HeadsModel(training, ignored, fit)
    if fit["routes"] is not None:
        fit["routes"] = learn_routes(model, workers)
    if len(np.unique(rows.keys[rows.folds >= 0])) > 1:
        fit.update(_learn_blend(model, rows, workers))
    return model


def _scale_of(training: Training, loss: str) -> tuple[float, float]:
    """Return the centre and the unit in which the heads see y."""
    y, weights = training.keys.values[:, 0], training.keys.weights
    if loss == "log" or not y.any():
        return 0.0, 1.0
    size = np.abs(y).max()  # so that no square overflows
    mean = np.average((y - y[0]) / size, weights=weights) + y[0] / size
    if loss == "poisson":
        return 0.0, float(size * mean)
    deviation = np.sqrt(np.average((y / size - mean) ** 2, weights=weights))
    return float(size * mean), float(size * (deviation or 1.0))


def _learn_each_head(
    rows: Sample,
    basis: Basis,
    loss: str,
    n_heads: int,
    n_steps: int,
    seed: int,
    workers: Workers,
) -> list[dict[str, Any]]:
    design, rare = Design.of(basis), find_rare_levels(basis, rows.points)
    columns = basis(rows.points, np.float32)
    y = rows.values - np.average(rows.values, axis=0, weights=rows.weights)

    def one_head(number: int) -> tuple[dict[str, Any], list[tuple[float, SmoothTrend]]]:
        rng, held = np.random.default_rng([seed, number]), rows.held_by(number)
        additive = fit_additive(columns, design, y, rows.evidence * ~held)
        relevance = basis.sizes_of_effects(columns[~held], additive.coefficients)
        problem = HeadTrainingSet(
            rows, columns, additive.residuals, additive.left_out_residuals, held
        )
        matrix, log_sink = learn_attention(
            problem, Embedding(basis, relevance, rng), n_steps, rng
        )
        terms = columns @ additive.to_terms
        size = float(np.sqrt(terms.var(axis=0).sum())) + 1e-9
        interactions = learn_interactions(
            Likelihood(rows, columns, terms / size, y),
            np.flatnonzero(~held),
            Embedding(basis, relevance, rng),
            max(round(0.55 * n_steps), 1),  # these steps cost more, and settle sooner
            rng,
        )
        to_terms = additive.to_terms / size
        path = penalty_path(
            rows, number, columns, to_terms, interactions, rare, LOSSES[loss], rng
        )
        kept = rows.kept_by_refits(number)
        refits = Refits(terms, y, rows.evidence, kept, LOSSES["squared_error"])
        by_column = on_columns(
            additive.to_terms, refits.on_given_columns(refits.solve(1.0))
        )
        workers.say(f"head {number + 1} of {n_heads}: learned in {n_steps} steps")
        return {"matrix": matrix, "log_sink": log_sink, "additive": by_column}, path

    heads, paths = zip(*workers.quiet().map(one_head, range(n_heads)))
    best = np.argmin([sum(error for error, _ in trials) for trials in zip(*paths)])
    return [
        {**head, "smooth": asdict(path[best][1])} for head, path in zip(heads, paths)
    ]


def _usual_blend(training: Training, loss: str, shift: float) -> Blend:
    if loss == "log":
        return ClassBlend()
    least = least_estimate(training.keys.values) - shift
    return MeanBlend(least=least, least_share=0.2 * (loss == "poisson"))


def _learn_blend(model: HeadsModel, rows: Sample, workers: Workers) -> dict[str, Any]:
    """Weigh the parts by rows that they did not learn from, and score the result."""
    # Each draw is judged by its own fold. If one fold judged all the draws of a key,
    # the fold would give y away.
    pairs, first, place = np.unique(
        np.c_[rows.keys, rows.folds], return_index=True, return_inverse=True, axis=0
    )
    chosen = np.flatnonzero(pairs[:, 1] >= 0)
    chosen = chosen[sample(len(chosen), SUBSET)]
    (keys, folds), y = pairs[chosen].T, rows.values[first[chosen]]
    weights = np.bincount(place.ravel(), rows.weights)[chosen]
    parts = model.parts(model.training.left_out(keys), folds, workers)

    # No row is scored by a blend that it helped to choose.
    estimates = np.empty_like(y)
    for refit in np.unique(folds % REFITS):
        own = folds % REFITS == refit
        others = model.blend.learned(parts, y, weights * ~own, model.loss)
        estimates[own] = others.estimate(*parts)[own]
    classes = model.training.settings.classes
    targets = y.argmax(axis=1) if classes else y
    scores = score_estimates(estimates, targets, weights, classes)
    workers.say(f"out-of-fold score: {scores.score:.5f}")
    blend = model.blend.learned(parts, y, weights, model.loss)
    return {"blend": asdict(blend), "scores": tuple(scores)}
