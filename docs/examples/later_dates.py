"""A forecast of daily sales that keeps the growth, the week and each month's end."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_nw import AttentionRegressor

rng = np.random.default_rng(0)
dates = pd.date_range("2023-01-01", periods=600)
level = 100 + rng.normal(0.15, 0.7, 600).cumsum()
y = rng.normal(level - 12 * (dates.day_of_week == 6) + 30 * dates.is_month_end, 2)
X = pd.DataFrame({"date": dates})
model = AttentionRegressor().fit(X[:500], y[:500])

figure, ax = plt.subplots(figsize=(11, 3.6), layout="constrained")
low, high = model.predict_interval(X[380:]).T
ax.fill_between(dates[380:], low, high, alpha=0.25, lw=0, label="90% interval")
ax.plot(dates[380:], model.predict(X[380:]), lw=0.8, label="prediction")
ax.scatter(dates[380:500], y[380:500], s=6, c="k", label="training rows")
ax.scatter(dates[500:], y[500:], s=6, c="C3", label="what came later")
ax.set(ylabel="sales")
ax.legend(loc="upper left", ncols=4)
figure.savefig("later_dates.png", dpi=100)
