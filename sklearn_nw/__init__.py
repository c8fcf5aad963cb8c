"""Nadaraya-Watson kernel regression, or attention pooling, for scikit-learn."""

from . import attention, datasets, kernels, plot
from ._estimators.attention_classifier import AttentionClassifier
from ._estimators.attention_regressor import AttentionRegressor
from ._estimators.classifier import NadarayaWatsonClassifier
from ._estimators.imputer import NadarayaWatsonImputer
from ._estimators.migrations import blank_estimator as blank_estimator
from ._estimators.projection import NadarayaWatsonProjection
from ._estimators.regressor import NadarayaWatsonRegressor
from ._smooth import lowess, smooth
from ._utils.validation import ReliabilityWarning

__version__ = "0.2.0"

__all__ = [
    "AttentionClassifier",
    "AttentionRegressor",
    "NadarayaWatsonClassifier",
    "NadarayaWatsonImputer",
    "NadarayaWatsonProjection",
    "NadarayaWatsonRegressor",
    "ReliabilityWarning",
    "attention",
    "datasets",
    "kernels",
    "lowess",
    "plot",
    "smooth",
]
