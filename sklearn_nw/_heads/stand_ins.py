"""Gaps in a feature that had none in ``fit``, for which the other features stand in.

The feature's columns get their regression on the others. With Λ the inverse covariance
of all the columns, the missing ones m are ``-Λ_mm⁻¹ Λ_mo x_o``.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._utils.arrays import Array, gap_patterns, sample
from .basis import Basis

SETTINGS = {"n_rows": 5000, "ridge": 0.3}
"""The rows behind the covariance, and its ridge over the columns per row. They are
stored with a fit, which is far smaller than the covariance."""


class StandIns:
    def __init__(
        self, basis: Basis, keys: Array, settings: dict[str, float] | None
    ) -> None:
        """Without ``settings``, such a gap stays at the feature's mean."""
        self._basis, self._keys, self._settings = basis, keys, settings or {}

    @cached_property
    def _precision(self) -> Array:
        few = sample(len(self._keys), int(self._settings["n_rows"]))
        columns = self._basis(self._keys[few])
        covariance = columns.T @ columns / len(columns)
        ridge = self._settings["ridge"] * len(covariance) / len(columns)
        return np.linalg.inv(covariance + np.diag(ridge * covariance.diagonal() + 1e-6))

    def columns(self, points: Array) -> Array:
        """Return the basis at these points."""
        columns = self._basis(points)
        if not (self._settings and np.isnan(points).any()):
            return columns
        whole = [not part["has_gaps"] for part in self._basis.parts]
        gaps = np.isnan(points[:, self._basis.features]) & whole
        for pattern, rows in gap_patterns(gaps):
            if not pattern.any():
                continue
            missing = pattern[self._basis.sources]
            across = self._precision[missing]
            # The missing columns are 0, so the product runs over the others.
            filled = np.linalg.solve(across[:, missing], -across @ columns[rows].T)
            columns[np.ix_(rows, missing)] = filled.T
        return columns
