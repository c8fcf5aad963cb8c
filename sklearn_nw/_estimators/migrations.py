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

from .._tables.reading import full_schema

FORMAT = 4

State = dict[str, Any]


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
    for step in (_from_1, _from_2, _from_3)[version - 1 :]:
        if "settings" in attributes.get("_state", ()):  # the projection has none
            estimator._state = step(estimator, estimator._state)


def _from_1(estimator: Any, state: State) -> State:
    if "bandwidths" in state:  # the imputer
        learned = isinstance(estimator.bandwidth, str) and estimator.bandwidth == "loo"
        return {**state, "learned": learned}
    estimator.span_ = state["settings"]["span"]
    return {"calibration": None, **state}


def _from_2(estimator: Any, state: State) -> State:
    if "fit" not in state:
        return state
    return {**state, "fit": _heads_from_2(state["fit"], state.get("factors"))}


def _heads_from_2(old: State, factors: Any) -> State:
    """They had one additive trend, no folds, and no stand-ins for gaps."""
    blend: State = {"smooth": 0.0}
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


def _from_3(estimator: Any, state: State) -> State:
    """It may be an earlier state that was loaded and stored again, and lack parts."""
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
            state["request"] = estimator._request(schema, alpha)[1]._asdict()
    return {
        "training": {**state, "given_weights": state["weights"]},
        "schema": state["schema"],
        "flat": state.get("flat", not hasattr(estimator, "classes_")),
        "fit": _heads_from_3(state) if heads else {**state, "choice": state},
        "calibration": state["calibration"]
        and _calibration_from_3(state["calibration"]),
    }


def _heads_from_3(state: State) -> State:
    old = state["fit"]
    routes, scores = old.get("routes") or [None] * len(old["heads"]), old.get("scores")
    usual = {"local": 1.0, "trust": 1.0, "least": -np.inf, "least_share": 0.0}
    floor = {"least_ridge": 1e-6}

    def head_of(head: State, route: Any) -> State:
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


def _calibration_from_3(old: State) -> State:
    """Only the heads had bands, along the first axis of their noise's space."""
    noise = old.get("noise", old)
    scores, bands = noise["scores"], np.array(noise.get("bands", [0.0]))
    return {
        "draws": np.ones(len(scores)),
        **noise,
        "trend": old.get("size_trend"),
        "estimates": np.nan_to_num(noise["points"][:, :1]) + 0 * scores,
        "prior": 3.0,
        # Levels were widened by bands / n, and are now widened by 1 / n_scores.
        "n_scores": noise["n_scores"] / len(bands),
        "bands": [bands] * scores.shape[1],
    }
