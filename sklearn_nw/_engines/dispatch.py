"""Choosing an engine, and passing on the queries that it cannot vouch for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from .._utils.threads import Workers
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .brute import Brute
from .columns import WeightedColumns
from .contract import Engine, EngineResult
from .matmul import Matmul, RoughMatmul
from .series import RoughSeries, Series
from .span_series import SpanSeries
from .table_series import TableSeries
from .tree import Tree

Kind = TypeVar("Kind", bound=Engine)

ALGORITHMS = ("auto", *(engine.name for engine in (Brute, Matmul, Tree, Series)))

ROUGH = "rough"
"""Like "auto", but sums may be off by 1e-3. Only searches ask for it."""
_ROUGHER: dict[type, type[Engine]] = {Matmul: RoughMatmul, Series: RoughSeries}

# Below this many nanoseconds for cdist, comparing engines costs more than it saves.
_SMALL_CALL = 4e5


def _series_for(window: Window) -> type[Series]:
    if window.span is not None:
        return SpanSeries
    return Series if window.metric.plain_power is not None else TableSeries


class Dispatcher:
    """The engines that serve a window, behind the ``algorithm`` argument."""

    def __init__(self, keys: Keys, window: Window, algorithm: str) -> None:
        self._algorithm = algorithm
        self._brute = Brute(keys, window)
        self._engines: list[Engine] = [self._brute]
        kinds: list[type[Engine]] = [Matmul, Tree, _series_for(window)]
        if algorithm == ROUGH:
            kinds = [_ROUGHER.get(kind, kind) for kind in kinds]
        for kind in kinds if algorithm != "brute" else ():
            engine = kind(keys, window)
            need = engine.refusal()
            if need is None:
                self._engines.append(engine)
            elif engine.name == algorithm:
                raise ValueError(
                    f"algorithm={algorithm!r} needs {need}. Use algorithm='auto'."
                )

    def choose(self, queries: Queries, n_columns: int) -> Engine:
        """Return the engine that will sum ``n_columns`` columns for these queries."""
        return self._best(self._engines, queries, n_columns)

    def cost(self, queries: Queries, n_columns: int) -> float:
        return self.choose(queries, n_columns).cost(queries, n_columns)

    def tiled(self, queries: Queries, n_columns: int) -> Brute:
        """Return the best engine that can show the weights themselves."""
        engines = [engine for engine in self._engines if isinstance(engine, Brute)]
        return self._best(engines, queries, n_columns)

    def _best(self, engines: Sequence[Kind], queries: Queries, n_columns: int) -> Kind:
        for engine in engines:
            if engine.name == self._algorithm:
                return engine
        if len(engines) == 1 or self._brute.cost(queries, n_columns) < _SMALL_CALL:
            return engines[0]
        return min(engines, key=lambda engine: engine.cost(queries, n_columns))

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        engine = self.choose(queries, weighted.n_columns)
        answer = engine.sums(queries, weighted, workers)
        # Terms in units of the radius cannot be mixed with another engine's.
        if not isinstance(engine, Brute) and answer.radii is None:
            unsure = np.flatnonzero(answer.error > engine.tolerance)
            if len(unsure):
                rest = queries.take(unsure)
                engine = self.tiled(rest, weighted.n_columns)
                answer.put(unsure, *engine.sums(rest, weighted, workers.quiet())[:3])
        return answer
