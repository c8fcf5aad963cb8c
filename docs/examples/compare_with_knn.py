"""Search kernel and bandwidth, and cross-validate the result beside a tuned KNN."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nw import NadarayaWatsonRegressor

tables = {
    "diabetes": load_diabetes(return_X_y=True),
    "Friedman #1": make_friedman1(500, noise=1, random_state=0),
}
folds = KFold(5, shuffle=True, random_state=0)


def searched(model, **grid):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    grid = {f"model__{name}": values for name, values in grid.items()}
    return GridSearchCV(pipeline, grid, cv=folds)


models = {
    "Nadaraya-Watson, grid search": searched(
        NadarayaWatsonRegressor(),
        kernel=["gaussian", "boxcar", "epanechikov", "tricube"],
        bandwidth=[1, 2, 3, 4],
    ),
    "KNN, grid search": searched(
        KNeighborsRegressor(),
        n_neighbors=[1, 2, 3, 5, 10, 20, 30, 50],
        weights=["uniform", "distance"],
    ),
    "Nadaraya-Watson, default": NadarayaWatsonRegressor(),
}

figure, axes = plt.subplots(2, 2, figsize=(9, 4.5), sharey=True, layout="constrained")
print(f"{'table':<13}{'model':<30}{'R2':>14}{'seconds a fold':>16}")
for (table, (X, y)), (left, right) in zip(tables.items(), axes):
    for name, model in models.items():
        result = cross_validate(model, X, y, cv=folds)
        mean, spread = result["test_score"].mean(), result["test_score"].std()
        seconds = np.mean(result["fit_time"] + result["score_time"])
        print(f"{table:<13}{name:<30}{mean:>6.3f} ({spread:.3f}){seconds:>16.3f}")
        left.bar_label(left.barh(name, mean, xerr=spread), fmt="%.3f", padding=3)
        right.bar_label(right.barh(name, seconds), fmt="%.2f", padding=3)
    left.set(title=f"{table}: R² (higher is better)", xlim=(0, 1.1))
    right.set(title="seconds to fit and predict a fold")
    right.margins(x=0.15)
left.invert_yaxis()
figure.savefig("compare_with_knn.png", dpi=110)
print("Saved compare_with_knn.png")
