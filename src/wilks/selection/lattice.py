"""The sub-models of a fit: sets of its terms, fitted in batches as subspaces of the one design."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Statement, constrain
from wilks.inference.sandwich import sandwich_meat
from wilks.models.quadratic import Paraboloid
from wilks.numerics.caching import cached_property
from wilks.numerics.design import slices
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array
from wilks.selection.criteria import misfit_by_loss, penalty
from wilks.solver.newton import Status
from wilks.solver.nulls import minimise_near
from wilks.solver.optimum import minimise_batch
from wilks.solver.subspace import Subspace

TOLERANCE = 1e-4  # On the squared decrement before the last step, which leaves about its square in the loss.
_AT_LIMIT = 1e-9  # A loss that falls for ever is left with about its last decrement.
_MOST_BATCH_CELLS = 1 << 21


class Fitted(NamedTuple):
    """A batch of sub-models. The derivatives are the full model's, and NaN where they are not to be relied on."""

    included: Array  # (members, terms), boolean
    theta: Array
    gradient: Array
    hessian: Array
    loss: Array
    k: Array
    score: Array

    def take(self, members: Array | slice) -> "Fitted":
        return Fitted._make(part[members] for part in self)


class Lattice:
    """`needs[i, j]` says that term i may stand only with term j. It is reflexive and transitive."""

    def __init__(
        self, estimate: Estimate, columns: Sequence[Sequence[int]], needs: Array, criterion: str, loglik: float, k: int
    ) -> None:
        self.estimate, self.needs, self.criterion, self.loglik = estimate, needs, criterion, loglik
        model, full = self.model, self.full = estimate.model, estimate.optimum
        self.owns = np.zeros((len(columns), len(model.coordinates.scale)), dtype=bool)
        for term, own in enumerate(columns):
            self.owns[term, list(own)] = True
        self.widths = (self.owns & ~model.coordinates.aliased).sum(axis=1)
        self.full_k, self.n_fitted, self.n_failed = k, 0, 0
        self.is_plain = full.is_regular and model.coordinates.matrix is None  # Terms own parameters, all finite.
        self._is_exact = model.is_quadratic and full.is_regular
        self._solved = Paraboloid(model, full.theta, full.loss, full.hessian) if self._is_exact else model
        self._origin = full.theta if full.is_regular else next(model.starts())
        self._metric = full.hessian[None] if full.is_regular else model.derivatives(self._origin[None]).hessian

    def with_needs(self, terms: Array) -> Array:
        """Sets of terms, with all that they need."""
        return terms @ self.needs

    def neighbours(self, included: Array, kept: Array) -> Array:
        """Whether each term can be dropped or added alone."""
        others = self.needs & ~np.eye(len(self.needs), dtype=bool)
        return ~kept & np.where(included, ~(included @ others), ~(others @ ~included))

    def fewest(self, included: Array) -> Array:
        """No more than these sub-models' k, and equal to it unless columns are aliased."""
        return self.full_k - ~included @ self.widths

    @cached_property
    def misfit(self) -> Callable[[Array], Array]:
        highest = self.full.loss
        if self.model.estimates_dispersion and not self._is_exact and not np.isnan(self.loglik):
            space = self._spaces(np.zeros((1, len(self.owns)), dtype=bool))[0]
            highest = next(minimise_near(self.model, self.full, [space])).loss
        return misfit_by_loss(self.estimate, self.loglik, highest if highest < np.inf else 1e4 * self.full.loss)

    def floor(self, loss: Array, k: Array) -> Array:
        """The least score of a sub-model with at least this loss and this many parameters."""
        misfit = self.misfit(loss)
        return misfit + (0 * k if self.criterion == "tic" else penalty(self.criterion, k, self.model.n))

    def free_parameters(self, included: Array) -> Array:
        """(members, parameters), if the parameters are the coefficients."""
        free = np.ones((len(included), self.model.size), dtype=bool)
        free[:, : self.owns.shape[1]] = ~(~included @ self.owns)
        return free

    def _spaces(self, included: Array) -> tuple[Subspace, Array]:
        """The sub-models as subspaces, and their k."""
        if self.model.coordinates.matrix is None:
            free = self.free_parameters(included)
            return Subspace(free, np.zeros(free.shape)), self.fewest(included)
        identity = np.eye(self.owns.shape[1])
        statements = (Statement("", identity[out], np.zeros(out.sum()), is_term=True) for out in ~included @ self.owns)
        hypotheses = [constrain(self.estimate, statement) for statement in statements]
        return Subspace.stack([each.small for each in hypotheses]), self.full_k - np.array([h.df for h in hypotheses])

    def fit(self, included: Array, origins: Array | None = None) -> Fitted:
        """Fit sets of terms, each from the parameters of a model near it."""
        origins = self._origin if origins is None or not self.full.is_regular else origins
        origins = np.broadcast_to(origins, (len(included), self.model.size))
        origins = np.where(np.isfinite(origins), origins, self._origin)
        most = min(1024 if self._is_exact else max(self.model.batch_size, 48), _MOST_BATCH_CELLS // self.model.size**2)
        _ = self.misfit  # Once, before the threads start.
        parts = slices(len(included), max(most, 1))
        batches = list(parallel_map(lambda part: self._fit(included[part], origins[part]), parts))
        fitted = batches[0] if len(batches) == 1 else Fitted._make(map(np.concatenate, zip(*batches, strict=True)))
        self.n_fitted += len(included)
        self.n_failed += int(np.isnan(fitted.loss).sum())
        return fitted

    def _fit(self, included: Array, origins: Array) -> Fitted:
        model, (space, k) = self._solved, self._spaces(included)
        theta = space.project(np.broadcast_to(self._origin, origins.shape) if self._is_exact else origins, self._metric)
        if self._is_exact or model.has_boundary:
            (gradient, hessian), settled = model.derivatives(theta), np.full(len(theta), self._is_exact)
        else:
            theta = theta if model.bounds is None else space.place(theta.clip(*model.bounds))
            is_sure = self.full.is_regular and model.is_convex
            solution = minimise_batch(model, theta, space, TOLERANCE if is_sure else _AT_LIMIT)
            theta, hessian, settled = solution.theta, solution.hessian, solution.status <= Status.STALLED
            gradient = solution.gradient + np.matvec(hessian, solution.step)
            settled &= np.isclose(space.place(theta), theta).all(axis=1)  # A bound may have pushed it out.
        loss = model.loss(theta)
        for member in np.flatnonzero(~(settled & np.isfinite(loss))):
            found = next(minimise_near(self.model, self.full, [space.members(np.array([member]))]))
            theta[member], gradient[member] = found.centre, np.nan
            loss[member] = found.loss if found.converged or found.loss == np.inf else np.nan
        counts = self._effective(theta, space, loss, k) if self.criterion == "tic" else k
        score = self.misfit(loss) + penalty(self.criterion, counts, model.n)
        return Fitted(included, theta, gradient, hessian, loss, k, np.where(np.isnan(score), np.inf, score))

    def _effective(self, theta: Array, space: Subspace, loss: Array, k: Array) -> Array:
        """The trace of H^-1 G over the coefficients, as in `Estimate.omega`, plus any shape and dispersion."""
        model, own = self.model, slice(self.model.coordinates.n_free)
        others = model.size - model.coordinates.n_free + model.estimates_dispersion
        traces = np.full(len(theta), np.nan)
        for member in np.flatnonzero(np.isfinite(loss)):
            point = theta[member, None]
            information = model.derivatives(point).hessian if self.estimate.observed else model.information(point)
            bread = space.members(np.array([member])).inverse(information[0])
            traces[member] = np.vdot(bread[own, own], sandwich_meat(model, point[0], bread, None)[own, own])
        if model.estimates_dispersion and not np.isnan(self.loglik):
            return traces * (model.n - k + others) / model.pearson(theta) + others
        return traces / self.estimate.dispersion + others
