import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_nw._training import clusters


def clusters_of(points):
    return clusters.find_clusters(points, lambda a, b: cdist(points[a], points[b]))


@pytest.mark.parametrize("n_nodes", [3000, 300])
@pytest.mark.parametrize("size", [3, 12])
def test_a_subjects_rows_stay_together(size, n_nodes, rng, monkeypatch):
    monkeypatch.setattr(clusters, "_NODES", n_nodes)
    subject = np.arange(900) // size
    points = rng.normal(rng.normal(size=(300, 5))[subject], 0.02)
    found = clusters_of(points).reshape(-1, size)
    assert np.mean(np.ptp(found, axis=1) == 0) > 0.95
    assert np.bincount(found.ravel()).max() < 200
    assert_array_equal(clusters_of(points * 2.0**40), found.ravel())


@pytest.mark.parametrize("side", [1, 3, 4, 25])
def test_a_grid_is_cut_into_several_clusters(side):
    grid = np.indices((side, side), dtype=float).reshape(2, -1).T
    assert min(side**2, 6) <= len(np.unique(clusters_of(grid))) <= 60


def test_a_point_with_several_rows_is_a_cluster_of_its_own(rng):
    found = clusters_of(rng.normal(size=(70, 4)).repeat(5, axis=0)).reshape(70, 5)
    assert not np.ptp(found, axis=1).any()
    assert len(np.unique(found)) == 70
