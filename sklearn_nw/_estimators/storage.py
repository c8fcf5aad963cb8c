"""Format 5: the plain data that stands for each fitted model in a pickle.

Every key of the format is written here, and no class or attribute of this package is.
So those can be renamed freely. To change a key or its meaning, raise ``FORMAT``, and
add a step to ``migrations.py``.
"""

from __future__ import annotations

from typing import Any

from .._forecast.axis import Axis
from .._forecast.calendar import Calendar
from .._forecast.forecast import Component, Forecast
from .._forecast.levels import Line
from .._forecast.links import Link
from .._heads.basis import Part
from .._heads.blend import ClassBlend, MeanBlend
from .._heads.fit import Head, HeadsFit, RemoteTrend
from .._heads.forecast import Effects, HeadsForecast
from .._heads.gap_regression import GapRule
from .._heads.model import HeadsModel
from .._heads.routing import Route
from .._heads.smooth_trend import SmoothTrend
from .._local.choosing import Request
from .._local.model import RemoteWindow, WindowFit, WindowModel
from .._selection.search import Hyperparameters
from .._smoothers.classes import Sink
from .._smoothers.moments import Safeguards
from .._training.held_out import HeldOut, Performance
from .._training.model import Model
from .._training.remote import ByCluster, Transition
from .._training.rows import Training
from .._training.series import TimeSeries
from .._training.settings import Settings
from .._training.time_feature import TimeFeature
from .._uncertainty.local import NoiseWindow, learn_noise_widths
from .layout import Layout, OneOf, Plain
from .states import ImputerState, ModelState, ShardedState

FORMAT = 5

# fmt: off
_SETTINGS = Layout(
    Settings,
    "kernel", "metric", "metric_params", "on_empty", "algorithm", "classes", "degree",
    "n_neighbors", "span", "causal", "robust_steps", "categorical", "periods",
    "parametric", "directions",
    ("limits", Layout(Safeguards, "rank_tolerance", "most_magnified", "most_levels")),
)
_TIME = Layout(TimeFeature, "feature", "running", "last", "step", "span", "onset")
_ROWS = Layout(
    Training,
    "X", "values", "given_weights", ("settings", _SETTINGS), "groups", "labels",
    ("clock", _TIME), "heaviest", "like",
)

# Held-out rows, and what they showed.
_TRANSITION = Layout(Transition, "start", "end")
_HELD_OUT = Layout(
    HeldOut,
    "targets", "estimates", "weights", "rows", "units", "distances", "horizons",
    "series", "optimism",
)
_BY_CLUSTER = Layout(
    ByCluster, ("without_row", _HELD_OUT), ("without_cluster", _HELD_OUT),
    ("ramp", _TRANSITION),
)
_COMPUTED = {
    "held_out": (Model.held_out, _HELD_OUT),
    "by_cluster": (Model.by_cluster, _BY_CLUSTER),
    "forecasts": (Model.forecasts, _HELD_OUT),
    "noise": (learn_noise_widths, Layout(NoiseWindow, "points", "trend", "bandwidth")),
}
"""The results that are stored if they have been computed since the fit."""

# A Nadaraya-Watson fit.
_CHOICE = Layout(
    Hyperparameters,
    "bandwidth", "alpha", "importances", "span", "correlation", "robustness",
    ("sink", Layout(Sink, "log_weight", "least_share", "even_share")), "factor",
)
_WINDOW = Layout(
    WindowFit,
    ("choice", _CHOICE),
    ("request", Layout(Request, "bandwidth", "alpha", "adjust", "learns_span")),
    "units",
    ("remote", Layout(RemoteWindow, ("choice", _CHOICE), ("ramp", _TRANSITION))),
)

# A fit of the heads.
_CALENDAR = Layout(Calendar, "origin", "ticks", "zone")
_PART = Layout(
    Part,
    "feature", "knots", "levels", "period", "harmonics", "ranks",
    ("calendar", _CALENDAR), "field", "has_gaps", "means", "direction",
)
_TREND = Layout(
    SmoothTrend,
    "matrix", "smoothing", "centres", "by_centre", "by_column", "offset", "by_level",
)
_HEAD = Layout(
    Head,
    "matrix", "log_sink", "smoothing", "additive", ("smooth", _TREND),
    ("route", Layout(Route, "labels", "n_open", "centres")),
)
_BLEND = OneOf(
    Layout(MeanBlend, "smooth", "local", "trust", "least", "least_share"),
    Layout(ClassBlend, "bias", "factors", "least_shares", "smooth", "even_share"),
)
_REMOTE_TREND = Layout(
    RemoteTrend, ("trend", _TREND), ("ramp", _TRANSITION), "most_share"
)
_LINK = Layout(Link, "multiplies")
_FORECAST = Layout(
    HeadsForecast,
    ("series", Layout(TimeSeries, ("clock", _TIME), "features", "labels", "lasts")),
    ("forecast", Layout(
        Forecast,
        ("axis", Layout(Axis, "step", ("calendar", _CALENDAR), "n_months", "periods")),
        "lasts", "lengths",
        ("components", Layout(
            Component,
            ("link", _LINK),
            ("line", Layout(Line, "intercept", "slope", "base", "rate")),
            "weight", "seasons",
        )),
    )),
    ("effects", Layout(Effects, ("link", _LINK), "loss", ("trend", _TREND))),
    "share", "margins", "least", ("record", _HELD_OUT),
)
_HEADS = Layout(
    HeadsFit,
    "ignored", ("parts", _PART),
    ("stand_ins", Layout(GapRule, "n_rows", "ridge", "least_ridge")),
    ("heads", _HEAD), ("blend", _BLEND), "loss", "centre", "unit", "total_weight",
    "precision", "folds", "n_steps",
    ("scores", Layout(
        Performance, "score", "log_loss", "baseline_score", "baseline_log_loss"
    )),
    ("remote", _REMOTE_TREND), ("forecast", _FORECAST), "reach", "key_trends", "bounds",
    "seed",
)

_OTHERS = OneOf(
    Layout(
        ImputerState,
        "X", "schema", ("settings", _SETTINGS), "bandwidths", "learned", "kept",
        "flagged",
    ),
    Layout(
        ShardedState,
        ("settings", _SETTINGS), "bandwidth", "alpha", "heaviest", "level", "flat",
        "shards",
    ),
)
# fmt: on

_FIT = OneOf(_WINDOW, _HEADS)


def to_plain(state: Any) -> Plain:
    """Return a fit as built-ins and arrays, with what has been computed since."""
    if not isinstance(state, ModelState):
        return _OTHERS.dump(state)
    model = state.model
    return {
        "training": _ROWS.dump(model.given),
        "schema": state.schema,
        "flat": state.flat,
        "fit": _FIT.dump(model.fit),
        "computed": {
            key: layout.dump(model.cache[function.__name__])
            for key, (function, layout) in _COMPUTED.items()
            if function.__name__ in model.cache
        },
    }


def from_plain(plain: Plain) -> Any:
    """Undo ``to_plain``."""
    if "training" not in plain:
        return _OTHERS.load(plain)
    rows, fit = _ROWS.load(plain["training"]), _FIT.load(plain["fit"])
    model = (HeadsModel if isinstance(fit, HeadsFit) else WindowModel)(rows, fit)
    for key, stored in plain.get("computed", {}).items():
        function, layout = _COMPUTED[key]
        model.cache[function.__name__] = layout.load(stored)
    return ModelState(model, plain["schema"], plain["flat"])
