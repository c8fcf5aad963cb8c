import os

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

# Each core runs tests of its own, so more threads would only wait for each other.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A page of the manual has no function to carry a mark."""
    for item in items:
        if item.path.suffix == ".md":
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    """Keys, targets, weights and queries with three features."""
    X = rng.normal(size=(60, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 60)
    return X, y, rng.uniform(0.5, 2, 60), rng.normal(0, 0.7, size=(15, 3))
