"""The largest tables that the estimators take. Beyond them a fit would take hours."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class SizeLimits(NamedTuple):
    """The most rows, columns and classes that an estimator takes."""

    rows: float = 100_000_000
    columns: float = np.inf
    classes: float = np.inf

    def check(self, what: str, count: int, estimator: Any) -> None:
        """Refuse a ``count`` of "rows", "columns" or "classes" above the limit."""
        if count > (limit := getattr(self, what)):
            raise ValueError(
                f"{'y' if what == 'classes' else 'X'} has more than {limit:,} {what}, "
                f"the limit of {type(estimator).__name__}. {_WAYS_OUT[what]}"
            )

    def check_shape(self, X: Any, estimator: Any) -> None:
        """Check X without reading it. Sparse columns count only once X is dense."""
        shape: tuple[int, ...]
        if isinstance(X, list | tuple) and X:
            shape = len(X), np.size(X[0])
        else:
            shape = getattr(X, "shape", ())[: 1 if sparse.issparse(X) else 2]
        for what, count in zip(self._fields, shape):
            if isinstance(count, int):  # a lazy table does not know its length
                self.check(what, count, estimator)


_WAYS_OUT = {
    "rows": "Fit on a sample of them, or use DaskNadarayaWatsonRegressor.",
    "columns": "Select some first, or reduce them as PCA and TruncatedSVD do.",
    "classes": "Merge the rare ones or, if y is a quantity, use a regressor.",
}
