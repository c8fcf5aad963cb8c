"""What the engines and the search know about each kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from .. import kernels
from .._softmax.scores import Profile
from .._utils.arrays import TINY, Array, ratio
from .._utils.sums import Tile, exponentiate
from .._utils.validation import checked_weights, is_named

_INFINITE = 1 / TINY
"""The log scale of a query with an infinite weight. It exceeds any finite one."""


@dataclass(frozen=True)
class Kernel:
    """A kernel's function and shape. A user's callable has only the function."""

    function: Callable[[Array], Any]
    compact: bool = False
    """Whether it is zero from ``u = 1`` on."""
    decay: int = 0
    """The ``p`` of a kernel ``exp(-u**p / p)``, or 0."""
    polynomial: tuple[int, int] | None = None
    """The ``(p, m)`` of a kernel ``(1 - u**p)**m``."""

    def weigh(self, u: Array) -> Tile:
        """Weigh scaled distances, overwriting them. Infinite ones get no weight."""
        if self.decay == 2:
            with np.errstate(over="ignore"):
                u *= u
        if self.decay:
            u *= -1.0 / self.decay
            return exponentiate(u)
        if self.polynomial and self.polynomial[1]:
            p, m = self.polynomial
            u = _raised(u.clip(0.0, 1.0, out=u), p)
            return Tile(0.0, _raised(np.subtract(1.0, u, out=u), m))
        if self.compact:
            return Tile(0.0, self.function(u))
        if self is CONSTANT:
            return Tile(0.0, (u < np.inf).astype(float))
        return self._weigh_by_callable(u)

    @cached_property
    def profile(self) -> Profile:
        """A compact kernel as a polynomial, which the compiled loop evaluates."""
        if self.polynomial:
            p, m = self.polynomial
            return Profile(p, np.eye(m + 1)[m], self.weigh)
        # The cosine's Taylor series in u² = 1 - t, which is exact to rounding.
        terms = [(-(np.pi**2) / 4) ** k / factorial(2 * k) for k in range(11)]
        in_t = Polynomial(terms)(Polynomial([1, -1])).coef
        return Profile(2, np.append(0.0, in_t[1:]), self.weigh)

    @property
    def log_slope(self) -> Callable[[Array], Array] | None:
        """The slope of ``log K`` where K is positive; None if unknown or a jump."""
        if self.decay:
            return lambda u: -(u ** (self.decay - 1))
        if self.polynomial and self.polynomial[1]:
            p, m = self.polynomial
            return lambda u: ratio(-m * p * u ** (p - 1), 1 - u**p)
        if self.function is kernels.cosine:
            return lambda u: -np.pi / 2 * np.tan(np.pi / 2 * u)
        return np.zeros_like if self is CONSTANT else None

    def _weigh_by_callable(self, u: Array) -> Tile:
        """Weigh by a user's function. Infinite weights share a query's attention."""
        absent = np.isinf(u)
        u[absent] = 1.0
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            weights = checked_weights(self.function(u), u.shape)
        weights[absent] = 0.0
        top = weights.max(axis=1, initial=0.0)
        infinite = np.isinf(top)
        weights[infinite] = np.isinf(weights[infinite])
        top[infinite] = 1.0
        log_top = np.log(top, out=np.full_like(top, -_INFINITE), where=top > 0)
        log_top[infinite] = _INFINITE
        return Tile(log_top, ratio(weights, top[:, None]))

    def width_factor(self, n_features: int) -> float:
        """Return the bandwidth that smooths as much as a Gaussian of bandwidth 1.

        It matches the variance of the radial kernel, and is 1 if there is none.
        """
        if self is GAUSSIAN:
            return 1.0
        # Each axis has variance ∫ K u^(d+1) du / (d ∫ K u^(d-1) du). The grid is even
        # in log u, which supplies one more power of u.
        u = np.geomspace(1e-4, 1e4, 8000)
        with np.errstate(divide="ignore"):
            profile = np.log(self.weigh(u[None].copy()).weights[0])
        mass = exponentiate(profile + n_features * np.log(u)).weights
        moment = mass * u**2
        if moment[-1] >= 1e-3 * moment.max():
            return 1.0
        return float(np.sqrt(n_features * mass.sum() / moment.sum()))


def _raised(base: Array, power: int) -> Array:
    """Return ``base**power`` in place, for a power of 1 or 3 times a power of two."""
    if power % 2 == 0:
        return _raised(np.square(base, out=base), power // 2)
    if power == 3:
        base *= base * base
    return base


KERNELS = {
    "gaussian": Kernel(kernels.gaussian, decay=2),
    "exponential": Kernel(kernels.exponential, decay=1),
    "constant": Kernel(kernels.constant),
    "boxcar": Kernel(kernels.boxcar, compact=True, polynomial=(2, 0)),
    "triangular": Kernel(kernels.triangular, compact=True, polynomial=(1, 1)),
    "epanechikov": Kernel(kernels.epanechikov, compact=True, polynomial=(1, 1)),
    "epanechnikov": Kernel(kernels.epanechnikov, compact=True, polynomial=(2, 1)),
    "biweight": Kernel(kernels.biweight, compact=True, polynomial=(2, 2)),
    "triweight": Kernel(kernels.triweight, compact=True, polynomial=(2, 3)),
    "tricube": Kernel(kernels.tricube, compact=True, polynomial=(3, 3)),
    "cosine": Kernel(kernels.cosine, compact=True),
}
GAUSSIAN, CONSTANT = KERNELS["gaussian"], KERNELS["constant"]


def resolve_kernel(kernel: Any) -> Kernel:
    """Return the record for the ``kernel`` argument."""
    if is_named(kernel, *KERNELS):
        return KERNELS[kernel.lower()]
    if callable(kernel):
        known = (record for record in KERNELS.values() if record.function is kernel)
        return next(known, Kernel(kernel))
    raise ValueError(
        f"Unknown kernel {kernel!r}. Use one of {', '.join(KERNELS)}, "
        "dot_product, a callable or a Similarity."
    )
