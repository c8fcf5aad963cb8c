"""Three kinds of data that mislead leave-one-out, each with its remedy."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from sklearn_nw import NadarayaWatsonRegressor, ReliabilityWarning

rng = np.random.default_rng(1)
grid = np.linspace(0, 6, 600)
subject = np.repeat(np.arange(40), 6)
ages, times = rng.uniform(0, 6, 40)[subject], np.linspace(0, 6, 240)
own = rng.normal(0, 0.5, 40)[subject] + rng.normal(0, 0.1, 240)
drift = lfilter([0.3], [1, -0.7], rng.normal(size=240))
spikes = rng.normal(0, 0.3, 240) + 40 * (rng.random(240) < 0.03)
cases = {
    "groups=subject": (ages, own, {}, {"groups": subject}),
    'bandwidth="correlated"': (times, drift, {"bandwidth": "correlated"}, {}),
    "robust_steps=3": (times, spikes, {"robust_steps": 3}, {}),
}
titles = ["Six rows a subject", "Drifting noise", "Outliers (off the scale)"]

warnings.simplefilter("ignore", ReliabilityWarning)  # the first two defaults raise it
figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
for ax, title, (remedy, (x, noise, settings, extra)) in zip(
    axes, titles, cases.items()
):
    X, y = x[:, None], np.sin(x) + noise
    default = NadarayaWatsonRegressor().fit(X, y)
    model = NadarayaWatsonRegressor(**settings).fit(X, y, **extra)
    ax.scatter(x, y, s=6, c="0.6")
    ax.plot(grid, np.sin(grid), "k:", label="truth")
    ax.plot(grid, default.predict(grid[:, None]), "C1", lw=1, label="default")
    ax.plot(grid, model.predict(grid[:, None]), "C0", lw=2, label=remedy)
    ax.set(title=title, xlabel="x", ylim=(-2.6, 2.6))
    ax.legend(loc="lower left")
figure.savefig("dependent_and_dirty.png", dpi=100)
