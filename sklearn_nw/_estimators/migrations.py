"""Bringing the pickles of earlier formats up to date. No other module knows of them.

Each step takes plain data and returns plain data. Its numbers are the constants of the
release that wrote that format, so they must not follow today's.
"""

from __future__ import annotations

import inspect
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from .._heads.forecast_learning import learn_forecast
from .._heads.routing import cluster_means
from .._heads.sample import draw_sample
from .._heads.trend_learning import Trends
from .._tables.reading import full_schema
from .._utils.threads import serial_blas
from .layout import Plain
from .storage import FORMAT, from_plain, to_plain
from .window import request_of


def blank_estimator(path: str) -> Any:
    """Make the empty estimator that a pickle of format 1 to 3 then fills."""
    module, _, name = f"sklearn_nw.{path}".rpartition(".")
    return object.__new__(getattr(import_module(module), name))


def migrate(estimator: Any, version: int) -> None:
    """Update an estimator that has just been given a pickle's attributes."""
    if version > FORMAT:
        raise ValueError(
            f"This pickle has format {version}, and this sklearn_nw reads up to "
            f"{FORMAT}. Upgrade sklearn-nw."
        )
    if version == FORMAT:
        return
    attributes = vars(estimator)
    # Arguments that came later get their defaults.
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        attributes.setdefault(name, parameter.default)
    if hasattr(estimator, "_library"):
        output = attributes.get("_sklearn_output_config", {})
        estimator._library = output.get("transform")
    if attributes.get("_state"):  # the projection's is empty
        for step in (_from_1, _from_2, _from_3, _from_4)[version - 1 :]:
            estimator._state = step(estimator, estimator._state)


def _from_1(estimator: Any, state: Plain) -> Plain:
    """Add the imputer's ``learned``, and the attribute ``span_``."""
    if "bandwidths" in state:  # the imputer
        learned = isinstance(estimator.bandwidth, str) and estimator.bandwidth == "loo"
        return {**state, "learned": learned}
    estimator.span_ = state["settings"]["span"]
    return state


def _from_2(estimator: Any, state: Plain) -> Plain:
    """Give the heads a blend and two trends."""
    if "fit" not in state:
        return state
    return {**state, "fit": _heads_from_2(state["fit"], state.get("factors"))}


def _heads_from_2(old: Plain, factors: Any) -> Plain:
    """Convert heads that had one additive trend, no folds and no gap regression."""
    blend: Plain = {"smooth": 0.0}
    if factors is not None:
        blend.update(bias=0.0, factors=(*factors, 0.0), least_shares=(0.01, 1.0))
    trends = {"additive": old["coefficients"][:, None], "smooth": None}
    return {
        "parts": [
            {**part, "feature": j, "harmonics": 3}
            for j, part in enumerate(old["parts"])
        ],
        "heads": [
            {"matrix": matrix, "log_sink": log_sink, **trends}
            for matrix, log_sink in old["heads"]
        ],
        "blend": blend,
        "loss": "squared_error" if factors is None else "log",
        "centre": 0.0,
        "unit": 1.0,
        "smoothing": 0.7,
        "total_weight": old["n_keys"],
        "folds": np.full(len(old["corrections"]), -1),
        "corrections": old["corrections"],
        "n_steps": old["n_steps"],
    }


def _from_3(estimator: Any, state: Plain) -> Plain:
    """Split the state into rows and fit. One stored again may lack some parts."""
    limits = {"rank_tolerance": 1e-7, "most_magnified": 30.0, "most_levels": 12}
    state = {**state, "settings": {**state["settings"], "limits": limits}}
    if "values" not in state:  # the imputer, or Dask's regressor
        return state
    heads = "fit" in state
    if not (heads or "request" in state):
        # Only the arguments say what was learned. If they have been set to nonsense
        # since the fit, it counts as one that learned nothing.
        with suppress(ValueError):
            schema = full_schema(estimator, state["schema"])
            alpha = getattr(estimator, "alpha", 0.0)
            state["request"] = request_of(estimator, schema, alpha)[1]._asdict()
    return {
        "training": {**state, "given_weights": state["weights"]},
        "schema": state["schema"],
        "flat": state.get("flat", not hasattr(estimator, "classes_")),
        "fit": _heads_from_3(state) if heads else {**state, "choice": state},
    }


def _heads_from_3(state: Plain) -> Plain:
    """Fill in what the heads of format 3 kept as constants in the code."""
    old = state["fit"]
    routes, scores = old.get("routes") or [None] * len(old["heads"]), old.get("scores")
    usual = {"local": 1.0, "trust": 1.0, "least": -np.inf, "least_share": 0.0}
    floor = {"least_ridge": 1e-6}

    def head_of(head: Plain, route: Any) -> Plain:
        zeros = 0 * head["additive"]
        smooth = head["smooth"] or {
            "matrix": np.zeros((len(zeros), 1)),
            "smoothness": 1.0,
            "centres": np.zeros((1, 1)),
            "by_centre": zeros[:1],
            "by_column": zeros,
            "offset": zeros[0],
            "by_level": {},
        }
        return {**head, "smooth": smooth, "smoothing": old["smoothing"], "route": route}

    return {
        **old,
        "ignored": state["ignored"],
        "parts": tuple(old["parts"]),
        # Under an endless ridge, a gap stays at the feature's mean.
        "stand_ins": old.get("stand_ins", {"n_rows": 1, "ridge": 1e30}) | floor,
        "heads": tuple(map(head_of, old["heads"], routes)),
        "blend": old["blend"] if old["loss"] == "log" else usual | old["blend"],
        "precision": "float32" if routes[0] else "float64",
        "scores": scores and {"score": scores[0], "log_loss": scores[1]},
    }


def _from_4(estimator: Any, state: Plain) -> Plain:
    """The heads' two kernels became one, which is 1 at a distance of 0.

    Format 5 has no key for what was calibrated, so that is learned again on first use.
    """
    if "strangers" in (fit := state.get("fit", {})):
        fit["remote"] = fit.pop("strangers")
    if "heads" not in fit:
        return state
    fit["heads"] = heads = tuple(
        {**head, "log_sink": head["log_sink"] + head["smoothing"]}
        for head in fit["heads"]
    )
    owners = [(head, "smooth") for head in heads]
    owners += [(fit["remote"], "trend")] if fit.get("remote") else []
    for owner, key in owners:
        old, a = owner[key], owner[key]["smoothness"]
        scaled = {name: old[name] * np.sqrt(2 * a) for name in ("matrix", "centres")}
        owner[key] = old | scaled | {"smoothing": a}
    # Heads that were first stored in format 3 or 2 lack more.
    if (route := heads[0].get("route")) and route.get("centres") is None:
        _add_centres(state)
    if fit.get("corrections") is not None:
        _add_folds(state)
    if fit.pop("forecast", None):
        _add_forecast(estimator, state)
    return state


def _add_forecast(estimator: Any, state: Plain) -> None:
    """Learn the forecast again. All series end together, as they did before."""
    loaded = from_plain(state)
    model, series = loaded.model, loaded.model.training.series
    series.lasts[:] = series.time.last
    entry = full_schema(estimator, state["schema"])[model.given.time.feature]
    with serial_blas():
        model.complete(forecast=learn_forecast(model, entry))
    state["fit"]["forecast"] = to_plain(loaded)["fit"]["forecast"]


def _add_centres(state: Plain) -> None:
    """Compute the centres of each route's clusters."""
    heads = state["fit"]["heads"]
    routes = [head.pop("route") for head in heads]
    ensemble = from_plain(state).model.ensemble
    tables = ensemble.tables(ensemble.fit.heads, slice(None))
    for head, route, table in zip(heads, routes, tables):
        centres = cluster_means(route["labels"], table, ensemble.training.keys.weights)
        head["route"] = {**route, "centres": centres}


def _add_folds(state: Plain) -> None:
    """Refit the additive trend without each fold. The refits' mean is the old trend."""
    fit, model = state["fit"], from_plain(state).model
    values = model.training.validation_keys.keys.values
    rows, fit["folds"] = draw_sample(model.training, values, len(fit["heads"]), 0)
    trends = Trends(rows, model.basis, model.basis(rows.points))
    for number, head in enumerate(fit["heads"]):
        refits = trends.additive_refits(rows.kept_by_refits(number))
        head["additive"] = head["additive"] + refits - refits.mean(1, keepdims=True)
        zeros = np.zeros_like(refits)
        head["smooth"] |= {
            "by_centre": zeros[:1],
            "by_column": zeros,
            "offset": zeros[0],
        }
