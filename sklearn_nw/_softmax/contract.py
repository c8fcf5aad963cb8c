"""The softmax-weighted sums, and the choice between NumPy and the compiled loop.

The choice depends on the job alone, and never on what has run before, so that a result
can be repeated to the last digit.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.sums import Sums
from .._utils.threads import is_compiled
from . import tiled
from .scores import Backward, CompactSums, Profile, Scores

_compiling = Lock()


@cache
def has_numba() -> bool:
    """Whether Numba is installed. This does not import it."""
    with suppress(ImportError):  # an import hook may refuse it
        return find_spec("numba") is not None
    return False


@cache
def _loop(dtype: np.dtype) -> Any:
    """Return the compiled loop for a float type, or NumPy's sums if there is none.

    Numba only saves time, so no failure of it is an error. The second attempt does
    without its cache, which may be damaged or have no folder to write to.
    """
    for use_cache in (True, False):
        with suppress(Exception):
            if not import_module("numba").config.DISABLE_JIT:
                return import_module(".compiled", __package__).Loop(dtype, use_cache)
    return tiled


def _implementation(scores: Scores) -> Any:
    """Return the compiled loop if it suits these scores, and else NumPy's sums."""
    n_pairs = len(scores.left) * len(scores.right)
    # A few queries leave the vector lanes idle, and masked pairs go one by one.
    hidden = len(scores.hidden.rows) if scores.hidden else 0
    suits = len(scores.left) >= 8 and hidden < n_pairs / 30 and not scores.adjust
    if not (suits and is_compiled(n_pairs)):
        return tiled
    with _compiling:  # one thread compiles, and the others wait for it
        return _loop(scores.left.dtype)


def weighted_sums(scores: Scores, columns: Array, squared: Array | None = None) -> Sums:
    """Sum the columns in bounded memory, on this thread.

    ``squared`` holds more columns, which are summed under the squared weights.
    """
    columns = columns.astype(scores.left.dtype, copy=False)
    return _implementation(scores).sums(scores, columns, squared)


def compact_sums(
    scores: Scores, profile: Profile, columns: Array, squared: Array | None
) -> CompactSums:
    """Sum under a compact kernel, where the products are squared distances."""
    return _implementation(scores).compact_sums(scores, profile, columns, squared)


def differentiated(scores: Scores, columns: Array) -> tuple[Sums, Backward]:
    """Return the sums, and a function for the backward pass.

    The scores may have at most ``most_queries`` rows, and no ``least_root``.
    """
    columns = columns.astype(scores.left.dtype, copy=False)
    return _implementation(scores).differentiated(scores, columns)


def most_queries(scores: Scores) -> int:
    """Return the number of queries that ``differentiated`` takes at once."""
    if _implementation(scores) is not tiled:
        return len(scores.left)
    return max(2 * tiled.TILE_BYTES // (len(scores.right) * scores.left.itemsize), 1)
