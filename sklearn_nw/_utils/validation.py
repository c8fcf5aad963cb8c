"""Checks of arguments, with errors that name the argument and the way out."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Bandwidth

LEARNED = ("loo", "loo_shared", "correlated")
RULES = ("scott", "silverman")

_LARGEST_CELL = 1e150
"""Beyond this magnitude, squared differences overflow."""


def lowered(argument: Any) -> Any:
    """Return an option's name in lower case, and any other argument as it is."""
    return argument.lower() if isinstance(argument, str) else argument


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return the choice that a value names, in any letter case."""
    if not isinstance(value, str | Integral) or lowered(value) not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
    return lowered(value)


def is_named(argument: Any, *names: str) -> bool:
    """Compare an argument that may be an array with some names, in any letter case."""
    return isinstance(argument, str) and argument.lower() in names


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: Any, lowest: int = 1) -> int:
    if not is_whole(value) or value < lowest:
        raise ValueError(f"{name} must be an integer, {lowest} or more; got {value!r}.")
    return int(value)


def check_threads(n_jobs: Any, verbose: Any) -> None:
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None or a non-zero integer (-1 for all cores); "
            f"got {n_jobs!r}."
        )
    if not isinstance(verbose, bool):
        check_count("verbose", verbose, 0)


def check_bandwidth(
    bandwidth: Any, n_features: int, per_feature: bool
) -> Bandwidth | str:
    """Return the ``bandwidth`` argument as a rule's name, a float or a new array."""
    one_only = (
        "gives each feature its own width, which needs a Minkowski metric such as "
        "'euclidean' and a distance kernel. Give one number, or 'loo' to learn it."
    )
    if isinstance(bandwidth, str):
        bandwidth = check_choice("A named bandwidth", bandwidth, LEARNED + RULES)
        if bandwidth in RULES and not per_feature:
            raise ValueError(f"bandwidth={bandwidth!r} {one_only}")
        return bandwidth
    try:
        widths = np.array(bandwidth, dtype=float)
    except (TypeError, ValueError):
        widths = np.array(np.nan)
    if isinstance(bandwidth, bool) or not (widths > 0).all():
        raise ValueError(
            "bandwidth must be a positive number, one positive number per feature, "
            f"or one of {LEARNED + RULES}; got {bandwidth!r}."
        )
    if widths.ndim == 0:
        return float(widths)
    if not per_feature:
        raise ValueError(f"An array as bandwidth {one_only}")
    if widths.shape != (n_features,):
        raise ValueError(
            f"bandwidth has shape {widths.shape}, but X has {n_features} features. "
            "Give one number, or one per feature."
        )
    return widths


def name_column(j: int, names: list[Any] | None) -> str:
    return f"column {names[j] if names else int(j)!r}"


def check_magnitude(X: Any, names: list[str] | None) -> None:
    """Refuse infinity, and numbers whose squared differences would overflow."""
    cells = X.data if sparse.issparse(X) else X
    if (
        cells.size
        and max(np.fmax.reduce(cells, None), -np.fmin.reduce(cells, None))
        > _LARGEST_CELL
    ):
        j = (abs(X) > _LARGEST_CELL).nonzero()[1][0]
        raise ValueError(
            "X contains infinity or a value too large to square (over 1e150), in "
            f"{name_column(j, names)}. Rescale it, or use NaN for a gap."
        )


def check_alpha(alpha: Any) -> float | str:
    if is_named(alpha, "auto", "loo"):
        return alpha.lower()
    if not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
        raise ValueError(
            f"alpha must be 'auto', 'loo' or a finite number, 0 or more; got {alpha!r}."
        )
    return float(alpha)


def check_positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, Real) and 0 < float(value) < np.inf
    ):
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def check_span(span: Any) -> int | float | None:
    if span is None:
        return None
    if is_whole(span) and span >= 2:
        return int(span)
    if isinstance(span, float | np.floating) and 0 < span < np.inf:
        return float(span)
    raise ValueError(
        "span must be None, 'loo', a count of rows (an integer, 2 or more) or a share "
        f"of them (a positive float); got {span!r}."
    )


def check_levels(name: str, levels: Any, most_axes: int) -> Array:
    """Return probabilities as an array, each strictly between 0 and 1."""
    array = np.asarray(levels)
    numeric = array.dtype.kind in "iuf" and array.size and array.ndim <= most_axes
    if not (numeric and ((array > 0) & (array < 1)).all()):
        raise ValueError(
            f"{name} must be strictly between 0 and 1, as 0.9 is for 90%; "
            f"got {levels!r}."
        )
    return array.astype(float)


def checked_weights(result: Any, shape: tuple[int, ...]) -> Array:
    """Copy the result of a user's kernel, and check that it holds weights."""
    weights = np.array(result, dtype=float)
    if weights.shape != shape:
        raise ValueError(
            f"kernel returned weights of shape {weights.shape}; it must return one "
            f"for each query and key, here {shape}."
        )
    if not (weights >= 0).all():
        fault = "NaN" if np.isnan(weights).any() else "negative"
        raise ValueError(
            f"kernel returned {fault} weights; it must return numbers that are 0 or "
            "more."
        )
    return weights


class ReliabilityWarning(UserWarning):
    """A result is probably not what was meant. The text names the way out."""


def warn_unreliable(message: str) -> None:
    warnings.warn(message, ReliabilityWarning, stacklevel=2)


def refuse_masked(name: str, data: Any) -> None:
    """Refuse masked cells: NumPy would read the fill values behind them as data."""
    if np.ma.isMA(data) and np.ma.is_masked(data):
        raise ValueError(
            f"{name} contains masked cells, which count as NaN. Drop or fill them."
        )


def check_fits_in_memory(
    what: str, shape: tuple[int, int], copies: int, way_out: str
) -> None:
    """Raise a MemoryError at once if ``copies`` such matrices cannot be held."""
    try:
        np.empty((copies, *shape))
    except MemoryError:
        gigabytes = 8e-9 * shape[0] * shape[1]
        raise MemoryError(
            f"{what} of {shape[0]:,} by {shape[1]:,} needs {gigabytes:,.1f} GB, "
            f"too much for this machine. {way_out}"
        ) from None
