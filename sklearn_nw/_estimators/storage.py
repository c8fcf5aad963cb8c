"""Format 5: the plain data that stands for each fitted model in a pickle.

Every key of the format is written here, and no class or attribute of this package is.
So those can be renamed freely. To change a key or its meaning, raise ``FORMAT``, and
add a step to ``migrations.py``.
"""

from __future__ import annotations

from typing import Any

from .._heads.basis import Part
from .._heads.blend import ClassBlend, MeanBlend
from .._heads.calendar import Calendar
from .._heads.clusters import Route
from .._heads.fit import Head, HeadsFit, StrangerFit
from .._heads.forecast import Forecast, Level, Logarithm
from .._heads.levels import Horizons
from .._heads.model import HeadsModel
from .._heads.series import Series
from .._heads.smooth_trend import SmoothTrend
from .._heads.stand_ins import StandInRule
from .._local.choosing import Request
from .._local.model import StrangerWindow, WindowFit, WindowModel
from .._selection.search import Hyperparameters
from .._smoothers.classes import Sink
from .._smoothers.moments import Limits
from .._training.clock import Clock
from .._training.model import Model
from .._training.origins import Forecasts
from .._training.rows import Training
from .._training.scores import Scores
from .._training.settings import Settings
from .._training.strangers import Ramp, Strangers
from .._uncertainty.exposure import Exposure, Law
from .._uncertainty.noise import Calibration, Noise, noise
from .layout import Layout, OneOf, Plain
from .states import ImputerState, ModelState, ShardedState

FORMAT = 5

# fmt: off
_SETTINGS = Layout(
    Settings,
    "kernel", "metric", "metric_params", "on_empty", "algorithm", "classes", "degree",
    "n_neighbors", "span", "causal", "robust_steps", "categorical", "periods",
    "parametric", "directions",
    ("limits", Layout(Limits, "rank_tolerance", "most_magnified", "most_levels")),
)
_CLOCK = Layout(Clock, "feature", "running", "last", "step", "span", "reach", "onset")
_ROWS = Layout(
    Training,
    "X", "values", "given_weights", ("settings", _SETTINGS), "groups", "labels",
    ("clock", _CLOCK), "heaviest", "like",
)

# Held-out rows, and what they showed.
_RAMP = Layout(Ramp, "start", "end")
_CLUSTERS_HELD_OUT = Layout(
    Strangers,
    "targets", "weights", "clusters", "estimates", "remoteness", ("ramp", _RAMP),
    "suspected", "are_harder",
)
_TIMES_HELD_OUT = Layout(
    Forecasts, "targets", "estimates", "weights", "horizons", "flattery"
)
_EXPOSURE = Layout(
    Exposure,
    "key_logs", "keys", "logs",
    ("laws", Layout(Law, "power", "floor", "least", "bands")), "picks_outcomes",
)
_CALIBRATION = Layout(
    Calibration,
    "points", "trend", "weights", "draws", "estimates", "sizes", "bandwidth", "prior",
    "scores", "n_scores", "shape", "bands", "n_shuffled", "targets",
    ("exposure", _EXPOSURE),
)

# A Nadaraya-Watson fit.
_CHOICE = Layout(
    Hyperparameters,
    "bandwidth", "alpha", "importances", "span", "correlation", "robustness",
    ("sink", Layout(Sink, "log_weight", "least_share", "even_share")),
)
_WINDOW = Layout(
    WindowFit,
    ("choice", _CHOICE),
    ("request", Layout(Request, "bandwidth", "alpha", "adjust", "learns_span")),
    "units",
    ("strangers", Layout(StrangerWindow, ("choice", _CHOICE), ("ramp", _RAMP))),
)

# A fit of the heads.
_PART = Layout(
    Part,
    "feature", "knots", "levels", "period", "harmonics", "ranks",
    ("calendar", Layout(Calendar, "origin", "ticks", "zone")),
    "field", "has_gaps", "means", "direction",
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
_REMOTE = Layout(
    StrangerFit,
    ("trend", _TREND), ("ramp", _RAMP), "most_share", ("record", _CLUSTERS_HELD_OUT),
)
_LEVEL = Layout(
    Level, ("series", Layout(Series, "features", "labels")), "levels", "slopes"
)
_LOG_SCALE = Layout(Logarithm, "shift", "centre", "unit", "factor", "share", "leeway")
_FORECAST = Layout(
    Forecast,
    ("clock", _CLOCK), "loss", ("trend", _TREND),
    ("horizons", Layout(Horizons, "knots", "damping")), ("levels", _LEVEL),
    ("logarithm", _LOG_SCALE), ("record", _TIMES_HELD_OUT), "least_kept",
)
_HEADS = Layout(
    HeadsFit,
    "ignored", ("parts", _PART),
    ("stand_ins", Layout(StandInRule, "n_rows", "ridge", "least_ridge")),
    ("heads", _HEAD), ("blend", _BLEND), "loss", "centre", "unit", "total_weight",
    "precision", "folds", "n_steps",
    ("scores", Layout(
        Scores, "score", "log_loss", "baseline_score", "baseline_log_loss"
    )),
    ("strangers", _REMOTE), ("forecast", _FORECAST), "reach", "key_trends",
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
    model, cache = state.model, state.model.cache
    calibrated = cache.get(noise.__name__)
    return {
        "training": _ROWS.dump(model.given),
        "schema": state.schema,
        "flat": state.flat,
        "fit": _FIT.dump(model.fit),
        "calibration": _CALIBRATION.dump(calibrated and calibrated.learned),
        "strangers": _CLUSTERS_HELD_OUT.dump(cache.get(Model.strangers.__name__)),
        "forecasts": _TIMES_HELD_OUT.dump(cache.get(Model.forecasts.__name__)),
    }


def from_plain(plain: Plain) -> Any:
    """Undo ``to_plain``."""
    if "training" not in plain:
        return _OTHERS.load(plain)
    rows, fit = _ROWS.load(plain["training"]), _FIT.load(plain["fit"])
    model = (HeadsModel if isinstance(fit, HeadsFit) else WindowModel)(rows, fit)
    calibration = _CALIBRATION.load(plain.get("calibration"))
    computed = {
        noise.__name__: calibration and Noise(model, calibration),
        Model.strangers.__name__: _CLUSTERS_HELD_OUT.load(plain.get("strangers")),
        Model.forecasts.__name__: _TIMES_HELD_OUT.load(plain.get("forecasts")),
    }
    model.cache |= {name: found for name, found in computed.items() if found}
    return ModelState(model, plain["schema"], plain["flat"])
