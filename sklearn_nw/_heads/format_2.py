"""Heads that were pickled in format 2: one additive trend, and no folds."""

from __future__ import annotations

from typing import Any

import numpy as np


def from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in today's terms. The numbers are that format's constants."""
    state = dict(state)
    old, factors = state["fit"], state.pop("factors", None)
    blend: dict[str, Any] = {"smooth": 0.0}
    if factors is not None:
        blend.update(bias=0.0, factors=(*factors, 0.0), least_shares=(0.01, 1.0))
    trends = {"additive": old["coefficients"][:, None], "smooth": None}
    state["fit"] = {
        "parts": [
            {**part, "feature": j, "harmonics": 3}
            for j, part in enumerate(old["parts"])
        ],
        "heads": [
            {"matrix": matrix, "log_sink": log_sink, **trends}
            for matrix, log_sink in old["heads"]
        ],
        "loss": "squared_error" if factors is None else "log",
        "centre": 0.0,
        "unit": 1.0,
        "smoothing": 0.7,
        "total_weight": old["n_keys"],
        "folds": np.full(len(old["corrections"]), -1),
        # What a key's trend changes by when it is fitted without the key's fold.
        "corrections": old["corrections"],
        # The embeddings saw every row, and cost about one parameter for each feature.
        "n_tuned": len(old["parts"]),
        "n_steps": old["n_steps"],
        "blend": blend,
    }
    return state
