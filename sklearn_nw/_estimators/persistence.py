"""Pickles that hold only plain data, so that the inside stays free to change."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from .._utils.threads import Workers
from .._utils.validation import check_workers

FORMAT = 3


def blank_estimator(path: str) -> Any:
    """Make the empty estimator that a pickle then fills. Only pickles call this."""
    module, _, name = f"sklearn_nw.{path}".rpartition(".")
    return object.__new__(getattr(import_module(module), name))


blank_estimator.__module__ = "sklearn_nw"


class PublicModule(str):
    """A class's ``__module__``, which reads as its public module.

    skops writes that name into its files, where a private one would tie them to today's
    layout. But ``inspect`` looks the name up in ``sys.modules`` to find the source, so
    as a key it stands for the module that defines the class.
    """

    _source: str

    def __new__(cls, source: str) -> PublicModule:
        name = super().__new__(cls, source.partition("._")[0])
        name._source = source
        return name

    def __hash__(self) -> int:
        return hash(self._source)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self._source)

    def __reduce__(self) -> Any:
        return str, (str(self),)


class Persistent(BaseEstimator):
    """An estimator whose fit is the plain dict ``_state``.

    ``_model`` holds the private objects. It is not pickled, but rebuilt on loading.
    """

    _state: dict[str, Any]
    _model: Any
    n_jobs: int | None
    verbose: int

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _rebuild(self) -> Any:
        """Make ``_model`` from ``_state``."""
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _migrate_from_format_1(self) -> None:
        """Give the state what format 2 added."""
        if hasattr(self, "_state"):
            self._state = {"calibration": None, **self._state}

    def _migrate_from_format_2(self) -> None:
        """Give the state what format 3 added."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Name the class by its public path. A user's subclass is pickled as usual."""
        kind = type(self)
        if not isinstance(kind.__module__, PublicModule):
            return super().__reduce_ex__(protocol)
        path = f"{kind.__module__}.{kind.__name__}".removeprefix("sklearn_nw.")
        return blank_estimator, (path,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format": FORMAT}
        state.pop("_model", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format")
        if version > FORMAT:
            raise ValueError(
                f"This pickle has format {version}, and this sklearn_nw reads up to "
                f"{FORMAT}. Upgrade sklearn-nw."
            )
        super().__setstate__(state)
        if version < FORMAT:  # arguments that came later get their defaults
            for name, parameter in inspect.signature(type(self)).parameters.items():
                self.__dict__.setdefault(name, parameter.default)
        if version < 2:
            self._migrate_from_format_1()
        if version < 3:
            self._migrate_from_format_2()
        if hasattr(self, "_state"):
            self._model = self._rebuild()


Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Make a ``fit`` that fails or is interrupted leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: Persistent, *args: Any, **kwargs: Any) -> Any:
        check_workers(self.n_jobs, self.verbose)
        before = dict(vars(self))
        try:
            for name in before:
                if name in ("_state", "_model") or (name[-1] == "_" and name[0] != "_"):
                    delattr(self, name)
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded  # type: ignore[return-value]
