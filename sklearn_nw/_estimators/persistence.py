"""Pickling an estimator, and restoring it after a ``fit`` that fails.

A public estimator sets its ``__module__`` to the public one, since that is the name
that pickles hold. Its fit is the attribute ``_state``.
"""

from __future__ import annotations

from functools import wraps
from typing import Any

from sklearn.base import BaseEstimator

from .._utils.progress import stage
from .._utils.threads import Method, job
from .._utils.validation import check_threads
from .migrations import migrate
from .storage import FORMAT, from_plain, to_plain


def get_state(estimator: Any) -> dict[str, Any]:
    """Return the estimator's attributes for a pickle, with its fit as plain data."""
    attributes = {**BaseEstimator.__getstate__(estimator), "_format": FORMAT}
    if "_state" in attributes:
        attributes["_state"] = to_plain(attributes["_state"])
    return attributes


def set_state(estimator: Any, attributes: dict[str, Any]) -> None:
    """Restore an estimator from a pickle's attributes, in any released format."""
    BaseEstimator.__setstate__(estimator, attributes)
    migrate(estimator, vars(estimator).pop("_format"))
    if plain := vars(estimator).pop("_state", None):
        estimator._state = from_plain(plain)


def all_or_nothing(fit: Method) -> Method:
    """Make a ``fit`` that fails or is interrupted leave the estimator as it was."""

    run = job(stage(1)(fit))

    @wraps(fit)
    def guarded(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_threads(self.n_jobs, self.verbose)
        self._limits.check_shape(X, self)
        before = dict(vars(self))
        try:
            for name in before:
                if name == "_state" or (name[-1] == "_" and name[0] != "_"):
                    delattr(self, name)
            return run(self, X, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded  # type: ignore[return-value]
