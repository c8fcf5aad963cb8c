import numpy as np
import pytest

from sklearn_nw._engines.brute import Brute


class Weighed:
    queries = pairs = 0


@pytest.fixture
def weighed(monkeypatch):
    """Counts what any engine weighs pair by pair. ``test_shortcuts`` checks that."""
    counts, for_each_block = Weighed(), Brute.for_each_block

    def counting(engine, queries, visit, *rest):
        positions = np.arange(len(engine.keys))

        def counted(rows, some, keys):
            counts.queries += len(some)
            counts.pairs += len(some) * len(positions[keys])
            return visit(rows, some, keys)

        return for_each_block(engine, queries, counted, *rest)

    monkeypatch.setattr(Brute, "for_each_block", counting)
    return counts
