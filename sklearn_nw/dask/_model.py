"""The fitted model whose rows stay on the cluster."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da

from .._model.protocol import FittedModel
from .._model.training import Training
from .._selection.width_error import WidthError
from .._utils.threads import Workers
from .._weights.window import Window
from ._graph import blocks, predicted
from ._shards import Recipe, Shard, read_points


@dataclass(frozen=True)
class ShardedModel(FittedModel):
    recipe: Recipe
    shards: list[Any]
    """The delayed shards."""
    names: list[str] | None

    refusal = (
        "The Dask regressor serves fit, predict and score. For summary, top_rows, "
        "support, return_std, attention_weights, loo_predict, predict_interval, "
        "predict_quantiles, predict_gradient or a plot, use NadarayaWatsonRegressor."
    )

    def predict(self, X: da.Array, workers: Workers) -> da.Array:
        recipe = replace(self.recipe, n_jobs=workers.n_jobs)
        read = dask.delayed(
            partial(read_points, settings=recipe.settings, names=self.names)
        )
        parts = (predicted(recipe, self.shards, read(block)) for block in blocks(X))
        shapes = ((length, len(recipe.y_offset)) for length in X.chunks[0])
        return da.concatenate(
            [da.from_delayed(*pair, float) for pair in zip(parts, shapes)]
        )


class ShardedWidthError(WidthError):
    """The search's error on a sample of the rows, predicted from every shard."""

    def __init__(self, model: ShardedModel, sample: Training, workers: Workers) -> None:
        window = replace(sample.window, bandwidth=model.recipe.choice.bandwidth)
        super().__init__(sample.validation, window, sample.settings.on_empty, workers)
        self.model, self.rows = model, Shard.of(sample.keys)

    def _score(self, window: Window) -> tuple[float, float]:
        recipe, validation, rows = self.model.recipe, self.validation, self.rows
        settings = replace(recipe.settings, on_empty=self.on_empty)
        choice = recipe.choice._replace(bandwidth=window.bandwidth)
        recipe = replace(recipe, settings=settings, choice=choice)
        fraction = validation.exclusion.self_weight_fraction
        fits = predicted(
            recipe, self.model.shards, dask.delayed(rows.X), rows, fraction
        )
        residuals = (fits.compute() - rows.values) * validation.y_scale
        return validation.error(validation.targets + residuals), choice.alpha
