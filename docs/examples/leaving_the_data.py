"""The interval opens as queries leave the data: between subjects, and beyond them."""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nw import AttentionRegressor

rng = np.random.default_rng(0)
subject = np.repeat(np.arange(30), 8)
ages = np.linspace(30, 70, 30) + rng.uniform(-0.3, 0.3, 30)
X = rng.normal(ages[subject], 0.03)[:, None]
y = rng.normal(X[:, 0] / 8 + rng.normal(0, 0.6, 30)[subject], 0.08)
model = AttentionRegressor().fit(X, y)  # it is not told of the subjects

figure, axes = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
views = {"Between subjects": (45, 55), "Beyond the data": (10, 90)}
for ax, (title, ends) in zip(axes, views.items()):
    grid = np.linspace(*ends, 2000)
    low, high = model.predict_interval(grid[:, None]).T
    ax.fill_between(grid, low, high, alpha=0.25, lw=0, label="90% interval")
    ax.plot(grid, model.predict(grid[:, None]), lw=0.8, label="prediction")
    ax.scatter(X, y, s=5, c="k", zorder=3, label="rows, eight to a subject")
    ax.set(title=title, xlabel="age", xlim=ends, ylim=(low.min(), high.max()))
axes[1].legend(loc="upper left")
figure.savefig("leaving_the_data.png", dpi=100)
