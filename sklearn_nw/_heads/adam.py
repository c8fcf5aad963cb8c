"""Adam (Kingma and Ba, 2015), for a few steps on batches of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._utils.arrays import Array


def adam(
    start: Array, rates: Array, gradient_at: Callable[[Array], Array], n_steps: int
) -> Array:
    """Return the last parameters. The rates fall over the second half."""
    parameters, (mean, square) = start, np.zeros((2, len(start)), start.dtype)
    for step in range(1, n_steps + 1):
        gradient = gradient_at(parameters).astype(start.dtype)
        # With so few steps, both moving averages are shorter than usual.
        mean += 0.2 * (gradient - mean)
        square += 0.02 * (gradient**2 - square)
        direction = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.98**step)) + 1e-7)
        pace = min(1.0, 2 * (1 - (step - 1) / n_steps))
        parameters = parameters - pace * rates * direction
    return parameters
