"""A classifier's window for remote queries, which is learned across clusters of rows.

The best window for a known subject finds that subject's rows. On a new subject it
copies the class of the nearest one, and is far too sure of it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._selection.losses import log_loss
from .._training.remote import clumped_share
from .._utils.arrays import Array
from .._utils.threads import serial_blas
from .choosing import choose
from .model import RemoteWindow, WindowFit, WindowModel

_CLUMPED = 0.55
"""Where a lower share of the rows lies in clumps, the sink serves remote queries."""


@serial_blas()
def with_remote_window(model: WindowModel) -> WindowModel:
    """Return the classifier with a remote window, if its rows lie in clumps."""
    record, training = model.by_cluster(), model.training
    if not record:
        return model
    without_row, without_cluster, _ = record
    if clumped_share(without_row.distances, without_cluster.distances) < _CLUMPED:
        return model
    assert model.fit.request
    clusters = np.full(len(training.validation_keys.keys) + 1, -1)
    keys = training.validation_keys.of_row[without_row.rows]
    clusters[keys] = without_cluster.units
    groups = clusters[training.validation_keys.of_row]
    weights = training.given_weights * (groups >= 0)
    rows = replace(model.given, given_weights=weights, groups=groups.clip(0))
    choice = choose(rows, model.fit.request).of_features(model.used)
    if np.ndim(choice.bandwidth):  # the same features keep the same keys
        widths = np.where(choice.ignored, model.choice.bandwidth, choice.bandwidth)
        choice = choice._replace(bandwidth=widths)
    other = WindowModel(training, WindowFit(choice)).leave_out(keys)

    def deviance(share: Array) -> float:
        errors = without_row.residuals + share * (
            other.residuals - without_row.residuals
        )
        return without_row.mean(log_loss(1 - errors[:, 0]))

    remote = RemoteWindow(choice, record.transition_for_estimates(deviance))
    return WindowModel(model.given, replace(model.fit, remote=remote))
