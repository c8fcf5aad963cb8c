"""Regression imputation, for gaps in a feature that had none in ``fit``.

The feature's columns get their regression on the others. With Λ the inverse covariance
of all the columns, the missing ones m are ``-Λ_mm⁻¹ Λ_mo x_o``. A monotone
feature predicts no other, or it could move the estimate the wrong way.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils.arrays import NEGLIGIBLE, Array, gap_patterns, sample
from .basis import Basis


class GapRule(NamedTuple):
    """The constants that define the covariance. A fit stores these in its place."""

    n_rows: int = 5000
    """The most rows behind the covariance."""
    ridge: float = 0.3
    """The ridge on each variance is this share of it, times columns over rows."""
    least_ridge: float = NEGLIGIBLE


class GapRegression:
    def __init__(self, basis: Basis, keys: Array, rule: GapRule) -> None:
        self.basis, self._keys, self._rule = basis, keys, rule

    @cached_property
    def _precision(self) -> Array:
        n_rows, ridge, least_ridge = self._rule
        columns = self.basis(self._keys[sample(len(self._keys), n_rows)])
        covariance = columns.T @ columns / len(columns)
        ridges = ridge * len(covariance) / len(columns) * covariance.diagonal()
        return np.linalg.inv(covariance + np.diag(ridges + least_ridge))

    def columns(self, points: Array) -> Array:
        """Return the basis at these points, with such gaps imputed."""
        columns = self.basis(points)
        if not np.isnan(points).any():
            return columns
        whole = [not part.has_gaps for part in self.basis.parts]
        gaps = np.isnan(points[:, self.basis.features]) & whole
        gapped = np.flatnonzero(gaps.any(axis=1))
        for pattern, with_pattern in gap_patterns(gaps[gapped]):
            rows = gapped[with_pattern]
            missing = pattern[self.basis.sources]
            unused = missing | (self.basis.directions != 0)
            across = self._precision[unused]
            known = across @ (columns[rows] * ~unused).T
            filled = np.linalg.solve(across[:, unused], -known)
            columns[np.ix_(rows, missing)] = filled[missing[unused]].T
        return columns
