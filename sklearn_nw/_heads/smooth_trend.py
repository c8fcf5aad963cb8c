"""The trend with interactions and a likelihood.

    link(g(q)) = offset + basis(q) · β + Σ_c α_c k(q, c) + the effects of rare levels

The centres c are some of the rows (Nyström's method). In attention's terms, they are
keys whose values are learned.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._selection.losses import Loss, SquaredError
from .._utils.arrays import Array, even_slices
from .._utils.threads import Workers
from .interactions import Interactions, Kernel
from .monotone import Signs
from .rare_levels import RareLevels, level_effects
from .regression import Refits, on_columns
from .sample import Sample

_MOST_CENTRES = 1200
"""The trend costs their number squared for each row."""


class Detail(NamedTuple):
    share_of_centres: float
    penalties: tuple[float, ...]
    """Those to try under squared error, over the noise."""


FINE, COARSE = Detail(1.0, (9, 3, 1)), Detail(0.5, (81, 27, 9, 3, 1, 1 / 3))
"""Less detail carries over between clusters of rows, and their noise is less sure."""


@dataclass(frozen=True)
class SmoothTrend:
    """One head's. What is learned ends in the axes (refits, value columns)."""

    matrix: Array
    smoothness: float
    centres: Array
    """Embedded already."""
    by_centre: Array
    by_column: Array
    offset: Array
    by_level: dict[int, Array]
    """For some categories, by position: each code's effect, then 0 for any other."""

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self.centres, self.smoothness)

    def scores(
        self,
        columns: Array,
        points: Array,
        workers: Workers,
        shares: Array | None = None,
    ) -> Array:
        """Return those of each refit, or of each row of ``shares`` in them."""
        shares = np.eye(len(self.offset)) if shares is None else shares
        scores = on_columns(columns, shares @ self.by_column) + shares @ self.offset
        scores += self._kernel.times(
            columns @ self.matrix, shares @ self.by_centre, workers
        )
        for j, effects in self.by_level.items():
            codes = np.nan_to_num(points[:, j], nan=-1).astype(np.intp)
            scores += shares @ effects[np.minimum(codes, len(effects) - 1)]
        return scores

    def rough(self) -> SmoothTrend:
        """Weigh the centres in float32, unless their values are large and cancel."""
        cancels = np.abs(self.by_centre).max() > 100
        return (
            self if cancels else replace(self, centres=self.centres.astype(np.float32))
        )

    def last_refit(self) -> SmoothTrend:
        return replace(
            self,
            by_centre=self.by_centre[:, -1:].copy(),
            by_column=self.by_column[:, -1:].copy(),
            offset=self.offset[-1:],
            by_level={j: effects[:, -1:] for j, effects in self.by_level.items()},
        )


def penalty_path(
    rows: Sample,
    kept: Array,
    columns: Array,
    to_terms: Any,
    interactions: Interactions,
    rare: RareLevels,
    signs: Signs,
    loss: Loss,
    rng: np.random.Generator,
    detail: Detail,
) -> list[tuple[float, SmoothTrend]]:
    """Fit under falling penalties; return each trend with its loss on rows not kept.

    ``to_terms`` maps the basis to the additive trend's columns, with a variance of 1.
    """
    matrix, smoothness, additive, noise = interactions
    embedded = (columns @ matrix).astype(float)
    n_centres = int(min(14 * np.sqrt(len(columns)), _MOST_CENTRES))
    n_centres = int(n_centres * detail.share_of_centres)
    # One centre serves all the rows at one place, which the sum of its axes tells.
    distinct = np.sort(np.unique(embedded.sum(axis=1), return_index=True)[1])
    centres = embedded[rng.permutation(distinct)[:n_centres]]
    # With L Lᵀ the centres' own kernel, the columns k L⁻ᵀ have independent priors.
    kernel = Kernel(centres, smoothness)
    among = kernel(centres)[0] + 1e-5 * np.eye(len(centres))
    whitening = lapack.dtrtri(np.linalg.cholesky(among), lower=True)[0]
    to_terms, m = to_terms * additive**0.5, len(centres)
    design = np.ones((len(columns), m + to_terms.shape[1] + 1), np.float32)
    design[:, m:-1] = columns @ to_terms
    lower = np.asfortranarray(whitening, np.float32)
    for some in even_slices(len(columns), 256):
        k = kernel(embedded[some])[0].astype(np.float32)
        design[some, :m] = blas.strmm(1.0, lower, k.T, lower=True).T

    cone = signs.cone(to_terms, others=(m, 1))
    refits = Refits(design, rows.values, rows.evidence, kept, loss, rows.offset, cone)
    if type(loss) is SquaredError:
        # What the centres miss of the kernel's variance, which is 1, acts as noise.
        missed = max(1 - np.einsum("ij,ij->i", design[:, :m], design[:, :m]).mean(), 0)
        penalties = (noise + missed) * np.array(detail.penalties)
    else:  # the noise of least squares says little of these losses
        penalties = (design.var(axis=0).sum() + 1e-6) * 25 / 5.0 ** np.arange(9)
    path: list[tuple[float, SmoothTrend]] = []
    coefficients = None
    for penalty in penalties:
        if path and path[-1][0] > min(error for error, _ in path):
            path.append(path[-1])  # it has overfitted, and will not recover
            continue
        coefficients = refits.solve(penalty, coefficients)
        scores, by_level = level_effects(rare, refits, refits.scores(coefficients))
        losses = loss.value(scores, refits.y).sum(axis=-1)
        error = np.vdot(rows.weights[:, None] * ~kept, losses)
        beta = refits.on_given_columns(coefficients)
        trend = SmoothTrend(
            matrix,
            smoothness,
            centres,
            on_columns(whitening.T, beta[:m]),
            signs.kept_by(on_columns(to_terms, beta[m:-1])),
            refits.offset + beta[-1],
            by_level,
        )
        path.append((float(error), trend))
    return path
