"""Pickles that hold only plain data, so that the inside stays free to change."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ClassVar, TypeVar, get_args, get_type_hints

from sklearn.base import BaseEstimator

from .._utils.threads import Workers
from .._utils.validation import check_workers
from .limits import Limits
from .migrations import FORMAT, migrate

_fields: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def _is_record(kind: Any) -> bool:
    module = getattr(kind, "__module__", "")
    return module.startswith("sklearn_nw.") and "._" in module


def to_plain(value: Any) -> Any:
    """Turn this package's records into dicts of their fields."""
    if type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    if not _is_record(type(value)):
        return value
    return {name: to_plain(getattr(value, name)) for name in _fields(type(value))}


def from_plain(kind: Any, value: Any) -> Any:
    """Undo ``to_plain``, given the type: a record, or a tuple or union of records."""
    records = list(filter(_is_record, (kind, *get_args(kind))))
    if not records or value is None:
        return value
    if isinstance(value, tuple):
        return tuple(from_plain(kind, item) for item in value)
    record = max(records, key=lambda option: len(value.keys() & _fields(option)))
    given = {name: of for name, of in _fields(record).items() if name in value}
    return record(**{name: from_plain(of, value[name]) for name, of in given.items()})


class Persistent(BaseEstimator):
    """An estimator whose fit is the frozen record ``_state``.

    The names of its fields are the pickle format. ``_model`` holds the objects that
    answer; it is not pickled, but rebuilt on loading. A public subclass sets its
    ``__module__`` to the public one, since that is the name that pickles hold.
    """

    _state_type: ClassVar[type] = dict
    _limits: ClassVar[Limits]
    _state: Any
    _model: Any
    n_jobs: int | None
    verbose: int

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _state_to_store(self) -> Any:
        return self._state

    def _rebuild(self) -> Any:
        """Make ``_model`` from ``_state``."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __getstate__(self) -> dict[str, Any]:
        attributes = {**super().__getstate__(), "_format": FORMAT}
        attributes.pop("_model", None)
        if "_state" in attributes:
            attributes["_state"] = to_plain(self._state_to_store())
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(attributes)
        migrate(self, self.__dict__.pop("_format"))
        if hasattr(self, "_state"):
            self._state = from_plain(self._state_type, self._state)
            self._model = self._rebuild()


Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """Make a ``fit`` that fails or is interrupted leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: Persistent, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_workers(self.n_jobs, self.verbose)
        self._limits.check_shape(X, self)
        before = dict(vars(self))
        try:
            for name in before:
                if name in ("_state", "_model") or (name[-1] == "_" and name[0] != "_"):
                    delattr(self, name)
            return fit(self, X, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded  # type: ignore[return-value]
