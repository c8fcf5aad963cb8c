"""The textbook picture: four kernels, their fits and their attention weights."""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nw import NadarayaWatsonRegressor
from sklearn_nw.datasets import make_sine_trend

X, y = make_sine_trend(40, random_state=0)
queries = np.linspace(0, 5, 100)

figure, axes = plt.subplots(2, 4, figsize=(11, 5), sharey="row", layout="constrained")
kernels = ["gaussian", "boxcar", "constant", "epanechikov"]
for kernel, (top, bottom) in zip(kernels, axes.T):
    model = NadarayaWatsonRegressor(kernel).fit(X, y)
    top.plot(X, y, "o", color="0.6", markersize=3)
    top.plot(queries, 2 * np.sin(queries) + queries, "k--", label="2 sin x + x")
    top.plot(queries, model.predict(queries[:, None]), linewidth=2, label="fit")
    top.set(title=kernel, xlabel="x")
    image = bottom.imshow(
        model.attention_weights(queries[:, None]),
        cmap="Reds",
        vmin=0,
        vmax=0.3,
        aspect="auto",
        extent=(0, 40, 5, 0),
    )
    bottom.set(xlabel="key (training row)")
axes[0, 0].legend(loc="lower right")
axes[0, 0].set(ylabel="y")
axes[1, 0].set(ylabel="query x")
figure.colorbar(image, ax=axes[1], label="attention weight", extend="max")
figure.savefig("kernels_and_attention.png", dpi=110)
print("Saved kernels_and_attention.png")
