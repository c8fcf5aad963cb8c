"""Running blocks of work on threads, and reporting progress."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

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


@dataclass(frozen=True)
class Workers:
    """The ``n_jobs`` and ``verbose`` of a call."""

    n_jobs: int | None = None
    verbose: int = 0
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
        return Workers(self.n_jobs, self.verbose, True) if large else self

    def for_sums(self, n_queries: int, n_keys: int, n_features: int) -> Workers:
        """Settle both the threads and ``large``, for one pass over all the pairs."""
        n_pairs = n_queries * n_keys
        # Sixteen features take about as long as the rest of a pair's work.
        work = n_pairs * (1 + n_features // 16)
        workers = self.threaded_for(work)
        return workers.for_pairs(10 * work if n_keys > _MANY_KEYS else n_pairs)

    def single(self) -> Workers:
        return Workers(None, self.verbose, self.large)

    def quiet(self) -> Workers:
        return Workers(self.n_jobs, 0, self.large)

    def say(self, message: str) -> None:
        if self.verbose:
            print(f"[sklearn_nw] {message}", flush=True)

    def counting(
        self, results: Iterable[Result], total: int, doing: str
    ) -> Iterator[Result]:
        """Pass results on, and say when another tenth of them is dealt with."""
        for done, result in enumerate(results, 1):
            yield result
            if 10 * done % total < 10:
                self.say(f"{doing}: {done / total:.0%}")

    def map(
        self,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        doing: str = "weighing keys",
    ) -> list[Result]:
        """Do each task and return the results in order. One task starts no thread."""
        if len(tasks) == 1 and not self.verbose:
            return [work(tasks[0])]
        threads = min(self.n_threads, len(tasks))
        with ExitStack() as stack:
            if len(tasks) > 1:
                stack.enter_context(serial_blas())
            run: Callable[..., Iterable[Result]] = map
            if threads > 1:
                run = stack.enter_context(ThreadPoolExecutor(threads)).map
            return list(self.counting(run(work, tasks), len(tasks), doing))
