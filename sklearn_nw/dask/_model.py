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
from .._selection.width_error import rule_that_never_fails
from .._training.rows import Training
from .._utils.arrays import Bandwidth
from .._utils.progress import stage
from ._graph import partitions, predicted
from ._shards import Shard, ShardSmoother, read_points


@dataclass(frozen=True)
class ShardedModel:
    smoother: ShardSmoother
    shards: list[Any]
    """The delayed shards."""
    names: list[str] | None

    def predict(self, X: da.Array) -> da.Array:
        """Return the lazy (queries, targets) estimates."""
        smoother = self.smoother
        read = dask.delayed(
            partial(read_points, settings=smoother.settings, names=self.names)
        )
        parts = (
            predicted(smoother, self.shards, read(block)) for block in partitions(X)
        )
        shapes = ((length, len(smoother.y_offset)) for length in X.chunks[0])
        return da.concatenate(
            [da.from_delayed(*pair, float) for pair in zip(parts, shapes)]
        )

    def width_for_all_rows(
        self, sample: Training, n_rows: int, adjust: float, free: Any
    ) -> Bandwidth:
        """Narrow the width that a sample chose, by its error from every shard."""
        choice, settings = self.smoother.choice, self.smoother.settings
        validation, rows = sample.validation, Shard.of(sample.keys)
        settings = replace(settings, on_empty=rule_that_never_fails(settings.on_empty))
        # The search runs on the widths as they were before ``adjust``.
        pilot = width_error(sample, 0.0, choice.bandwidth / adjust**free)
        pilot = replace(pilot, free=free)
        if (bounds := pilot.factor_range()) is None:
            return choice.bandwidth

        @cache
        def error(log: float) -> float:
            trial = choice._replace(bandwidth=pilot.window_at(log).bandwidth)
            smoother = replace(self.smoother, settings=settings, choice=trial)
            kept = validation.exclusion.self_weight_fraction
            fits = predicted(smoother, self.shards, dask.delayed(rows.X), rows, kept)
            with stage(0.2):
                residuals = (fits.compute() - rows.values) * validation.y_scale
            return validation.error(validation.targets + residuals)

        growth = np.log(n_rows / len(sample.keys))
        n_features = max(int(np.count_nonzero(sample.spread)), 1)
        log = factor_for_more_rows(error, bounds[0], growth, n_features)
        # Each trial is a pass over the cluster, so follow only clear gains.
        log = line_search(error, log, log, GRID_STEP / 2, gain=2e-3)
        return pilot.window_at(log).bandwidth * adjust**free
