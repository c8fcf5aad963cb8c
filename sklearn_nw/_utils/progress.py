"""The progress of a call, which ``verbose=1`` prints.

A call consists of passes over the data, each of which is one ``map_tasks``. A search
does not know its number of passes. So each pass counts as a fixed share of the work
that is left, and a ``stage`` bounds what the passes within it can add up to.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from .arrays import ROUNDING

_TRIAL = 0.07
"""The share of a search's remaining work that one pass counts as."""


class Progress:
    """The share of one call that is done. It prints a line for each tenth."""

    def __init__(self) -> None:
        self.done, self._start = 0.0, time.perf_counter()

    def advance(self, done: float) -> None:
        before, percent = (int(100 * share + ROUNDING) for share in (self.done, done))
        if percent // 10 > before // 10:
            seconds = (time.perf_counter() - self._start) * (1 - done) / done
            left = timedelta(seconds=round(seconds))
            print(f"[sklearn_nw] {percent}% done, {left} left", flush=True)
        self.done = max(self.done, done)


class Stage(NamedTuple):
    """A part of a call."""

    progress: Progress
    end: float
    """The share of the call that is done once this stage is."""
    per_pass: float
    """The share of the stage's remaining work that one pass counts as."""

    def milestones(self, share: float, n_steps: int) -> Any:
        """Return the progress after each of equal steps through a share of the rest."""
        done = self.progress.done
        return np.linspace(done, done + share * (self.end - done), n_steps + 1)[1:]


STAGE = ContextVar[Stage | None]("stage", default=None)
"""The running stage, or None if no progress is printed."""


@contextmanager
def setting(variable: ContextVar, value: Any) -> Iterator[None]:
    """Give a context variable a value within a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def stage(share: float, per_pass: float = _TRIAL) -> Iterator[None]:
    """Count a block, or a decorated function, as a share of the remaining work."""
    if not (outer := STAGE.get()):
        yield
        return
    (end,) = outer.milestones(share, 1)
    with setting(STAGE, Stage(outer.progress, end, per_pass)):
        yield
    outer.progress.advance(end)
