"""Keeping an estimator whole: through a pickle, and through a ``fit`` that fails.

A public estimator sets its ``__module__`` to the public one, since that is the name
that pickles hold. Its fit is the attribute ``_state``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from .._utils.validation import check_workers
from .migrations import migrate
from .storage import FORMAT, from_plain, to_plain


def get_state(estimator: Any) -> dict[str, Any]:
    """Serve as ``__getstate__``."""
    attributes = {**BaseEstimator.__getstate__(estimator), "_format": FORMAT}
    if "_state" in attributes:
        attributes["_state"] = to_plain(attributes["_state"])
    return attributes


def set_state(estimator: Any, attributes: dict[str, Any]) -> None:
    """Serve as ``__setstate__``."""
    BaseEstimator.__setstate__(estimator, attributes)
    migrate(estimator, vars(estimator).pop("_format"))
    if plain := vars(estimator).pop("_state", None):
        estimator._state = from_plain(plain)


Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Make a ``fit`` that fails or is interrupted leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_workers(self.n_jobs, self.verbose)
        self._limits.check_shape(X, self)
        before = dict(vars(self))
        try:
            for name in before:
                if name == "_state" or (name[-1] == "_" and name[0] != "_"):
                    delattr(self, name)
            return fit(self, X, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded  # type: ignore[return-value]
