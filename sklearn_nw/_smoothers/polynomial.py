"""Local polynomials: a ridge regression under each query's attention weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._engines.brute import Brute
from .._engines.columns import WeightedColumns
from .._engines.polynomial_columns import PolynomialColumns, Terms
from .._utils.arrays import (
    MEMORY_CELLS,
    ROUNDING,
    Array,
    Index,
    even_slices,
    put,
    ratio,
)
from .._weights.keys import Queries
from .mean import AttentionBlock, Smoother
from .moments import SAFEGUARDS, Moments, Safeguards, quadratic_form

_MOST_SHARED_TERMS = 100
"""Beyond this many terms, columns that many queries share are too large to pay."""

ROUGH_MOMENTS = 1e-5
"""The tolerance of moments that serve a search or a diagnostic, and no estimate."""


class Neighbourhood(NamedTuple):
    """The keys of a block of queries, with their weights and centred terms."""

    columns: Index
    """The positions of these keys in the block of attention."""
    weights: Array
    centred: Array
    values: Array
    moments: Moments

    def key_weights(self, g: Array) -> Array:
        """Return the equivalent kernel, given ``Moments.kernel_coefficients``."""
        return self.weights * (1 + (self.centred @ g[:, :, None])[..., 0])


@dataclass(frozen=True)
class LocalPolynomial(Smoother):
    """Minimises ``Σ a (y - b0 - b·z)² + alpha Σ a² |b|²`` at each query.

    With ``alpha=0`` this is the local polynomial of Fan and Gijbels (1996). Σ a² is one
    over the number of keys in the window, so the ridge fades as the window fills.
    """

    degree: int = 1
    alpha: float = 0.0
    safeguards: Safeguards = SAFEGUARDS
    whole: bool = True
    """Whether these are all the keys, and not one shard of them."""

    @cached_property
    def terms(self) -> Terms:
        # A level's indicator is often constant in a window, so it needs the ridge.
        window, most_levels = (
            self.window,
            self.safeguards.most_levels * (self.alpha > 0),
        )
        space = self.keys.points, window.metric, window.term_scales
        return Terms(*space, self.degree, most_levels, self.whole)

    @cached_property
    def _products(self) -> PolynomialColumns:
        weights, values = self.keys.weights, self.keys.values - self.y_offset
        squared = WeightedColumns(weights**2) if self.alpha else None
        return PolynomialColumns(self.terms, weights, values, squared)

    @property
    def depth(self) -> int:
        return 1 + self.terms.size

    @property
    def batch_size(self) -> int:
        """The most queries whose moments are held at once."""
        return max(
            MEMORY_CELLS // (self.depth * (self.depth + self.keys.values.shape[1])), 1
        )

    def engine_for(self, queries: Queries) -> Any:
        pairwise = not self._shares_origins(queries)
        return self.engines.choose(queries, self.degree, pairwise)

    def _shares_origins(self, queries: Queries) -> bool:
        """Whether one set of columns can serve many of these queries."""
        terms, space = self.terms, self.terms.local_coordinates
        wraps = space.wraps_between(terms.keys, space.coordinates(queries.points))
        return not wraps and terms.size <= _MOST_SHARED_TERMS

    def estimate(self, queries: Queries) -> tuple[Array, Array]:
        engine = self.engine_for(queries)
        result = np.empty((len(queries), len(self.y_offset)))
        empty = np.empty(len(queries), dtype=bool)
        for rows in even_slices(len(queries), self.batch_size):
            moments, inverse = self.solve(queries.take(rows), engine=engine)
            result[rows] = moments.estimate(inverse) + self.y_offset
            empty[rows] = moments.empty
        return result, empty

    def with_squares(self, queries: Queries, shares: Array) -> tuple[Array, Array]:
        result = np.full((len(queries), len(self.y_offset) + 1), np.nan)
        if not isinstance(engine := self.engine_for(queries), Brute):
            for rows in even_slices(len(queries), self.batch_size):
                part = queries.take(rows)
                result[rows] = self._with_summed_squares(part, shares, engine)
        rest = np.flatnonzero(np.isnan(result[:, -1]))
        empty = np.zeros(len(queries), dtype=bool)

        def store(attention: AttentionBlock) -> None:
            weights, keys = self.key_weights(attention), attention.keys
            means = weights @ (self.keys.values[keys] - self.y_offset) + self.y_offset
            result[rest[attention.rows]] = np.c_[means, weights**2 @ shares[keys]]

        if len(rest):
            empty[rest] = self.attend(queries.take(rest), store)
        return result, empty

    def _with_summed_squares(
        self, queries: Queries, shares: Array, engine: Any
    ) -> Array:
        """Return the estimates and the squared norms; NaN where the sums cancel.

        A key's weight is l = a c·t, with t = (1, terms) and c = (1 - g·mean z, g). So
        Σ l² = cᵀ (Σ a² t tᵀ) c, and that matrix is a sum under the squared kernel.
        """
        moments, inverse = self.solve(queries, engine=engine)
        g, weights = moments.kernel_coefficients(inverse), self.keys.weights
        c = np.column_stack([1 - np.einsum("qi,qi->q", g, moments.z), g])
        products = PolynomialColumns(self.terms, weights**2 * shares)
        result = engine.sums(queries, WeightedColumns(weights, None, products))
        matrix = products.unpack(result.sums.mean_squares())
        squares = quadratic_form(matrix, c)
        uncancelled = quadratic_form(np.abs(matrix), np.abs(c))
        accurate = (result.error <= self.tolerance) & (uncancelled < 1e4 * squares)
        estimates = moments.estimate(inverse) + self.y_offset
        return np.column_stack([estimates, np.where(accurate, squares, np.nan)])

    @property
    def masks_gaps(self) -> bool:
        # In the span of the keys, an axis mixes all the features.
        return super().masks_gaps and self.terms.basis is None

    @cached_property
    def follows_radius(self) -> Array:
        """The mask of the axes that a span scales by its radius: all but parametric."""
        terms, parametric = self.terms, self.window.parametric
        if parametric is None or terms.basis is not None:
            return np.ones(terms.n_axes, dtype=bool)
        return parametric[terms.local_coordinates.features] == 0

    def radii(self, radius: Array) -> Array:
        """Return the (queries, axes) divisors of the terms under a span."""
        return np.where(self.follows_radius, radius[:, None], 1.0)

    def invert(self, moments: Moments) -> tuple[Array, Array]:
        """Return the ridged covariances' inverses, and which of them are singular."""
        return moments.inverse(self.alpha, self.safeguards, self.terms.n_axes)

    def solve(
        self, queries: Queries, tolerance: float = ROUNDING, engine: Any = None
    ) -> tuple[Moments, Array]:
        """Return each query's moments and their inverse.

        Moments from an engine's sums are fast, but cancel in a narrow or singular
        window. Such queries are done again, each about its own weighted mean.
        """
        terms, engine = self.terms, engine or self.engine_for(queries)
        # Only the series takes terms in units of each window's own radius.
        if not self._shares_origins(queries) or (
            self.window.span and isinstance(engine, Brute)
        ):
            moments = self._centred_moments(queries, engine)
            return moments, self.invert(moments)[0]
        moments, variance_errors, invalid = self._summed_moments(queries, engine)
        observed = terms.observed(queries.points)
        moments = moments.only(observed)
        variance_errors = (
            variance_errors if observed is None else variance_errors * observed
        )
        inverse, singular = self.invert(moments)
        # An error in a variance reaches the estimate through the inverse, and grows
        # with the query's distance from the window's mean.
        g = moments.kernel_coefficients(inverse)
        leverage = np.abs(np.einsum("qi,qi->q", g, moments.z))
        error = np.einsum("qi,qii->q", variance_errors, np.abs(inverse)) * np.sqrt(
            1 + leverage
        )
        # The squared norm of the keys' weights is at most max(a) (1 + gᵀ zz g).
        largest = np.sqrt(moments.squares) if self.alpha else 1.0
        norms = largest * (1 + quadratic_form(moments.zz, g))
        inaccurate = singular | (error > tolerance)
        inaccurate |= norms > self.safeguards.most_magnified**2
        # That bound fails where rounding has swamped a variance.
        ridge = self.alpha * moments.squares[:, None]
        inaccurate |= (
            variance_errors > tolerance * (moments.zz.diagonal(0, 1, 2) + ridge)
        ).any(1)
        inaccurate = invalid | (inaccurate & ~moments.empty)
        if inaccurate.any():
            exact = self._centred_moments(queries.take(inaccurate))
            moments = Moments(*(np.array(part) for part in moments))  # some are views
            put(moments, inaccurate, exact)
            inverse[inaccurate] = self.invert(exact)[0]
        return moments, inverse

    def _summed_moments(
        self, queries: Queries, engine: Any
    ) -> tuple[Moments, Array, Array]:
        """Return moments from sums, their variances' errors, and the invalid rows."""
        terms, products = self.terms, self._products
        result = engine.sums(queries, products)
        sums, invalid = result.sums, result.error > self.tolerance
        sums.totals[invalid] = 0.0
        mass, extent = sums.totals[:, 0], terms.expand(terms.extent / result.radii)
        means = products.unpack(ratio(sums.totals, mass[:, None]))
        sizes = np.einsum("qii->qi", means[:, 1:, 1 : self.depth])
        least = terms.expand(result.scale * np.ones(terms.n_axes))
        errors = result.error.clip(max=1)[:, None] * (sizes + least**2)
        squares = sums.mean_squares()[:, 0] if self.alpha else np.zeros_like(mass)
        moments = Moments.of_products(sums, means, squares, extent)
        # The sums were taken about an origin that many queries share.
        shift = terms.offsets(
            result.origins, terms.local_coordinates.coordinates(queries.points)
        )
        if self.degree == 1:
            return (
                moments.moved(moments.z + shift, moments.zz, moments.zy),
                errors,
                invalid,
            )
        # terms(z + shift) = move @ terms(z) + terms(shift), for each query.
        move = np.eye(terms.size) + np.tensordot(shift, terms.derivatives, 1)
        z = np.einsum("qij,qj->qi", move, moments.z) + terms.expand(shift)
        zz = move @ moments.zz @ move.swapaxes(1, 2)
        errors = np.einsum("qij,qj->qi", move**2, errors)
        return moments.moved(z, zz, move @ moments.zy), errors, invalid

    def _centred_moments(
        self, queries: Queries, engine: Brute | None = None
    ) -> Moments:
        """Return moments that are computed pair by pair, about each window's mean."""
        size, n_values = self.terms.size, len(self.y_offset)
        shapes = [(), (), (size,), (n_values,), (size, size), (size, n_values), ()]
        shapes += [(size,), (size,), (size, size)]
        moments = Moments(*(np.zeros((len(queries), *shape)) for shape in shapes))

        def store(attention: AttentionBlock) -> None:
            put(moments, attention.rows, self.neighbourhood(attention).moments)

        self.attend(queries, store, engine)
        return moments

    def neighbourhood(self, attention: AttentionBlock) -> Neighbourhood:
        """Return the centred terms and exact moments of a block of attention."""
        terms = self.terms
        used = attention.weights.sum(axis=0) > 0
        columns: Index = slice(None) if used.all() else used
        weights = attention.weights[:, columns]
        origins = terms.local_coordinates.coordinates(attention.queries.points)[:, None]
        # With the keys along memory, each pass over z is a few long loops.
        keys = np.asfortranarray(terms.keys[attention.keys][columns])
        z = terms.offsets(keys, origins)
        extent = np.broadcast_to(terms.extent, (len(z), terms.n_axes))
        if attention.radius is not None:
            radii = self.radii(attention.radius)
            z /= np.where(radii == 0, np.inf, radii)[:, None]
            extent = ratio(extent, radii)
        centred = terms.expand(z)
        mean = weights[:, None] @ centred
        centred -= mean
        values = self.keys.values[attention.keys][columns] - self.y_offset
        y = weights @ values
        weighted = centred.swapaxes(1, 2) * weights[:, None]
        # The last term is 0 but for rounding, which it removes.
        zy = weighted @ values - weighted.sum(axis=2)[:, :, None] * y[:, None]
        squares = np.einsum("qk,qk->q", weights, weights)
        zz = weighted @ centred
        shift = ratio((weighted @ weights[:, :, None])[..., 0], squares[:, None])
        noise_zz = ratio(weighted @ weighted.swapaxes(1, 2), squares[:, None, None])
        noise_zz -= shift[:, :, None] * shift[:, None, :]
        z, extent = mean[:, 0], terms.expand(extent)
        mass = attention.log_scale, attention.mass
        moments = Moments(*mass, z, y, zz, zy, squares, extent, z + shift, noise_zz)
        moments = moments.only(terms.observed(attention.queries.points))
        return Neighbourhood(columns, weights, centred, values, moments)

    def key_weights(self, attention: AttentionBlock) -> Array:
        near = self.neighbourhood(attention)
        g = near.moments.kernel_coefficients(self.invert(near.moments)[0])
        weights = np.zeros_like(attention.weights)
        weights[:, near.columns] = near.key_weights(g)
        return weights
