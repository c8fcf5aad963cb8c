"""Pictures of a fitted estimator. They need matplotlib: the ``plot`` extra."""

from ._attention import AttentionDisplay
from ._bandwidth import BandwidthDisplay
from ._heads import HeadsDisplay
from ._prediction import PredictionDisplay
from ._smooth import SmoothDisplay

__all__ = [
    "AttentionDisplay",
    "BandwidthDisplay",
    "HeadsDisplay",
    "PredictionDisplay",
    "SmoothDisplay",
]
