"""A supervised 2-D picture of handwritten digits, and the projection in a pipeline."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_nw import NadarayaWatsonClassifier, NadarayaWatsonProjection

X, y = load_digits(n_class=6, return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
maps = {
    "PCA": PCA(2),
    "NadarayaWatsonProjection": NadarayaWatsonProjection(2),
}

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for (name, to_plane), ax in zip(maps.items(), axes):
    model = make_pipeline(to_plane, NadarayaWatsonClassifier()).fit(X_train, y_train)
    colours = {"cmap": "tab10", "vmin": 0, "vmax": 10}
    ax.scatter(*to_plane.transform(X_train).T, c=y_train, s=12, alpha=0.5, **colours)
    ax.scatter(*to_plane.transform(X_test).T, c=y_test, edgecolors="k", **colours)
    title = f"{name}: held-out accuracy {model.score(X_test, y_test):.2f}"
    ax.set_title(title, size=10)
    ax.set(xlabel="component 1", ylabel="component 2")
    print(title)
figure.supxlabel("Colour is the digit. Outlined points were held out.", size=10)
figure.savefig("learned_projection.png", dpi=110)
