"""Statistics of a long curve's weights, in time linear in its points.

No engine gives a sum over pairs of keys. But such a sum changes little within a
bandwidth. So on many points it is taken at fixed knots, and is linear between them.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._smoothers.mean import AttentionBlock, Smoother
from .._utils.arrays import SUBSET, Array
from .._weights.keys import Queries

_KNOTS_PER_WIDTH = 8
"""The knots in one bandwidth."""


def along_lattice(
    smoother: Smoother,
    queries: Queries,
    statistic: Callable[[Smoother, AttentionBlock], Array],
    n_sums: int,
) -> Array:
    """Compute a statistic of each query's weights; on a long curve, through knots."""
    x, q, window = smoother.keys.points, queries.points, smoother.window
    on_line = (
        x.shape[1] == 1 and window.metric.plain_power is not None and not window.ranked
    )
    if not on_line or len(x) <= SUBSET or x[0, 0] == x[-1, 0]:
        return smoother.per_query(queries, statistic, (n_sums,))
    step = min(float(np.max(window.bandwidth)), x[-1, 0] - x[0, 0]) / _KNOTS_PER_WIDTH
    below, share = np.divmod((q[:, 0] - x[0, 0]) / step, 1)
    knots, place = np.unique(np.append(below, below + 1), return_inverse=True)
    values = smoother.per_query(
        Queries(x[0] + step * knots[:, None]), statistic, (n_sums,)
    )
    low, high = np.split(values[place], 2)
    return low + np.nan_to_num(share)[:, None] * (high - low)
