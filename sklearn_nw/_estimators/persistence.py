"""Pickles that hold only plain data, so that the inside stays free to change."""

from __future__ import annotations

from typing import Any, TypeVar

from sklearn.base import BaseEstimator

Class = TypeVar("Class", bound=type)

FORMAT = 1


def public(cls: Class) -> Class:
    """Make pickles name a class by its public path."""
    cls.__module__ = "sklearn_nw"
    return cls


class Persistent(BaseEstimator):
    """An estimator whose fit is the plain dict ``_state``.

    ``_model`` holds the private objects. It is not pickled, but rebuilt on loading.
    """

    _state: dict[str, Any]
    _model: Any

    def _rebuild(self) -> Any:
        """Make ``_model`` from ``_state``."""
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _forget(self) -> None:
        """Drop an earlier fit, so that one that fails leaves no mixture of two."""
        for name in list(vars(self)):
            if name in ("_state", "_model") or (name[-1] == "_" and name[0] != "_"):
                delattr(self, name)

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
        if hasattr(self, "_state"):
            self._model = self._rebuild()
