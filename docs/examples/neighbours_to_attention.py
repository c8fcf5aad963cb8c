"""From 1-NN to attention with learned queries and keys, each step one call."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

from sklearn_nw import NadarayaWatsonProjection
from sklearn_nw import NadarayaWatsonRegressor as Regressor

rng = np.random.default_rng(0)
X, held_out = rng.uniform(-1, 1, (2, 300, 2))
y, truth = np.sin(4 * X.sum(axis=1)), np.sin(4 * held_out.sum(axis=1))
y += rng.normal(0, 0.3, len(y))
query = np.array([[0.3, -0.1]])

steps = {
    "1-NN": Regressor("constant", 1, n_neighbors=1),
    "weighted KNN": Regressor(lambda u: 1 / u, 1, n_neighbors=10),
    "kernel smoothing": Regressor(),
    "dot-product attention": Regressor("dot_product"),
    "learned queries and keys": make_pipeline(
        NadarayaWatsonProjection(), Regressor(bandwidth=1)
    ),
}

figure, axes = plt.subplots(1, 5, figsize=(13, 3.2), sharey=True, layout="constrained")
for (name, model), ax in zip(steps.items(), axes):
    score = model.fit(X, y).score(held_out, truth)
    if hasattr(model, "steps"):
        weights = model[-1].attention_weights(model[0].transform(query))[0]
    else:
        weights = model.attention_weights(query)[0]
    ax.scatter(*X.T, c=y, cmap="coolwarm", s=8)
    used = weights > 0.004
    ax.scatter(*X[used].T, s=900 * weights[used], facecolors="none", edgecolors="k")
    ax.plot(*query.T, "*", color="gold", markeredgecolor="k", markersize=10)
    ax.set_title(f"{name}\nR² = {score:.2f}", size=10)
    print(f"{name:<26}R2 = {score:.3f}")
figure.supxlabel(
    "Rings show the weights of the starred query. A bare dot product favours long "
    "keys over near ones.",
    size=10,
)
figure.savefig("neighbours_to_attention.png", dpi=100)
