"""A classifier's window for strangers, which is learned across clusters of rows.

The best window for a known subject finds that subject's rows. On a stranger it copies
the class of the nearest subject, and is far too sure of it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._selection.losses import log_loss
from .._utils.arrays import Array
from .._utils.threads import Workers, serial_blas
from .choosing import choose
from .model import StrangerWindow, WindowFit, WindowModel

_RARE = 0.1
"""With fewer suspected strangers, the sink serves them, and no search is repeated."""


@serial_blas()
def learn_window_for_strangers(
    model: WindowModel, workers: Workers
) -> StrangerWindow | None:
    workers = workers.quiet()
    record, training = model.strangers(workers), model.training
    if not record or record.suspected < _RARE:
        return None
    assert model.fit.request
    keys, say = model.remoteness.judges()
    weights = training.given_weights * np.isin(training.validation_keys.of_row, keys)
    clusters = model.remoteness.clusters.clip(0)
    rows = replace(model.given, given_weights=weights, groups=clusters)
    choice = choose(rows, model.fit.request, workers).of_features(model.used)
    if np.ndim(choice.bandwidth):  # the same features keep the same keys
        widths = np.where(choice.ignored, model.choice.bandwidth, choice.bandwidth)
        choice = choice._replace(bandwidth=widths)

    queries, happened = training.left_out(keys), record.targets
    remoteness = model.remoteness.of(queries, workers)
    own, other = (
        (each.answering_all.estimate(queries, workers) * happened).sum(axis=1)
        for each in (model, WindowModel(training, WindowFit(choice)))
    )

    def deviance(share: Array) -> float:
        return float(say @ log_loss(own + share[:, 0] * (other - own)))

    return StrangerWindow(choice, record.ramp_for_estimates(remoteness, deviance))
