"""Small synthetic data sets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._utils.validation import check_count

__all__ = ["make_sine_trend"]


def make_sine_trend(
    n_samples: int = 40, noise: float = 1.0, random_state: Any = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Draw ``y = 2 sin x + x + noise``, with x uniform on [0, 5).

    Parameters
    ----------
    n_samples : int, default=40
        The number of rows.
    noise : float, default=1.0
        The standard deviation of the normal noise.
    random_state : int, RandomState or None, default=None
        Seeds x and the noise.

    Returns
    -------
    X : ndarray of shape (n_samples, 1)
        The points, in rising order. So cross-validate with shuffled folds, as from
        ``KFold(shuffle=True)``: plain ones would test extrapolation.
    y : ndarray of shape (n_samples,)
        The noisy values.

    Examples
    --------
    >>> from sklearn_nw.datasets import make_sine_trend
    >>> X, y = make_sine_trend(random_state=0)
    >>> X.shape, y.shape
    ((40, 1), (40,))
    """
    check_count("n_samples", n_samples)
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be a finite number, 0 or more; got {noise!r}.")
    generator = check_random_state(random_state)
    x = np.sort(generator.uniform(0, 5, n_samples))
    return x[:, None], 2 * np.sin(x) + x + generator.normal(0, noise, n_samples)
