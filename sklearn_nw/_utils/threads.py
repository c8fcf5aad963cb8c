"""Running blocks of work on threads, and reporting progress."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside.

    Tiles are too small for BLAS threads to pay. The limit is process-wide, so
    callers are counted, and the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._controller: ThreadpoolController | None = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


@dataclass(frozen=True)
class Workers:
    """The ``n_jobs`` and ``verbose`` of a call."""

    n_jobs: int | None = None
    verbose: int = 0

    def quiet(self) -> Workers:
        return Workers(self.n_jobs)

    def say(self, message: str) -> None:
        if self.verbose:
            print(f"[sklearn_nw] {message}", flush=True)

    def map(
        self, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Do each task and return the results in order. One task starts no thread."""
        if len(tasks) <= 1:
            return self._collect(map(work, tasks), len(tasks))
        threads = min(effective_n_jobs(self.n_jobs), len(tasks))
        with serial_blas:
            if threads == 1:
                return self._collect(map(work, tasks), len(tasks))
            pool = ThreadPoolExecutor(threads)
            try:
                return self._collect(pool.map(work, tasks), len(tasks))
            finally:
                pool.shutdown(cancel_futures=True)

    def _collect(self, results: Iterable[Result], total: int) -> list[Result]:
        done: list[Result] = []
        for result in results:
            done.append(result)
            if 10 * len(done) // total > 10 * (len(done) - 1) // total:
                self.say(f"weighing keys: {len(done) / total:.0%}")
        return done
