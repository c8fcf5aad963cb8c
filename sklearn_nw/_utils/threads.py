"""Running a call's tasks on threads.

The estimator's ``n_jobs``, and whether the call repays loading Numba, are context
variables. So the numerical code does not pass them from function to function.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from .progress import STAGE, Progress, Stage, setting

Task = TypeVar("Task")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

_WORTH_THREADS = 2e6
"""Pairs of a query and a key. With fewer, threads mostly wait for the interpreter."""

_WORTH_COMPILING = 1e7
"""Pairs. NumPy takes some 40 ms for these, and loading Numba ten times that, once."""

_MANY_KEYS = 1000
"""Above this many keys a tenth of that work will do, since searches repeat a call."""

N_JOBS = ContextVar[int | None]("n_jobs", default=None)
"""The threads that ``map_tasks`` may use, as in scikit-learn."""

COMPILED = ContextVar("compiled", default=False)
"""Whether the job as a whole repays the compiled sums, however small its blocks are."""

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


class Workload(NamedTuple):
    """The size of a pass over all pairs of a query and a key."""

    n_queries: float
    n_keys: int
    n_features: int = 1

    @property
    def _cost(self) -> float:
        # Sixteen features take about as long as the rest of a pair's work.
        return self.n_queries * self.n_keys * (1 + self.n_features // 16)

    @property
    def repays_threads(self) -> bool:
        return self._cost > _WORTH_THREADS

    @property
    def repays_compiling(self) -> bool:
        if self.n_keys > _MANY_KEYS:
            return 10 * self._cost >= _WORTH_COMPILING
        return self.n_queries * self.n_keys >= _WORTH_COMPILING

    def compiling(self) -> AbstractContextManager:
        """Within this context, all sums are compiled if the workload repays it."""
        return setting(COMPILED, COMPILED.get() or self.repays_compiling)


def is_compiled(n_pairs: float) -> bool:
    """Whether a sum over this many pairs uses Numba, by its own size or its job's."""
    return COMPILED.get() or n_pairs >= _WORTH_COMPILING


def n_threads() -> int:
    """Return the number of threads in this process, whatever joblib's back end is."""
    n_jobs = N_JOBS.get() or 1
    return n_jobs if n_jobs > 0 else max(_n_cores() + 1 + n_jobs, 1)


def map_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], threaded: bool = True
) -> list[Result]:
    """Return ``work(task)`` for each task, in order, and report the progress.

    A task that runs on a pool's thread starts no threads of its own.
    """
    current = STAGE.get()
    if len(tasks) == 1 and not current:
        return [work(tasks[0])]
    with setting(STAGE, None), ExitStack() as stack:
        run: Callable[..., Iterable[Result]] = map
        if len(tasks) > 1:
            stack.enter_context(serial_blas())
        if threaded and (size := min(n_threads(), len(tasks))) > 1:
            pool = ThreadPoolExecutor(size, "", COMPILED.set, (COMPILED.get(),))
            run = stack.enter_context(pool).map
        if not current:
            return list(run(work, tasks))
        results, milestones = [], current.milestones(current.per_pass, len(tasks))
        for result, done in zip(run(work, tasks), milestones):
            results.append(result)
            current.progress.advance(done)
        return results


def job(method: Method) -> Method:
    """Run an estimator's method under its ``n_jobs`` and ``verbose``."""

    @wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A method that another one calls reports as a part of that call.
        starts = self.verbose and not STAGE.get()
        current = Stage(Progress(), 1.0, 1.0) if starts else STAGE.get()
        with setting(N_JOBS, self.n_jobs), setting(STAGE, current):
            result = method(self, *args, **kwargs)
        if starts and current:
            current.progress.advance(1.0)
        return result

    return run  # type: ignore[return-value]
