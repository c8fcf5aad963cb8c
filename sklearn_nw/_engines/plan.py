"""The rule that chooses one engine for a call, behind the ``algorithm`` argument.

An engine is chosen once, by ``Engines.choose``, and then passed to whatever sums with
it. The rule counts pairs of a query and a key:

1. A small call goes to ``cdist``.
2. One feature goes to the series, if many more pairs have weight than there are points.
3. Narrow windows go to the tree.
4. The rest goes to matrix products where they serve, and else to ``cdist``.
"""

from __future__ import annotations

from typing import Any

from .._softmax.contract import has_numba
from .._utils.threads import Workload
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .brute import Brute
from .compact import CompactMatmul
from .contract import TOLERANCE
from .matmul import Matmul
from .series import Series
from .tree import Tree

ALGORITHMS = ("auto", "brute", "matmul", "tree", "series")

_SMALL_CALL = 50_000
"""Pairs, which ``cdist`` weighs in the time that another engine takes to start."""

_FEW_QUERIES = 16
"""Fewer queries do not repay preparing the keys for matrix products."""

_MANY_FEATURES = 8
"""From here on, products beat ``cdist`` under a compact kernel even in NumPy."""

_TREE_LOOKUP = 100
"""The cost of a lookup in the tree, in pairs, for each query and feature."""

_PAIRS_PER_TREE_PAIR = {"brute": (1.3, 1.3), "matmul": (3, 10)}
"""The pairs that a dense engine weighs while the tree weighs one: NumPy, compiled."""


class Engines:
    """The engines for one window."""

    def __init__(
        self,
        keys: Keys,
        window: Window,
        algorithm: str = "auto",
        tolerance: float = TOLERANCE,
    ) -> None:
        self._keys, self._algorithm = keys, algorithm
        self._compact = window.kernel.compact
        kinds = Brute, CompactMatmul if self._compact else Matmul, Tree, Series
        self._all: dict[str, Any] = {k.name: k(keys, window, tolerance) for k in kinds}
        self._serving = {name for name, e in self._all.items() if not e.refusal()}

    def check_algorithm(self) -> None:
        """Refuse an engine that was asked for by name, and cannot serve the window."""
        if (name := self._algorithm) not in {"auto", *self._serving}:
            need = self._all[name].refusal()
            raise ValueError(f"algorithm={name!r} needs {need}. Use algorithm='auto'.")

    def choose(self, queries: Queries, degree: int = 0, pairwise: bool = False) -> Any:
        """Return the engine for these queries and a local polynomial of this degree.

        With ``pairwise`` it is a ``Brute``, which can show the single weights.
        """
        usable, series = set(self._serving), self._all["series"]
        if "series" in usable and (pairwise or not series.serves(queries, degree)):
            usable.remove("series")
        if pairwise and self._compact:
            usable.discard("matmul")
        named = self._algorithm in usable
        return self._all[
            self._algorithm if named else self._by_rule(queries, usable, pairwise)
        ]

    def _by_rule(self, queries: Queries, usable: set[str], pairwise: bool) -> str:
        """Return the name of the fastest usable engine, by the module's rule."""
        n_queries, (n_keys, n_features) = len(queries), self._keys.points.shape
        if n_queries * n_keys < _SMALL_CALL:
            return "brute"
        # Narrow windows on a line lie too many bandwidths apart for the compiled loop.
        compiled = n_features > 1 and not pairwise and has_numba()
        compiled &= Workload(n_queries, n_keys, n_features).repays_compiling
        pays = compiled or not self._compact or n_features >= _MANY_FEATURES
        products = "matmul" in usable and n_queries >= _FEW_QUERIES and pays
        dense = "matmul" if products else "brute"
        speed = _PAIRS_PER_TREE_PAIR[dense][compiled]
        most_for_tree = n_keys / speed - _TREE_LOOKUP * n_features
        if "series" in usable or most_for_tree > 0:
            in_reach = self.keys_in_reach(queries)
            if "series" in usable and self._all["series"].pays(n_queries, in_reach):
                return "series"
            if in_reach < most_for_tree:
                return "tree"
        return dense

    def keys_in_reach(self, queries: Queries) -> float:
        """Estimate how many keys the tree would weigh for a query; all, without one."""
        if "tree" not in self._serving:
            return len(self._keys)
        return self._all["tree"].count_candidates(queries)
