"""Draw time against rows, beside statsmodels and KNN, as docs/images/growth.png."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.nonparametric.kernel_regression import KernelReg

from .measure import fit_predict, noisy_sine, regressor, seconds

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "growth.png"
RUNS = {
    "statsmodels, given bandwidth": lambda X, y, Q: KernelReg(
        y, X, "c", "lc", [0.05]
    ).fit(Q),
    "KNN, 5 neighbours": lambda *data: fit_predict(
        KNeighborsRegressor(n_jobs=-1), *data
    ),
    "sklearn-nw, learned bandwidth": lambda *data: fit_predict(regressor(), *data),
    "sklearn-nw, given bandwidth": lambda *data: fit_predict(
        regressor(bandwidth=0.05), *data
    ),
}


def main():
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, run in RUNS.items():
        points = []
        for n_rows in (100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 10**6):
            points.append((n_rows, seconds(run, *noisy_sine(n_rows, 1), patience=3)))
            if points[-1][1] > 5:
                break
        ax.loglog(*zip(*points), "o-", label=name)
    ax.set(
        xlabel="keys, and as many queries (one feature)",
        ylabel="seconds to fit and predict",
    )
    ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(PICTURE, dpi=100)
    print(f"Saved {PICTURE.name}")
