"""A table past a stated limit is refused before it is read."""

import numpy as np
import pytest
from scipy import sparse

import sklearn_nw as nw

LIMITS = {
    nw.NadarayaWatsonRegressor: (100_000_000, 100_000),
    nw.NadarayaWatsonClassifier: (100_000_000, 100_000),
    nw.AttentionRegressor: (20_000_000, 20_000),
    nw.AttentionClassifier: (20_000_000, 20_000),
    nw.NadarayaWatsonProjection: (100_000_000, 5000),
    nw.NadarayaWatsonImputer: (100_000_000, 2000),
}


@pytest.mark.parametrize("kind", LIMITS)
def test_rows_and_columns(kind):
    """Each call lacks a usable y, so only a refusal that comes first can pass."""
    rows, columns = LIMITS[kind]
    with pytest.raises(ValueError, match=f"more than {rows:,} rows.*{kind.__name__}"):
        kind().fit(np.broadcast_to(0.0, (rows + 1, 1)), None)
    for X in (np.zeros((2, columns + 1)), [[0] * (columns + 1)]):
        with pytest.raises(ValueError, match=f"more than {columns:,} columns.*PCA"):
            kind().fit(X, None)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("kind", "limit"),
    [(nw.AttentionClassifier, 1000), (nw.NadarayaWatsonClassifier, 100_000)],
)
def test_classes(kind, limit):
    with pytest.raises(ValueError, match=f"more than {limit:,} classes.*a regressor"):
        kind().fit(np.zeros((limit + 1, 1)), np.arange(limit + 1))
    with pytest.raises(ValueError, match="inconsistent numbers"):  # the next check
        kind().fit(np.zeros((3, 1)), np.arange(limit))


@pytest.mark.slow
def test_sparse_columns_count_only_if_they_become_dense():
    X, y = sparse.eye(3, 2**20, format="csr"), [1.0, 2.0, 6.0]
    model = nw.NadarayaWatsonRegressor(bandwidth=0.1).fit(X, y)
    assert model.predict(X) == pytest.approx(y)
    with pytest.raises(ValueError, match="more than 20,000 columns"):
        nw.AttentionRegressor().fit(X, y)
