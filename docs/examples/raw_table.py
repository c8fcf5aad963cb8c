"""From a raw data frame to a scored model, and the features that it used."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

from sklearn_nw import NadarayaWatsonRegressor

# Made-up bicycle hires: text, a date, a cycle, gaps, and two useless columns.
rng, n = np.random.default_rng(0), 1500
frame = pd.DataFrame(
    {
        "station": rng.choice(["harbour", "park", "campus"], n),
        "day": pd.Timestamp("2025-01-01")
        + pd.to_timedelta(rng.integers(0, 365, n), "D"),
        "hour": rng.integers(0, 24, n),
        "rain": rng.exponential(2, n),
        "lock colour": rng.choice(["red", "blue"], n),
        "receipt": [f"R{number}" for number in range(n)],
    }
)
busy = frame["station"].map({"harbour": 10, "park": 25, "campus": 15}).astype(float)
daytime = 1.2 - np.cos(2 * np.pi * (frame["hour"] - 2) / 24)
growth = 1 + frame["day"].dt.day_of_year / 365
hires = rng.poisson(busy * daytime * growth * np.exp(-frame["rain"] / 6))
frame.loc[rng.random(n) < 0.1, "rain"] = np.nan

model = NadarayaWatsonRegressor(period={"hour": 24})
score = cross_val_score(model, frame, hires).mean()
used = pd.Series(model.fit(frame, hires).feature_importances_, frame.columns)
print(f"Cross-validated R2: {score:.3f}\n{used.round(3).to_string()}")

figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
used.sort_values().plot.barh(ax=ax, title=f"Features used (R² = {score:.2f})")
ax.set_xlabel("spread / bandwidth, as a share")
figure.savefig("raw_table.png", dpi=110)
