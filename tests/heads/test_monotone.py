"""A constrained feature moves every prediction one way, whatever the others are."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, minimize
from sklearn.isotonic import isotonic_regression

from sklearn_nw import AttentionClassifier, AttentionRegressor
from sklearn_nw._heads.monotone import Cone
from sklearn_nw._heads.regression import PenalisedRegression
from sklearn_nw._selection.losses import LOSSES
from tests.stored import edited, stored

DIRECTIONS = {"income": -1, "amount": 1}
QUICK = {"n_heads": 2, "max_iter": 10}


def loans(rng, n=400):
    """Bends, interactions and imputed gaps all make a free model non-monotone."""
    branch, days = rng.integers(20, size=n), rng.integers(900, size=n)
    income = rng.normal(size=n)
    X = pd.DataFrame(
        {
            "income": income,
            "amount": np.where(rng.random(n) < 0.1, np.nan, rng.integers(6, size=n)),
            "savings": income + rng.normal(0, 0.3, n),
            "size": rng.normal(size=20)[branch],
            "home": rng.choice(["own", "rent"], n),
            "date": pd.Timestamp("2020") + pd.to_timedelta(days, "D"),
        }
    )
    risk = np.sin(3 * income) - income + 2 * X.savings + income * X["size"] / 2
    risk += np.nan_to_num(X.amount % 4) / 2 + rng.normal(size=20)[branch] - days / 150
    return X, (risk / 2 + rng.normal(0, 0.2, n)).to_numpy()


def odd_queries(X, rng, n=120):
    """Unrelated cells, of which some are far out, missing, new or later."""
    queries = pd.DataFrame({name: rng.choice(X[name], n) for name in X})
    for name in X.select_dtypes("number"):
        queries[name] *= rng.choice([1, 1, 1, -3, 1e3, np.nan], n)
    queries["home"] = rng.choice(["own", "rent", "boat", None], n)
    queries["date"] += pd.to_timedelta(rng.choice([0, 0, 300, 900, 9000], n), "D")
    last = X.date.max() + pd.to_timedelta(rng.integers(5, size=10), "D")
    queries.loc[:9, "date"] = last
    return queries


def steps_along(model, queries, name, cells):
    """Return the rise from each cell to the next, as a share of the largest answer."""
    swept = queries.loc[queries.index.repeat(len(cells))]
    swept[name] = np.tile(cells, len(queries))
    if hasattr(model, "predict_proba"):
        answers = model.predict_proba(swept)[:, 1].reshape(len(queries), -1)
    else:
        answers = model.predict(swept).reshape(len(queries), -1)
    return np.diff(answers) / np.abs(answers).max()


def worst_and_best_step(model, X, rng):
    cells = np.sort(np.r_[-1e6, rng.uniform(-3, 6, 20), 1e6])
    queries = odd_queries(X, rng)
    steps = [d * steps_along(model, queries, n, cells) for n, d in DIRECTIONS.items()]
    return np.min(steps), np.max(steps)


KINDS = {
    "any y": (AttentionRegressor(**QUICK), lambda y: y),
    "positive y": (AttentionRegressor(**QUICK), np.exp),
    "rates": (AttentionRegressor(loss="poisson", **QUICK), np.exp),
    "classes": (AttentionClassifier(**QUICK), lambda y: y > np.median(y)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [0, 1])
def test_every_query_keeps_the_directions(kind, seed):
    rng, (model, target) = np.random.default_rng(seed), KINDS[kind]
    X, y = loans(rng)
    model.set_params(monotonic_cst=DIRECTIONS).fit(X, target(y))
    worst, best = worst_and_best_step(pickle.loads(pickle.dumps(model)), X, rng)
    assert worst > -1e-12
    assert best > 1e-3


def test_a_free_model_turns_round_on_those_queries(rng):
    X, y = loans(rng)
    assert worst_and_best_step(AttentionRegressor(**QUICK).fit(X, y), X, rng)[0] < -0.01


@pytest.mark.slow
def test_routed_heads_keep_the_directions_up_to_their_rounding(rng):
    X, y = loans(rng, 8100)
    model = AttentionRegressor(1, max_iter=4, monotonic_cst=DIRECTIONS).fit(X, y)
    assert stored(model)["fit"]["heads"][0]["route"]
    assert worst_and_best_step(model, X, rng)[0] > -1e-6


def test_with_one_feature_it_is_close_to_isotonic_regression(rng):
    x = np.repeat(np.arange(8.0), 60)
    y = np.array([0, 2, 1, 1, 4, 3, 6, 6])[x.astype(int)] + rng.normal(0, 0.3, len(x))
    model = AttentionRegressor(monotonic_cst=[1], **QUICK).fit(x[:, None], y)
    expected = isotonic_regression(y.reshape(8, -1).mean(axis=1))
    assert_allclose(model.predict(np.arange(8.0)[:, None]), expected, atol=0.1)


def test_the_prediction_is_still_the_trend_plus_attention_on_its_residuals(rng):
    X, y = loans(rng)
    X = X.drop(columns="date")
    model = AttentionRegressor(monotonic_cst=DIRECTIONS, **QUICK).fit(X, y)
    queries = loans(rng, 20)[0].drop(columns="date")
    attended = model.attention_weights(queries) @ (y - model.predict_trend(X))
    assert_allclose(model.predict_trend(queries) + attended, model.predict(queries))


def test_a_list_a_dict_and_a_series_agree_beside_a_constant_column(rng):
    X, y = loans(rng, 60)
    X = X[["savings", "income", "amount"]].assign(savings=1)
    first, *others = (
        AttentionRegressor(monotonic_cst=given, **QUICK).fit(X, y).predict(X)
        for given in ([1, -1, 1], {2: 1, 1: -1}, pd.Series(DIRECTIONS)[::-1])
    )
    assert_array_equal(others, [first, first])


def test_a_constrained_date_has_no_calendar_and_no_forecast(rng):
    X = pd.DataFrame({"date": pd.date_range("2020", periods=200)})
    y = np.arange(200) / 50 + (X.date.dt.day_of_week == 0) + rng.normal(0, 0.1, 200)
    model = AttentionRegressor(monotonic_cst={"date": 1}, **QUICK).fit(X, y)
    rises = np.diff(
        model.predict(pd.DataFrame({"date": pd.date_range("2020", "2021")}))
    )
    assert rises.min() > -1e-12
    assert rises.sum() > 3


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("n_columns", [4, 70])
def test_refits_in_a_cone_equal_a_general_solver(name, n_columns, rng):
    X, loss = rng.normal(size=(30, n_columns)), LOSSES[name]
    means = X[:, :2] @ [1.0, -1.0]
    y, outcome_signs = np.c_[means + rng.normal(size=30)], np.ones(1)
    if name == "poisson":
        y = np.c_[rng.poisson(np.exp(means))].astype(float)
    if name == "log":
        y, outcome_signs = np.c_[y < 0, y > 0].astype(float), np.array([-1.0, 1.0])
    normals, kept = np.tri(3, n_columns) * [[-1], [1], [1]], np.ones((30, 1), bool)
    refits = PenalisedRegression(
        X, y, np.ones(30), kept, loss, cone=Cone(normals, outcome_signs)
    )
    found = refits.on_given_columns(refits.solve(3.0))[:, 0]

    def objective(b):
        b = np.outer(b, outcome_signs)
        return loss.value(refits.offset + X @ b, y).sum() + 3 * np.sum(b**2)

    within = LinearConstraint(normals, 0)
    best = minimize(objective, np.zeros(n_columns), constraints=within, tol=1e-9).x
    assert abs(normals @ best).min() < 1e-6  # some constraint binds
    assert_allclose(found, np.outer(best, outcome_signs), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotonic_cst": {"home": 1}}, "'home'.* is a category. Convert"),
        ({"monotonic_cst": {"incme": 1}}, "monotonic_cst refers to 'incme'.*'income'"),
        ({"monotonic_cst": {"income": 2}}, "-1, 0 or 1, and has 2 for .*'income'"),
        ({"monotonic_cst": {"income": "up"}}, "-1, 0 or 1, and has 'up'"),
        ({"monotonic_cst": [1, 0]}, "an entry for each of the 6 features"),
        ({"monotonic_cst": 1}, "an entry for each of the 6 features"),
        (
            {"monotonic_cst": {"size": 1}, "period": {"size": 7}},
            "'size'.* has a period",
        ),
        ({"monotonic_cst": {"date": 1}, "time_feature": "date"}, "has a monotonic_cst"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(arguments, message, rng):
    with pytest.raises(ValueError, match=message):
        AttentionRegressor(**arguments).fit(*loans(rng, 30))


def test_more_than_two_classes_are_refused(rng):
    with pytest.raises(
        ValueError, match="monotonic_cst needs two classes, and y has 3"
    ):
        AttentionClassifier(monotonic_cst=[1]).fit(rng.random((30, 1)), [0, 1, 2] * 10)


def test_a_constrained_number_names_no_series(rng):
    """Or each price's own level would carry on its dip."""
    days = pd.date_range("2020", periods=80)
    X = pd.DataFrame({"date": days.repeat(5), "price": np.tile(np.arange(5), 80)})
    y = X.price - 4 * (X.price == 2) + rng.normal(0, 0.1, 400)
    model = AttentionRegressor(monotonic_cst={"price": 1}, **QUICK).fit(X, y)
    later = X[-1:].assign(date=days[-1] + pd.Timedelta(days=9))
    assert steps_along(model, later, "price", np.arange(5)).min() > -1e-12


def test_a_level_that_decays_fast_turns_no_direction_round(rng):
    X = pd.DataFrame({"year": np.arange(400) / 10, "dose": rng.random(400)})
    y = np.exp(X.dose - X.year / 5)
    model = AttentionRegressor(time_feature="year", monotonic_cst=[0, 1], **QUICK)

    def worst_case(state):
        """The heads are flat and count most, and nothing bounds the estimate."""
        state["fit"]["blend"] |= {"trust": 0.0, "local": 0.0}
        state["fit"]["remote"], forecast = None, state["fit"]["forecast"]
        forecast["share"], forecast["margins"][:] = 0.9, np.inf

    later = pd.DataFrame({"year": 50, "dose": np.arange(11) / 10})
    rises = np.diff(edited(model.fit(X, y), worst_case).predict(later))
    assert rises.min() >= 0 < rises.max()
