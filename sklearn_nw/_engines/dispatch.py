"""Choosing an engine, and passing on the queries that it cannot vouch for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from .._ground.keys import Keys, Queries
from .._ground.summand import Summand
from .._ground.threads import Workers
from .._ground.window import Window
from .brute import Brute
from .contract import TOLERANCE, Answer, Engine
from .matmul import Matmul
from .series import Series
from .tree import Tree

Kind = TypeVar("Kind", bound=Engine)

ENGINES: tuple[type[Engine], ...] = (Brute, Matmul, Tree, Series)
ALGORITHMS = ("auto", *(engine.name for engine in ENGINES))

# Below this many nanoseconds for cdist, comparing engines costs more than it saves.
_SMALL_CALL = 4e5


class Dispatcher:
    """The engines that serve a window, behind the ``algorithm`` argument."""

    def __init__(self, keys: Keys, window: Window, algorithm: str) -> None:
        self._algorithm = algorithm
        self._brute = Brute(keys, window)
        self._engines: list[Engine] = [self._brute]
        for kind in ENGINES[1:] if algorithm != "brute" else ():
            engine = kind(keys, window)
            need = engine.refusal()
            if need is None:
                self._engines.append(engine)
            elif engine.name == algorithm:
                raise ValueError(
                    f"algorithm={algorithm!r} needs {need}. Use algorithm='auto'."
                )

    def choose(self, queries: Queries, width: int) -> Engine:
        """Return the engine that will sum ``width`` columns for these queries."""
        return self._best(self._engines, queries, width)

    def cost(self, queries: Queries, width: int) -> float:
        return self.choose(queries, width).cost(queries, width)

    def tiled(self, queries: Queries, width: int = 1) -> Brute:
        """Return the best engine that can show the weights themselves."""
        engines = [engine for engine in self._engines if isinstance(engine, Brute)]
        return self._best(engines, queries, width)

    def _best(self, engines: Sequence[Kind], queries: Queries, width: int) -> Kind:
        for engine in engines:
            if engine.name == self._algorithm:
                return engine
        if len(engines) == 1 or self._brute.cost(queries, width) < _SMALL_CALL:
            return engines[0]
        return min(engines, key=lambda engine: engine.cost(queries, width))

    def sums(self, queries: Queries, summand: Summand, workers: Workers) -> Answer:
        engine = self.choose(queries, summand.width)
        answer = engine.sums(queries, summand, workers)
        if not isinstance(engine, Brute):
            unsure = np.flatnonzero(answer.error > TOLERANCE)
            if len(unsure):
                rest = queries.take(unsure)
                engine = self.tiled(rest, summand.width)
                answer.put(unsure, *engine.sums(rest, summand, workers.quiet()))
        return answer
