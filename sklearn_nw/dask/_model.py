"""The fitted model whose rows stay on the cluster."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._local.smoother import width_error
from .._selection.line_search import GRID_STEP, line_search
from .._selection.search import factor_for_more_rows
from .._selection.width_error import scored_fallback
from .._training.rows import Training
from .._utils.arrays import Bandwidth
from .._utils.threads import Workers
from ._graph import blocks, predicted
from ._shards import Recipe, Shard, read_points


@dataclass(frozen=True)
class ShardedModel:
    recipe: Recipe
    shards: list[Any]
    """The delayed shards."""
    names: list[str] | None

    def predict(self, X: da.Array) -> da.Array:
        recipe = self.recipe
        read = dask.delayed(
            partial(read_points, settings=recipe.settings, names=self.names)
        )
        parts = (predicted(recipe, self.shards, read(block)) for block in blocks(X))
        shapes = ((length, len(recipe.y_offset)) for length in X.chunks[0])
        return da.concatenate(
            [da.from_delayed(*pair, float) for pair in zip(parts, shapes)]
        )

    def width_for_all_rows(
        self, sample: Training, n_rows: int, adjust: float, free: Any, workers: Workers
    ) -> Bandwidth:
        """Narrow the width that a sample chose, by its error from every shard."""
        choice, settings = self.recipe.choice, self.recipe.settings
        validation, rows = sample.validation, Shard.of(sample.keys)
        settings = replace(settings, on_empty=scored_fallback(settings.on_empty))
        # The search runs on the widths as they were before ``adjust``.
        pilot = width_error(sample, workers, 0.0, choice.bandwidth / adjust**free)
        pilot = replace(pilot, free=free)
        if (bounds := pilot.factor_range()) is None:
            return choice.bandwidth

        @cache
        def error(log: float) -> float:
            trial = choice._replace(bandwidth=pilot.window_at(log).bandwidth)
            recipe = replace(self.recipe, settings=settings, choice=trial)
            kept = validation.exclusion.self_weight_fraction
            fits = predicted(recipe, self.shards, dask.delayed(rows.X), rows, kept)
            residuals = (fits.compute() - rows.values) * validation.y_scale
            workers.part(0.2).finish()
            return validation.error(validation.targets + residuals)

        growth = np.log(n_rows / len(sample.keys))
        n_features = max(int(np.count_nonzero(sample.spread)), 1)
        log = factor_for_more_rows(error, bounds[0], growth, n_features)
        # Each trial is a pass over the cluster, so follow only clear gains.
        log = line_search(error, log, log, GRID_STEP / 2, gain=2e-3)
        return pilot.window_at(log).bandwidth * adjust**free
