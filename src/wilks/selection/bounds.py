"""What a fitted sub-model says about the losses of those around it, with no pass over the data.

If each row's loss has |f'''| <= R f'', a step of length r in the Hessian's norm changes no row's log f'' by more than
kappa r. That brackets the likelihood ratio by the Wald and Rao statistics (Bach's bounds, as in Liu and Harchaoui).
"""

import math
from typing import NamedTuple

import numpy as np

from wilks.numerics.types import Array
from wilks.selection.lattice import TOLERANCE, Fitted, Lattice
from wilks.solver.subspace import Subspace


class Outlook(NamedTuple):
    """For a batch of fits. `statistics` are Wald's for each term that is in, and Rao's for each that is out."""

    statistics: Array
    kappa: Array  # (members, 1); infinite where no bracket holds.
    whitened: Array  # The covariance of the estimates, with each term's own block made the identity.

    def least_rise(self, wald: Array) -> Array:
        """The loss rises by at least this at a squared distance `wald` from the fit."""
        kappa = self.kappa.reshape(-1, *[1] * (wald.ndim - 1))
        reach = np.maximum(kappa * np.sqrt(wald), 1e-5)
        rise = wald * (np.expm1(-reach) + reach) / reach**2 * np.exp(-3 * kappa * math.sqrt(TOLERANCE))
        return np.where(rise > 0, rise, 0.0)

    def most_fall(self, rao: Array) -> Array:
        """The loss falls by at most this when parameters with the statistic `rao` are set free."""
        rao = rao * np.exp(3 * self.kappa * math.sqrt(TOLERANCE)) + TOLERANCE * self.kappa
        reach = np.maximum(self.kappa * np.sqrt(rao), 1e-4)
        return np.where(reach < 1, rao * ((1 - reach) * np.log1p(-reach) + reach) / reach**2, np.inf)


class Brackets:
    """Needs a lattice whose terms own the parameters."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, model = lattice, lattice.model
        self.owns = np.pad(lattice.owns, [(0, 0), (0, model.size - lattice.owns.shape[1])])
        self._blocks = [
            np.array([own.nonzero()[0] for own in self.owns[lattice.widths == width]])
            for width in set(lattice.widths.tolist())
        ]
        self._root = lattice.full.root
        self._kappa = 0.0 if model.is_quadratic else math.inf
        if model.concordance and model.concordance.order == 2 and self._kappa and self._root is not None:
            self._kappa = model.concordance_bound(self._root @ self._root.T)

    def outlook(self, fitted: Fitted, *, additions: bool = False) -> Outlook:
        size, is_sound = self.owns.shape[1], np.isfinite(fitted.gradient.sum(axis=1))
        hessian = np.where(is_sound[:, None, None], fitted.hessian, np.eye(size))
        free = self.lattice.free_parameters(fitted.included)
        try:
            covariance = np.linalg.inv(Subspace(free, free).restrict(hessian))
            vector = fitted.theta * free
            if additions:
                schur = hessian - hessian @ (covariance * free[:, None]) @ hessian
                covariance = np.where(free[:, None] | free[..., None], covariance, schur)
                vector = np.where(free, fitted.theta, fitted.gradient)
            whitener = np.zeros_like(covariance)
            for block in self._blocks:
                cells = slice(None), block[:, :, None], block[:, None, :]
                is_single = block.shape[1] == 1
                whitener[cells] = (
                    covariance[cells] ** -0.5 if is_single else np.linalg.inv(np.linalg.cholesky(covariance[cells]))
                )
        except np.linalg.LinAlgError:  # Only a loss that is not convex can do this, and it has no brackets.
            return Outlook(np.zeros(fitted.included.shape), np.full((len(free), 1), np.inf), hessian)
        statistics = np.matvec(whitener, vector) ** 2 @ self.owns.T
        kappa = np.where(is_sound & np.isfinite(statistics).all(axis=1), self._kappas(hessian), np.inf)
        return Outlook(np.nan_to_num(statistics), kappa[:, None], whitener @ covariance @ whitener.mT)

    def _kappas(self, hessian: Array) -> Array | float:
        """The full fit's kappa, widened by how far each Hessian has fallen below the full fit's."""
        if self._kappa in (0, math.inf) or self._root is None:
            return self._kappa
        return self._kappa / np.sqrt(np.linalg.eigvalsh(self._root.T @ hessian @ self._root)[:, 0].clip(0))

    def independence(self, outlook: Outlook, terms: Array) -> Array:
        """The Wald statistic of any set of these terms is at least this share of the sum of their own."""
        columns = (terms @ self.owns) & np.isfinite(outlook.kappa)
        order = np.argsort(~columns, axis=1)[:, : max(columns.sum(axis=1).max(), 1)]
        members, chosen = np.arange(len(order))[:, None, None], np.take_along_axis(columns, order, axis=1)
        correlation = outlook.whitened[members, order[:, :, None], order[:, None, :]]
        correlation = np.where(chosen[:, None] & chosen[..., None], correlation, 0.0)
        return 1 / np.linalg.eigvalsh(correlation)[:, -1].clip(1)
