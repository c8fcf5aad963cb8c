"""From training rows to heads, each of which leaves a fold out and is judged by it.

For each head, from the rows outside its fold:

1. Learn the additive trend's priors.
2. Learn attention on that trend's residuals. The fold says when to stop.
3. Learn the interactions' kernel.

Then fit both trends' coefficients, without each part of the fold in turn. All the folds
together choose the smooth trend's penalty, and how the parts are blended. On many rows,
that blend is judged through the routes that predictions will take. Last come a trend
for queries that are unlike these rows, unless ``groups`` made every fold such queries,
and a forecast for later ones, if the rows have times.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._selection.losses import LOSSES
from .._selection.validation_set import SUBSET
from .._tables.schema import Schema
from .._training.rows import Training
from .._training.scores import score_estimates
from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .._weights.keys import Keys, Queries
from .attention import SMOOTHING
from .basis import Basis
from .blend import Blend, ClassBlend, MeanBlend
from .fit import Head, HeadsFit
from .forecasting import learn_forecast
from .head import HeadTrainingSet, learn_attention
from .model import HeadsModel
from .routes import needs_routes, with_routes
from .sample import REFITS, Sample, draw_sample
from .special_days import on_special_days, special_days
from .stand_ins import StandInRule
from .strangers import learn_strangers
from .trends import Trends


def learn_heads(
    training: Training,
    schema: Schema,
    loss: str,
    n_heads: int,
    n_steps: int | None,
    seed: int,
    workers: Workers,
) -> HeadsModel:
    ignored = _useless_features(training, schema)
    used, positions = training.without(ignored)
    # The Poisson deviance grows only as a miss does, and a cost's tail is its mean.
    keys = used.validation_keys.keys if loss == "poisson" else used.tame_keys
    centre, unit = _scale_of(keys, loss)
    values = (keys.values - centre) / unit
    rows, folds = draw_sample(used, values, n_heads, seed)
    basis = Basis.of(rows.points, used.settings, [schema[j] for j in positions])
    raw = (used.validation_keys.keys.values - centre) / unit
    if special := special_days(rows, raw[rows.keys], basis):
        basis = Basis((*basis.parts, *special)).centred(rows.points)
        # An extreme value is no mistake on such a day.
        values = np.where(on_special_days(basis, keys.points)[:, None], raw, values)
        rows = replace(rows, values=values[rows.keys])
    n_rows, columns = len(rows.points), basis(rows.points, np.float32)
    n_steps = n_steps or round(50 + 1.5 * min(n_rows, 10_000) ** 0.5)
    workers = workers.for_pairs(n_heads * n_rows**2)
    routed = needs_routes(len(used.keys))
    fit = HeadsFit(
        ignored=np.zeros(used.n_features, dtype=bool),
        parts=basis.parts,
        stand_ins=StandInRule(),
        heads=_learn_each_head(
            rows, basis, columns, loss, n_heads, n_steps, seed, workers
        ),
        blend=_usual_blend(used, loss, centre / unit),
        loss=loss,
        centre=centre,
        unit=unit,
        total_weight=n_rows,
        # Routing approximates by far more than float32 rounds, and memory is halved.
        precision="float32" if routed else "float64",
        folds=folds,
        n_steps=n_steps,
        reach=2.0 if loss == "log" else np.inf,
    )
    model = HeadsModel(used, fit)
    model = model.refitted(key_trends=model.ensemble.key_trends(workers))
    if routed:
        model = model.routed(with_routes(model, workers))
    if len(np.unique(rows.keys[rows.folds >= 0])) > 1:
        model = _with_blend(model, rows, workers)
        if used.groups is None:
            strangers = learn_strangers(model, rows, columns, seed, workers)
            model = model.refitted(strangers=strangers)
    if used.clock:
        model = model.refitted(
            forecast=learn_forecast(model, rows, values, seed, workers)
        )
    return model.refitted(training, ignored=ignored)


def _useless_features(training: Training, schema: Schema) -> Array:
    """Find those without spread, whose gaps or order tell no rows apart either."""
    gaps = np.isnan(training.keys.points)
    unordered = ["ranks" not in entry for entry in schema]
    useless = (training.spread == 0) & (gaps.any(axis=0) == gaps.all(axis=0))
    if training.clock:
        useless[training.clock.feature] = False
    return useless & unordered


def _scale_of(keys: Keys, loss: str) -> tuple[float, float]:
    """Return the centre and the unit in which the heads see y."""
    y, weights = keys.values[:, 0], keys.weights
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
    columns: Array,
    loss: str,
    n_heads: int,
    n_steps: int,
    seed: int,
    workers: Workers,
) -> tuple[Head, ...]:
    def one_head(number: int) -> list[tuple[float, Head]]:
        """Return the head under each penalty, with its loss on its fold."""
        rng, held = np.random.default_rng([seed, number]), rows.held_by(number)
        trends, kept = Trends(rows, basis, columns, held), rows.kept_by_refits(number)
        residuals = trends.additive.residuals, trends.additive.left_out_residuals
        problem = HeadTrainingSet(
            rows, columns, *residuals, held, workers.quiet().single()
        )
        matrix, log_sink = learn_attention(problem, trends.embedding(rng), n_steps, rng)
        path = trends.smooth_path(kept, LOSSES[loss], n_steps, rng)
        workers.say(f"head {number + 1} of {n_heads}: learned in {n_steps} steps")
        parts = matrix, log_sink, SMOOTHING, trends.additive_refits(kept)
        return [(error, Head(*parts, trend)) for error, trend in path]

    by_penalty = zip(*workers.quiet().map(one_head, range(n_heads)))
    best = min(by_penalty, key=lambda trials: sum(error for error, _ in trials))
    return tuple(head for _, head in best)


def _usual_blend(training: Training, loss: str, shift: float) -> Blend:
    if loss == "log":
        return ClassBlend()
    least = -shift if training.keys.values.min() >= 0 else -np.inf
    return MeanBlend(least=least, least_share=0.2 * (loss == "poisson"))


def _with_blend(model: HeadsModel, rows: Sample, workers: Workers) -> HeadsModel:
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
    training, fit = model.training, model.fit
    parts = model.ensemble.parts(training.left_out(keys), workers, folds)[0]
    true_y = (training.validation_keys.keys.values[keys] - fit.centre) / fit.unit

    # The keys hold raw residuals, and no other row need be near a wild one. So a query
    # on each of those counts too.
    wild = np.flatnonzero((true_y != y).any(axis=1))
    at_wild = Queries(training.validation_keys.keys.points[keys[wild]])
    more = model.ensemble.parts(at_wild, workers, folds[wild])[0]
    judged = np.r_[np.arange(len(y)), wild]
    all_parts = tuple(map(np.concatenate, zip(parts, more)))

    def blend_of(say: Array) -> Blend:
        return fit.blend.learned(all_parts, y[judged], say[judged], model.loss)

    # No row is scored by a blend that it helped to choose.
    estimates = np.empty_like(y)
    for refit in np.unique(folds % REFITS):
        own = folds % REFITS == refit
        estimates[own] = blend_of(weights * ~own).estimate(*parts)[own]
    classes = training.settings.classes
    targets = y.argmax(axis=1) if classes else true_y
    scores = score_estimates(estimates, targets, weights, classes)
    workers.say(f"out-of-fold score: {scores.score:.5f}")
    return model.refitted(blend=blend_of(weights), scores=scores)
