"""Heads with every part that a fit can have, and queries that reach each part."""

import numpy as np
import pandas as pd

from sklearn_nw import AttentionClassifier, AttentionRegressor


def shops(n_rows, seed):
    """Return rows in clumps of eight, with gaps, levels and an order, and a y."""
    rng, shop = np.random.default_rng(seed), np.arange(n_rows) // 8
    area, age, effect = rng.normal(size=(3, shop[-1] + 1))[:, shop]
    X = pd.DataFrame(
        {
            "area": area,
            "age": age,
            "price": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
            "town": rng.choice(list("abcd"), n_rows),
            "grade": pd.Categorical(rng.integers(4, size=n_rows), ordered=True),
        }
    )
    y = area - X.price.fillna(1) * (X.town < "c") + effect + rng.normal(0, 0.1, n_rows)
    return X, y.to_numpy()


def shop_queries():
    """Return known rows and new shops, also far out, with new gaps or a new level."""
    known, new = shops(160, 0)[0][::16], shops(80, 1)[0][::8]
    odd = new.assign(area=30.0), known.assign(age=np.nan), known.assign(town="z")
    return pd.concat([known, new, *odd], ignore_index=True)


def sales(days):
    """Return two series that grow, with a week and a peak on each first day."""
    X = pd.DataFrame({"date": days.repeat(2), "item": ["tea", "jam"] * len(days)})
    rate = 20 + (X.date - days[0]).dt.days / 10 + 5 * (X.date.dt.day_of_week > 4)
    rate *= np.where(X.item == "tea", 2, 1) * np.where(X.date.dt.day == 1, 3, 1)
    return X, np.random.default_rng(0).poisson(rate).astype(float)


def many_levels():
    """Return 230 levels, which are more than get a column."""
    rng, codes = np.random.default_rng(0), np.tile(np.arange(230), 2)
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    return X, rng.normal(rng.normal(size=230)[codes], 0.2)


def cases():
    """Yield each name, with the model, X, y and queries."""
    (X, y), Q, quick = shops(160, 0), shop_queries(), {"max_iter": 30}
    yield "remote", AttentionRegressor(2, **quick), X, y, Q
    yield "routed", AttentionRegressor(2, **quick), X, y, Q
    yield "poisson", AttentionRegressor(1, loss="poisson", **quick), X, np.exp(y), Q
    yield "classes", AttentionClassifier(2, **quick), X, np.digitize(y, [-1, 0]), Q
    monotone = {"monotonic_cst": {"area": 1, "price": -1}, **quick}
    yield "monotone", AttentionRegressor(1, **monotone), X, y, Q
    yield "monotone classes", AttentionClassifier(1, **monotone), X, y > 0, Q
    X, y = many_levels()
    yield "rare levels", AttentionRegressor(1, max_iter=5), X, y, X[190:230]
    X, y = sales(pd.date_range("2024", periods=160))
    Q = sales(pd.date_range("2024-04-25", periods=80))[0][::3]
    yield "forecast", AttentionRegressor(1, **quick), X, y, Q
    yield "forecast of counts", AttentionRegressor(1, loss="poisson", **quick), X, y, Q
    yield "forecast of classes", AttentionClassifier(1, **quick), X, y > 45, Q


def answers(model, Q):
    """Return what a pickle must keep."""
    predict = getattr(model, "predict_proba", model.predict)
    return {
        "predict": predict(Q),
        "trend": model.predict_trend(Q),
        "largest weights": model.top_rows(Q, 2)[0],
    }
