"""The main job: a grid search over kernel and bandwidth, beside KNN's."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nw import NadarayaWatsonRegressor

from .measure import header, noisy_sine, row, seconds

SHAPES = [
    (300, 5),
    (1000, 2),
    (1000, 50),
    (2000, 10),
    (2000, 50),
    (5000, 3),
    (5000, 20),
    (10_000, 8),
    (20_000, 2),
    (20_000, 20),
    (20_000, 50),
]
KERNELS = ["gaussian", "boxcar", "epanechikov", "tricube"]
KNN_GRID = {
    "n_neighbors": [1, 2, 3, 5, 10, 20, 30, 50],
    "weights": ["uniform", "distance"],
}


def search(model, grid):
    return GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", model)]),
        {f"model__{name}": values for name, values in grid.items()},
        cv=KFold(5, shuffle=True, random_state=0),
    )


def times(X, y):
    """Return the seconds of both searches, each of 16 settings on five folds."""
    usual = np.median(pdist(StandardScaler().fit_transform(X)[:300]))
    grid = {"kernel": KERNELS, "bandwidth": usual * np.array([0.1, 0.25, 0.5, 1])}
    searches = (
        search(NadarayaWatsonRegressor(n_jobs=-1), grid),
        search(KNeighborsRegressor(n_jobs=-1), KNN_GRID),
    )
    return [seconds(each.fit, X, y, repeat=3, patience=3) for each in searches]


def main():
    header("Rows", "Features", "Ours (s)", "KNN (s)", "Ours / KNN")
    ratios = []
    for shape in SHAPES:
        ours, knn = times(*noisy_sine(*shape)[:2])
        ratios.append(ours / knn)
        row(*shape, ours, knn, ratios[-1])
    mean = np.exp(np.mean(np.log(ratios)))
    print(f"\nThe geometric mean is {mean:.2f}, and the worst is {max(ratios):.2f}.")
