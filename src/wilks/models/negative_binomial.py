"""The negative binomial, with variance mean + alpha mean^2. Its size is 1 / alpha, and alpha = 0 is the Poisson."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from wilks.models.base import Concordance, Cumulants, Derivatives
from wilks.models.families import POSITIVE_LINKS, Family
from wilks.models.glm import Glm
from wilks.models.links import Link
from wilks.models.row_terms import RowTerms
from wilks.models.weights import Tally, prior, times
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.linalg import descent_step
from wilks.numerics.special import log_poisson_peak, log_remainder, stirling_error, times_log1p
from wilks.numerics.types import Array

_STRAIGHT = 200.0  # Past this logarithm of the mean, which only an outlier reaches, the loss rises by 1 / alpha a unit.


class NegativeBinomial(Family):
    """The family at a known alpha, which may hold one value for each member of a batch."""

    name = "negative_binomial"
    links = POSITIVE_LINKS
    is_discrete = True
    estimates_dispersion = False

    def __init__(self, link: Link, alpha: Any = 0.0) -> None:
        super().__init__(link)
        self.alpha = alpha

    @property
    def concordance(self) -> Concordance | None:
        return Concordance(1, 2) if self.link.name == "log" else None

    def growth(self, eta: Array) -> Array:
        return 2 / (1 + self.alpha * np.exp(eta)) - 1

    def variance(self, mean: Array) -> Array:
        return mean * (1 + self.alpha * mean)

    def variance_slopes(self, mean: Array) -> tuple[Any, Any]:
        return 1 + 2 * self.alpha * mean, 2 * self.alpha

    def cumulants(self, mean: Array, tilt: Array) -> Cumulants:
        alpha, excess = np.maximum(self.alpha, 1e-100), mean * np.expm1(tilt)
        shift = excess * (1 + alpha * mean) / (1 - alpha * excess)
        return Cumulants(-np.log1p(-alpha * excess) / alpha - mean * tilt, shift, self.variance(mean + shift))

    def derivatives(self, y: Array, eta: Array, *, second: bool = True) -> tuple[Array, Any]:
        if self.link.name != "log":
            return super().derivatives(y, eta, second=second)
        mean = np.exp(np.minimum(eta, _STRAIGHT))
        shrink = 1 / (1 + self.alpha * mean)
        return (mean - y) * shrink, mean * shrink * shrink * (1 + self.alpha * y) if second else None

    def fisher(self, eta: Array) -> Array:
        return 1 / (np.exp(-eta) + self.alpha) if self.link.name == "log" else super().fisher(eta)

    def half_deviance(self, y: Array, mean: Array) -> Array:
        alpha, excess = np.maximum(self.alpha, 1e-100), y - mean
        shrunk = excess / (1 + alpha * y)
        return times_log1p(y, shrunk / mean) + np.log1p(-alpha * shrunk) / alpha

    def far_loss(self, y: Array, eta: Array) -> Array:
        alpha = np.maximum(self.alpha, 1e-100)
        log_ratio = np.logaddexp(0, eta + np.log(alpha)) - np.log1p(alpha * y)
        return (y + 1 / alpha) * log_ratio - y * eta - special.entr(y)

    def log_peak(self, y: Array, precision: Array) -> Array:
        return precision * (log_poisson_peak(y) - peak_losses(y, np.asarray(self.alpha), range(1))[0])

    def draw(self, rng: np.random.Generator, mean: Array, precision: Array, shape: tuple[int, int]) -> Array:
        size = precision / np.maximum(self.alpha, 1e-14)
        return rng.poisson(np.fmin(rng.standard_gamma(size, shape) * (mean * precision / size), 1e18)) / precision


def peak_losses(y: Array, alpha: Array, orders: range) -> list[Array]:
    """How far the log-probability of y at mean y falls below the Poisson's, or derivatives of that in alpha."""
    codes = y.astype(np.intp)
    top = codes.max(initial=0)
    if top > min(4 * y.shape[-1], 2000) or np.count_nonzero(codes != y):
        return [_peak_loss(y, alpha, order) for order in orders]
    # For small counts the gamma functions, which are slow, are running sums.
    counts = np.arange(top + 1.0)
    scaled = alpha * counts
    (remainder, slope), shrunk = log_remainder(scaled, 1 + scaled), counts / (1 + scaled)
    terms = (np.log1p(scaled), shrunk, -shrunk * shrunk)
    own = (counts * (terms[0] - scaled * remainder), counts**2 * remainder, counts**3 * slope)
    tables = [own[order] + terms[order] - terms[order].cumsum(axis=-1) for order in orders]
    if y.ndim == 1 or scaled.ndim == 1:
        return [table.take(codes, axis=-1) for table in tables]
    codes += np.arange(len(codes))[:, None] * (top + 1)
    return [table.take(codes) for table in tables]


def _peak_loss(y: Array, alpha: Array, order: int) -> Array:
    shrink = 1 / (1 + alpha * y)
    own, shifted = stirling_error(alpha, order), stirling_error(alpha * shrink, order)
    if order == 0:
        return np.log1p(alpha * y) / 2 + own - shifted
    if order == 1:
        return y * shrink / 2 + own - shifted * shrink**2
    return own - (y * shrink) ** 2 / 2 - shifted * shrink**4 + 2 * y * shrink**3 * stirling_error(alpha * shrink, 1)


class NegativeBinomialGlm(Glm):
    """The regression with alpha estimated: it is the last parameter, and may rest on its bound of 0."""

    def __init__(self, link: Link, rows: Rows, totals: Tally, n_clusters: int = 0, rounding: float = 0.0) -> None:
        super().__init__(NegativeBinomial(link), rows, totals, n_clusters, rounding)
        self.size += 1
        self.concordance, self.is_convex = None, False
        self.bounds = (np.append(np.full(self.size - 1, -np.inf), 0.0), np.full(self.size, np.inf))

    def _family(self, theta: Array) -> NegativeBinomial:
        return NegativeBinomial(self.family.link, theta[..., -1:])

    def starts(self) -> Iterator[Array]:
        for coefficients in super().starts():
            theta = np.append(coefficients, 0.0)
            if self.is_defined_everywhere:  # Two cheap steps at a fixed alpha spare several in all the parameters.
                for _ in range(2):
                    theta[:-1] += self._fixed_shape_step(theta)
                    theta[-1] = self._alpha_by_moments(theta)
            yield theta if theta[-1] else np.append(coefficients, self._alpha_by_moments(theta))

    def _fixed_shape_step(self, theta: Array) -> Array:
        step = descent_step(*self._sum(self._at_fixed_shape, theta[None], rows=self._sample))[0]
        reach: Array = self._sum(self._largest_change, step, merge=np.maximum, rows=self._sample)
        return step[0] / max(reach, 1) if np.isfinite(reach) else np.zeros(self.size - 1)

    def _at_fixed_shape(self, theta: Array, block: Block) -> Derivatives:
        return super()._derivatives(theta, True, block)

    def _largest_change(self, step: Array, block: Block) -> Array:
        return np.abs(block.x.matvec(step)).max(initial=0)

    def _alpha_by_moments(self, theta: Array) -> float:
        excess, scale = self._sum(self._moments, theta, rows=self._sample)
        return min(max(excess / scale, 1e-3), 10) if scale > 0 else 1.0

    def _moments(self, theta: Array, block: Block) -> Array:
        mean = self.family.mean(self._eta(theta, block))
        share = times(1 / (1 + (theta[-1] or 1) * mean) ** 2, prior(block))
        return np.array([share @ ((block.y - mean) ** 2 - block.y), share @ mean**2])

    def _loss(self, theta: Array, block: Block) -> Array:
        y, eta, weights = self._rows_at(theta, block)
        return times(
            self._family(theta).loss(y, eta) + peak_losses(block.y, theta[..., -1:], range(1))[0], weights
        ).sum(axis=-1)

    def _derivatives(self, theta: Array, hessian: bool, block: Block) -> Derivatives:
        family, (y, eta, weights) = self._family(theta), self._rows_at(theta, block)
        first, second = family.derivatives(y, eta, second=hessian)
        beyond = (eta - _STRAIGHT).clip(0) if family.link.name == "log" and eta.max(initial=0) > _STRAIGHT else None
        mean = family.mean(eta if beyond is None else np.minimum(eta, _STRAIGHT))
        shrink = 1 / (1 + family.alpha * mean)
        excess = (y - mean) * shrink
        remainder, remainder_slope = log_remainder(family.alpha * excess, (1 + family.alpha * y) * shrink)
        peak = peak_losses(block.y, family.alpha, range(1, 2 + hessian))
        alphas = np.maximum(theta[:, -1], 1e-50)
        slope = times(peak[0] - excess**2 * remainder, weights).sum(axis=-1)
        straight = 0.0 if beyond is None else times(beyond, weights).sum(axis=-1) / alphas**2
        gradient = np.column_stack([block.x.rmatvec(times(first, weights)), slope - straight])
        matrix: Any = None
        if hessian:
            bend = peak[1] + excess**2 * shrink * (2 * mean * remainder - excess * remainder_slope)
            corner = times(bend, weights).sum(axis=-1) + 2 * straight / alphas
            matrix = self._padded(block.x.gram(times(second, weights)), corner)
            matrix[:, -1, :-1] = matrix[:, :-1, -1] = block.x.rmatvec(times(-first * mean * shrink, weights))
        return Derivatives(gradient, matrix)

    def _padded(self, matrix: Array, corner: Any) -> Array:
        padded = np.zeros((*matrix.shape[:-2], self.size, self.size))
        padded[..., :-1, :-1], padded[..., -1, -1] = matrix, corner
        return padded

    def information(self, theta: Array) -> Array:
        # Alpha is orthogonal to the coefficients, so its own entry reaches no figure. It need only be large enough
        # for a score that presses on the bound to cancel from Rao's statistic without swamping it.
        return self._padded(super().information(theta), self.totals.weight * (1 + self.totals.highest) ** 2)

    def meat(self, theta: Array) -> Array:
        return self._padded(super().meat(theta), 1.0)  # As in R, the sandwich takes the size as known.

    def row_terms(self, theta: Array) -> RowTerms:
        terms, mean = super().row_terms(theta), self.family.mean(self._eta(theta, self._in_memory()))
        return terms._replace(coupling=terms.scores[0] * mean / (1 + theta[-1] * mean))

    def built_on(self, rows: Rows) -> "NegativeBinomialGlm":
        return NegativeBinomialGlm(self.family.link, rows, self.totals)

    def deviance(self, theta: Array, loss: float) -> float:
        return 2 * float(self._sum(self._half_deviance, theta))

    def _half_deviance(self, theta: Array, block: Block) -> Array:
        return super()._loss(theta, block)

    def nuisance(self, theta: Array) -> dict[str, float]:
        return {"shape": 1 / float(theta[-1]) if theta[-1] else math.inf}

    def remarks(self, theta: Array) -> list[str]:
        if theta[-1]:
            return []
        return ["The counts vary no more than Poisson counts, so the size is infinite and the fit is the Poisson one."]
