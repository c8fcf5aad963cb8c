"""The two calls that everything makes, and the choice of who serves them.

The choice depends on the job alone, and never on what has run before, so that a result
can be repeated to the last digit.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .._utils.arrays import Array
from .._utils.sums import Sums
from .._utils.threads import Workers
from . import tiled
from .scores import Backward, Scores


@cache
def _installed() -> bool:
    with suppress(ImportError):
        return bool(find_spec("numba"))
    return False


@cache
def _compiled() -> Any:
    try:
        numba = import_module("numba")
    except ImportError:
        return None
    return None if numba.config.DISABLE_JIT else import_module(".compiled", __package__)


def _server(scores: Scores, workers: Workers) -> Any:
    n_pairs = len(scores.left) * len(scores.right)
    # The loop has no use for a few queries' lanes, and meets hidden pairs one by one.
    hidden = len(scores.hidden.rows) if scores.hidden else 0
    suits = len(scores.left) >= 8 and hidden < n_pairs / 30 and not scores.adjust
    return (suits and workers.for_pairs(n_pairs).large and _compiled()) or tiled


def speed_up(n_pairs: int) -> float:
    """Return about how much faster than NumPy a job would be, and import nothing."""
    return 3.0 if Workers().for_pairs(n_pairs).large and _installed() else 1.0


def weighted_sums(
    scores: Scores, columns: Array, workers: Workers, squared: Array | None = None
) -> Sums:
    """Sum the columns in bounded memory, on this thread.

    With no columns, it only finds the highest scores. ``squared`` is one more column,
    which is summed under the squared weights.
    """
    columns = columns.astype(scores.left.dtype, copy=False)
    return _server(scores, workers).sums(scores, columns, squared)


def differentiated(
    scores: Scores, columns: Array, workers: Workers
) -> tuple[Sums, Backward]:
    """Also return the way back. Give it at most ``most_queries`` at a time."""
    columns = columns.astype(scores.left.dtype, copy=False)
    return _server(scores, workers).differentiated(scores, columns)


def most_queries(scores: Scores, workers: Workers) -> int:
    if _server(scores, workers) is not tiled:
        return len(scores.left)
    return max(2 * tiled.TILE_BYTES // (len(scores.right) * scores.left.itemsize), 1)
