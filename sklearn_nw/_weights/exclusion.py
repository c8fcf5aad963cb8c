"""Which keys a query may not see, when it is a training row being validated.

A key can stand for several identical rows. Leaving out some of them leaves a fraction
of its weight; leaving out all of them hides it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._softmax.scores import Mask
from .._utils.arrays import Array, Index, runs


@dataclass(frozen=True)
class LeftOut(Mask):
    """The pairs of a query and a key from which rows are left out."""

    n_rows: Array | int
    """How many of the key's rows leave."""

    def remaining(self, counts: Array) -> Array:
        """Return the (queries, keys) counts of rows, less those that are left out."""
        if self.fraction.any():
            counts, at = counts.copy(), (self.rows, self.columns)
            counts[at] = np.maximum(counts[at] - self.n_rows, 1)
        return counts


class Exclusion(ABC):
    """The training rows that each query of a batch leaves out."""

    n_rows: Any = 1
    """The rows that are left out: one number, or one for each query."""
    is_local = True
    """Whether each query leaves out nothing but its own key."""
    most_keys = 1
    """The most keys that any query hides."""
    own_keys: Array
    """The key that each query came from, or -1."""
    self_weight_fraction: Array
    """The share of each query's own key that stays."""

    @property
    def draws(self) -> Array:
        """The independent rows that each query stands for, of which one is left out."""
        return 1 / (1 - self.self_weight_fraction)

    @property
    @abstractmethod
    def units(self) -> Array:
        """A number for each query, shared by those that are left out together."""

    @abstractmethod
    def take(self, rows: Index) -> Exclusion:
        """Return the exclusion for a subset of the queries."""

    @abstractmethod
    def among(self, chosen: Index) -> Exclusion:
        """Return the exclusion within a subset of keys that are also the queries."""

    @abstractmethod
    def cells(self, chosen: Index) -> LeftOut:
        """Return the pairs that are left out among the chosen, sorted keys."""


def _located(keys: Array, chosen: Index) -> tuple[Array, Array]:
    """Return which keys are among the chosen, and their positions there."""
    if isinstance(chosen, slice):
        is_chosen = (keys >= chosen.start) & (keys < chosen.stop)
        return is_chosen, keys[is_chosen] - chosen.start
    columns = np.searchsorted(chosen, keys)
    is_chosen = np.append(chosen, -2)[columns] == keys
    return is_chosen, columns[is_chosen]


@dataclass(frozen=True)
class LeaveSelfOut(Exclusion):
    """Each query leaves out its own row, alone or with its exact copies."""

    own_keys: Array
    self_weight_fraction: Array

    @classmethod
    def of_keys(cls, self_weight_fraction: Array) -> Exclusion:
        """Return the exclusion for queries that are the keys themselves, in order."""
        return cls(np.arange(len(self_weight_fraction)), self_weight_fraction)

    @property
    def units(self) -> Array:
        return self.own_keys

    def take(self, rows: Index) -> Exclusion:
        return LeaveSelfOut(self.own_keys[rows], self.self_weight_fraction[rows])

    def among(self, chosen: Index) -> Exclusion:
        return self.of_keys(self.self_weight_fraction[chosen])

    def cells(self, chosen: Index) -> LeftOut:
        is_chosen, columns = _located(self.own_keys, chosen)
        return LeftOut(
            np.flatnonzero(is_chosen), columns, self.self_weight_fraction[is_chosen], 1
        )


@dataclass(frozen=True)
class LeaveGroupOut(Exclusion):
    """Each query leaves out every row of its group."""

    groups: Array
    """Each query's group, as a number from 0."""
    own_keys: Array
    n_keys: int
    members: Array
    """``group * n_keys + key`` for each key with rows of a group, in rising order."""
    fraction: Array
    counts: Array
    """For each member, the share of the key that stays, and the rows that leave."""
    sizes: Array
    """The rows in each group."""

    is_local = False

    @classmethod
    def of_rows(cls, groups: Array, key_of_row: Array, weights: Array) -> LeaveGroupOut:
        """Return the exclusion for queries that are the rows behind the keys."""
        used, n_keys = key_of_row >= 0, int(key_of_row.max()) + 1
        keys, weights = key_of_row[used], weights[used]
        members, member, counts = np.unique(
            groups[used] * n_keys + keys, return_inverse=True, return_counts=True
        )
        key = members % n_keys
        share = np.bincount(member, weights) / np.bincount(keys, weights)[key]
        fraction = np.where(counts == np.bincount(keys)[key], 0.0, 1 - share)
        sizes = np.bincount(groups[used], minlength=groups.max() + 1)
        return cls(groups, key_of_row, n_keys, members, fraction, counts, sizes)

    @classmethod
    def of_keys(cls, groups: Array) -> Exclusion:
        return cls.of_rows(groups, np.arange(len(groups)), np.ones(len(groups)))

    @property
    def n_rows(self) -> Array:
        return self.sizes[self.groups]

    @property
    def most_keys(self) -> int:  # type: ignore[override]
        return int(self.n_rows.max(initial=0))

    @property
    def self_weight_fraction(self) -> Array:  # type: ignore[override]
        return np.zeros(len(self.groups))

    @property
    def units(self) -> Array:
        return self.groups

    def take(self, rows: Index) -> Exclusion:
        return replace(self, groups=self.groups[rows], own_keys=self.own_keys[rows])

    def among(self, chosen: Index) -> Exclusion:
        return self.of_keys(self.groups[chosen])

    def cells(self, chosen: Index) -> LeftOut:
        ends = (
            (chosen.start, chosen.stop)
            if isinstance(chosen, slice)
            else (chosen[0], chosen[-1] + 1)
        )
        base = self.groups * self.n_keys
        first, stop = (np.searchsorted(self.members, base + end) for end in ends)
        rows, members = runs(first, stop)
        is_chosen, columns = _located(self.members[members] - base[rows], chosen)
        members = members[is_chosen]
        return LeftOut(
            rows[is_chosen], columns, self.fraction[members], self.counts[members]
        )
