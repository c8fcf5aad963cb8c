"""A curve with its band, the keys behind it, and how its width was chosen."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_nw import NadarayaWatsonRegressor
from sklearn_nw.plot import AttentionDisplay, BandwidthDisplay, SmoothDisplay

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 8, 300))
X, y = pd.DataFrame({"x": x}), 2 * np.sin(x) + x / 2 + rng.normal(0, 0.1 + 0.12 * x)
model = NadarayaWatsonRegressor().fit(X, y)

figure, axes = plt.subplot_mosaic("AAB;AAC", figsize=(11, 4.8), layout="constrained")
SmoothDisplay.from_estimator(model, X, y, ax=axes["A"])
AttentionDisplay.from_estimator(
    model, pd.DataFrame({"x": np.linspace(0, 8, 101)}), ax=axes["B"]
)
BandwidthDisplay.from_estimator(model, ax=axes["C"])
axes["A"].set_title("The band follows the noise")
axes["B"].set_title("Which rows each query used")
axes["C"].set_title("How the width was chosen")
figure.savefig("bands_and_pictures.png", dpi=100)
