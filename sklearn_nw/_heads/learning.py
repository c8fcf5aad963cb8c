"""Learning the heads. Each leaves out one fold of the rows, which validates it.

For each head, from the rows outside its fold:

1. Learn the additive trend's priors.
2. Learn the interactions' kernel.
3. Learn attention on the additive trend's residuals. The fold picks its width and sink.

Both trends' coefficients are fitted without each part of the fold in turn. All the
folds together choose the smooth trend's penalty, and the blend. Last come a trend for
remote queries, if the rows lie in clumps, and a forecast, if the rows have times.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._selection.losses import LOSSES
from .._tables.schema import Schema
from .._training.held_out import HeldOut
from .._training.rows import Training
from .._utils.arrays import SUBSET, Array, sample
from .._utils.progress import stage
from .._utils.threads import Workload, map_tasks, serial_blas
from .._weights.keys import Keys, Queries
from .attention_learning import SMOOTHING, AttentionError, learn_attention
from .basis import Basis
from .blend import Blend, ClassBlend, MeanBlend
from .fit import Head, HeadsFit
from .forecast_learning import learn_forecast
from .gap_regression import GapRule
from .model import HeadsModel
from .remote_learning import CLUMPED, learn_remote_trend
from .routing import Route, needs_routes
from .sample import REFITS, Sample, draw_sample
from .special_days import learned_keys, learned_values, special_days
from .trend_learning import Trends


@serial_blas()
def learn_heads(
    training: Training,
    schema: Schema,
    loss: str,
    n_heads: int,
    n_steps: int | None,
    seed: int,
) -> HeadsModel:
    """Return the fitted model. Without ``n_steps``, the table's size sets them."""
    ignored = _useless_features(training, schema)
    used, positions = training.without(ignored)
    keys = learned_keys(used, loss)
    centre, unit = _scale_of(keys, loss)
    values = (keys.values - centre) / unit
    rows, folds = draw_sample(used, values, n_heads, seed)
    basis = Basis.of(rows.points, used.settings, [schema[j] for j in positions])
    raw = (used.validation_keys.keys.values - centre) / unit
    if special := special_days(rows, raw[rows.keys], basis):
        basis = Basis((*basis.parts, *special)).centred(rows.points)
        values = (learned_values(used, loss, basis) - centre) / unit
        rows = replace(rows, values=values[rows.keys])
    n_rows = len(rows.points)
    n_steps = n_steps or min(round(35 + max(n_rows, len(used.keys)) ** 0.5), 200)
    # The heads' share of the time. On many rows, the trends at the keys take the most.
    share, workload = 0.8 / (1 + len(used.keys) / 200_000), Workload(n_rows, n_rows)
    with workload.compiling(), stage(share, per_pass=1):
        heads = _learn_each_head(rows, basis, loss, n_heads, n_steps, seed)
    fit = HeadsFit(
        ignored=ignored,
        parts=basis.parts,
        gap_rule=GapRule(),
        heads=heads,
        blend=_default_blend(used, loss, centre / unit),
        loss=loss,
        centre=centre,
        unit=unit,
        total_weight=n_rows,
        # Routing approximates by far more than float32 rounds, and memory is halved.
        precision="float32" if needs_routes(len(used.keys)) else "float64",
        folds=folds,
        n_steps=n_steps,
        reach=2.0 if loss == "log" else np.inf,
        bounds=used.bounds,
        seed=seed,
    )
    model = HeadsModel(training, fit)
    with workload.compiling():
        _complete(model, rows, schema)
    return model


def _complete(model: HeadsModel, rows: Sample, schema: Schema) -> None:
    """Add the routes, the blend, the remote trend and the forecast to the heads."""
    with stage(0.5, per_pass=1):
        model.complete(key_trends=model.ensemble.key_trends())
    if needs_routes(len(model.training.keys)):
        model.complete(heads=_with_routes(model))
    if len(np.unique(rows.keys[rows.folds >= 0])) > 1:
        _learn_blend(model, rows)
        if learned := learn_remote_trend(model.ensemble, CLUMPED):
            remote, model.cache[model.by_cluster.__name__] = learned
            model.complete(remote=remote)
    if time := model.given.time:
        model.complete(forecast=learn_forecast(model, schema[time.feature]))


def _useless_features(training: Training, schema: Schema) -> Array:
    """Return the mask of the features that are constant, in their gaps too."""
    gaps = np.isnan(training.keys.points)
    unordered = ["ranks" not in entry for entry in schema]
    useless = (training.spread == 0) & (gaps.any(axis=0) == gaps.all(axis=0))
    if training.time:
        useless[training.time.feature] = False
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
    rows: Sample, basis: Basis, loss: str, n_heads: int, n_steps: int, seed: int
) -> tuple[Head, ...]:
    """Return the heads, under the one penalty that suits all their folds best."""
    columns = basis(rows.points, np.float32)

    def one_head(number: int) -> list[tuple[float, Head]]:
        """Return the head under each penalty, with its loss on its fold."""
        rng, held = np.random.default_rng([seed, number]), rows.held_by(number)
        trends, kept = Trends(rows, basis, columns, held), rows.kept_by_refits(number)
        embedding = trends.embedding(rng)
        interactions = trends.interactions(embedding, n_steps, rng)
        path = trends.smooth_path(interactions, kept, LOSSES[loss], rng)
        # The interactions show which features count. But they can miss one that counts
        # only close up, such as a subject's number, so half the heads start afresh.
        if number % 2:
            embedding.start_from(interactions.parameters, columns)
        error = AttentionError(rows, columns, trends.additive, held)
        attention = learn_attention(error, embedding, n_steps, rng)
        parts = *attention, SMOOTHING, trends.additive_refits(kept)
        return [(loss_on_fold, Head(*parts, trend)) for loss_on_fold, trend in path]

    by_penalty = zip(*map_tasks(one_head, range(n_heads)))
    best = min(by_penalty, key=lambda trials: sum(error for error, _ in trials))
    return tuple(head for _, head in best)


def _with_routes(model: HeadsModel) -> tuple[Head, ...]:
    """Return the heads, each with the clusters of its keys."""
    heads, weights = model.fit.heads, model.training.keys.weights
    pairs = zip(heads, model.ensemble.tables(heads, slice(None)))
    return tuple(replace(head, route=Route.of(table, weights)) for head, table in pairs)


def _default_blend(training: Training, loss: str, shift: float) -> Blend:
    """Return the blend before any learning. ``shift`` is the centre of y, scaled."""
    if loss == "log":
        return ClassBlend()
    least = -shift if training.keys.values.min() >= 0 else -np.inf
    return MeanBlend(least=least, least_share=0.2 * (loss == "poisson"))


def _learn_blend(model: HeadsModel, rows: Sample) -> None:
    """Learn the blend from held-out rows, and score it by nested cross-validation."""
    # Each draw is predicted by its own fold. If one fold had all the draws of a key,
    # the fold would reveal y.
    pairs, first, place = np.unique(
        np.c_[rows.keys, rows.folds], return_index=True, return_inverse=True, axis=0
    )
    chosen = np.flatnonzero(pairs[:, 1] >= 0)
    chosen = chosen[sample(len(chosen), SUBSET)]
    (keys, folds), y = pairs[chosen].T, rows.values[first[chosen]]
    weights = np.bincount(place.ravel(), rows.weights)[chosen]
    training, fit = model.training, model.fit
    parts = model.ensemble.parts(training.left_out(keys), folds)[0]
    true_y = (training.validation_keys.keys.values[keys] - fit.centre) / fit.unit

    # The keys hold raw residuals, and no held-out row need be near an outlier. So a
    # query at each outlier counts too.
    outliers = np.flatnonzero((true_y != y).any(axis=1))
    at_outliers = Queries(training.validation_keys.keys.points[keys[outliers]])
    of_outliers = model.ensemble.parts(at_outliers, folds[outliers])[0]
    scored = np.r_[np.arange(len(y)), outliers]
    all_parts = tuple(map(np.concatenate, zip(parts, of_outliers)))

    def blend_of(row_weights: Array) -> Blend:
        return fit.blend.learned(all_parts, y[scored], row_weights[scored], model.loss)

    # No row is scored by a blend that it helped to choose.
    estimates = np.empty_like(y)
    for refit in np.unique(folds % REFITS):
        held = folds % REFITS == refit
        estimates[held] = blend_of(weights * ~held).estimate(*parts)[held]
    classes = training.settings.classes
    targets = y.argmax(axis=1) if classes else true_y
    scores = HeldOut(targets, estimates, weights).performance()
    model.complete(blend=blend_of(weights), scores=scores)
