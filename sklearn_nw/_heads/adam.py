"""Adam (Kingma and Ba, 2015), for a few steps on batches of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._utils.arrays import Array

_DECAYS = 0.8, 0.98
"""Adam's β₁ and β₂. With so few steps, both are lower than usual."""


def adam(
    start: Array, rates: Array, gradient_at: Callable[[Array], Array], n_steps: int
) -> Array:
    """Return the last parameters. The rates fall over the second half."""
    parameters, (mean, square) = start, np.zeros((2, len(start)), start.dtype)
    first, second = _DECAYS
    for step in range(1, n_steps + 1):
        gradient = gradient_at(parameters).astype(start.dtype)
        mean += (1 - first) * (gradient - mean)
        square += (1 - second) * (gradient**2 - square)
        deviation = np.sqrt(square / (1 - second**step))
        direction = mean / (1 - first**step) / (deviation + 1e-7)
        pace = min(1.0, 2 * (1 - (step - 1) / n_steps))
        parameters = parameters - pace * rates * direction
    return parameters
