"""Kernels: functions of the scaled distance ``u``, each with ``K(0) = 1``.

>>> from sklearn_nw import kernels
>>> kernels.epanechnikov([0, 0.5, 2])
array([1.  , 0.75, 0.  ])
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "Similarity",
    "biweight",
    "boxcar",
    "constant",
    "cosine",
    "epanechikov",
    "epanechnikov",
    "exponential",
    "gaussian",
    "triangular",
    "tricube",
    "triweight",
]


def _inside(u: ArrayLike) -> NDArray[Any]:
    """Return ``min(|u|, 1)``, at which every compact kernel has reached zero."""
    return np.abs(u, dtype=float).clip(0.0, 1.0)


def gaussian(u: ArrayLike) -> NDArray[Any]:
    """``exp(-u² / 2)``."""
    with np.errstate(over="ignore"):
        return np.exp(-0.5 * np.square(u, dtype=float))


def exponential(u: ArrayLike) -> NDArray[Any]:
    """``exp(-u)``."""
    return np.exp(-np.abs(u, dtype=float))


def constant(u: ArrayLike) -> NDArray[Any]:
    """``1`` at every distance, so the prediction is the mean."""
    return np.ones_like(u, dtype=float)[()]


def boxcar(u: ArrayLike) -> NDArray[Any]:
    """``1`` if ``u < 1``, strictly, and ``0`` otherwise."""
    return (np.abs(u) < 1).astype(float)


def triangular(u: ArrayLike) -> NDArray[Any]:
    """``max(1 - u, 0)``."""
    return 1.0 - _inside(u)


def epanechikov(u: ArrayLike) -> NDArray[Any]:
    """``max(1 - u, 0)``, spelled and defined as in *Dive into Deep Learning*.

    This is the triangular kernel. The parabola is :func:`epanechnikov`.
    """
    return triangular(u)


def epanechnikov(u: ArrayLike) -> NDArray[Any]:
    """``max(1 - u², 0)``."""
    return 1.0 - np.square(_inside(u))


def biweight(u: ArrayLike) -> NDArray[Any]:
    """``(1 - u²)²`` for ``u < 1``."""
    return np.square(epanechnikov(u))


def triweight(u: ArrayLike) -> NDArray[Any]:
    """``(1 - u²)³`` for ``u < 1``."""
    base = epanechnikov(u)
    return base * base * base


def tricube(u: ArrayLike) -> NDArray[Any]:
    """``(1 - u³)³`` for ``u < 1``: the kernel of LOESS."""
    inside = _inside(u)
    base = 1.0 - inside * inside * inside
    return base * base * base


def cosine(u: ArrayLike) -> NDArray[Any]:
    """``cos(π u / 2)`` for ``u < 1``."""
    # As a sine it is exactly 0 at the edge.
    return np.sin(np.pi / 2 * triangular(u))


@dataclass(frozen=True)
class Similarity:
    """A kernel from a similarity: the weights are ``function(Q, X) ** (1 / h²)``.

    Parameters
    ----------
    function : callable
        Takes queries and keys as rows, and returns non-negative weights of shape
        (queries, keys). It is called on tiles, so each weight must depend on its own
        pair only.

    Examples
    --------
    >>> from sklearn.metrics.pairwise import rbf_kernel
    >>> from sklearn_nw import NadarayaWatsonRegressor, kernels
    >>> model = NadarayaWatsonRegressor(kernels.Similarity(rbf_kernel), bandwidth=1)
    >>> model.fit([[0], [1]], [0, 10]).predict([[0]]).round(3)
    array([2.689])
    """

    function: Callable[[NDArray[Any], NDArray[Any]], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"Similarity needs a function; got {self.function!r}.")
