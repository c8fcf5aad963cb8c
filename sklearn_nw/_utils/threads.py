"""Running blocks of work on threads, and reporting progress."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


_WORTH_THREADS = 2e6
"""Pairs of a query and a key. With fewer, threads mostly wait for the interpreter."""

_WORTH_COMPILING = 1e7
"""Pairs. NumPy takes some 40 ms for these, and loading Numba ten times that, once."""

_MANY_KEYS = 1000
"""Above this many keys a tenth of that work will do, since searches repeat a call."""

TRIAL = 0.07
"""The share of the rest of a search that a trial counts as: their number is open."""

_limiting = threading.Lock()
_n_cores = cache(cpu_count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since tiles are too small for its threads to pay.

    The limit is process-wide, and only the thread that set it can restore it. So the
    first caller in owns it, and callers that overlap leave it alone.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


class Progress:
    """The share of one call that is done. It prints a line for each tenth."""

    def __init__(self) -> None:
        self.done, self._start = 0.0, time.perf_counter()

    def advance(self, done: float) -> None:
        if int(10 * done + 1e-9) > int(10 * self.done + 1e-9):
            left = round((time.perf_counter() - self._start) * (1 - done) / done)
            line = f"{int(100 * done + 1e-8)}% done, {timedelta(seconds=left)} left"
            print(f"[sklearn_nw] {line}", flush=True)
        self.done = max(self.done, done)


@dataclass(frozen=True)
class Workers:
    """How a piece of a call's work runs: on which threads, and as what share of it."""

    n_jobs: int | None = None
    progress: Progress | None = None
    until: float = 1.0
    """The share of the call that is done once this piece is."""
    large: bool = False
    """Whether the job, however it is cut up, is worth the compiled sums."""

    @property
    def n_threads(self) -> int:
        """Threads of this process, whatever back end joblib has been given."""
        n_jobs = self.n_jobs or 1
        return n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1)

    def threaded_for(self, n_pairs: float) -> Workers:
        """Stay on one thread for a job that is too small to repay starting more."""
        return self if n_pairs > _WORTH_THREADS else self.single()

    def for_pairs(self, n_pairs: float) -> Workers:
        """Mark a job as ``large`` if it has enough pairs of a query and a key."""
        large = n_pairs >= _WORTH_COMPILING
        return replace(self, large=True) if large else self

    def for_sums(self, n_queries: float, n_keys: int, n_features: int) -> Workers:
        """Settle both the threads and ``large``, for one pass over all the pairs."""
        n_pairs = n_queries * n_keys
        # Sixteen features take about as long as the rest of a pair's work.
        work = n_pairs * (1 + n_features // 16)
        workers = self.threaded_for(work)
        return workers.for_pairs(10 * work if n_keys > _MANY_KEYS else n_pairs)

    def single(self) -> Workers:
        return replace(self, n_jobs=None) if self.n_jobs else self

    def part(self, share: float) -> Workers:
        """Return those for a step that takes a share of what is left of this work."""
        if not self.progress:
            return self
        done = self.progress.done
        return replace(self, until=done + share * (self.until - done))

    def quiet(self) -> Workers:
        return self.part(0)

    def finish(self) -> None:
        """Report that this work is done."""
        if self.progress:
            self.progress.advance(self.until)

    def each(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Workers]]:
        """Yield each task with the workers for its equal share of this work."""
        for number, task in enumerate(tasks):
            part = self.part(1 / (len(tasks) - number))
            yield task, part
            part.finish()

    def map(
        self, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Do each task and return the results in order. One task starts no thread."""
        if len(tasks) == 1 and not self.progress:
            return [work(tasks[0])]
        with ExitStack() as stack:
            run: Callable[..., Iterable[Result]] = map
            if len(tasks) > 1:
                stack.enter_context(serial_blas())
            if (threads := min(self.n_threads, len(tasks))) > 1:
                run = stack.enter_context(ThreadPoolExecutor(threads)).map
            return [result for _, result in zip(self.each(tasks), run(work, tasks))]


def workers_of(estimator: Any) -> Workers:
    """Return those for one call of an estimator's method."""
    return Workers(estimator.n_jobs, Progress() if estimator.verbose else None)
