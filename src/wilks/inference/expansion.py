"""How far each test's law is from chi-square, to order 1/n, at the null fit.

For a statistic with inflation h(c), the chance of exceeding c is the chi-square's plus c f(c) h(c). The terms are
Cordeiro's for the likelihood ratio and Cordeiro, Ferrari and Paula's for the score test. Wald's is exact for a
canonical link.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from wilks.inference.axes import Axes
from wilks.inference.survey import roughness
from wilks.models.base import Model, Units
from wilks.numerics.tails import critical_value
from wilks.numerics.threads import parallel_map
from wilks.numerics.types import Array

MOST_WORK = 4e9  # Rows times squared coefficients times tested ones.


class Expansion(NamedTuple):
    df: int
    bartlett: float  # E[LR] - df
    a1: float
    a2: float
    a3: float
    wald_excess: float  # E[Wald - Rao]
    roughness: float  # 3 sum(l^2 r) / (df (df + 2)), as in `Survey`
    crowding: float  # sum(l k r) / df

    @property
    def guard(self) -> float:
        """An empirical allowance, in size at 5%, for the terms that the expansion leaves out."""
        return 0.02 * self.roughness + 0.005 * self.crowding

    def inflation(self, test: str, statistic: float) -> float:
        q, c = self.df, statistic
        if test == "lr":
            return self.bartlett / q
        cubic = (self.a2 - 2 * self.a3) * c / (q + 2) + self.a3 * c * c / ((q + 2) * (q + 4))
        rao = (self.a1 - self.a2 + self.a3 + cubic) / (12 * q)
        return rao + (self.wald_excess * c / (q * (q + 2)) if test == "wald" else 0.0)

    def size_error(self, test: str) -> float:
        """The predicted size at the 5% level, less 5%."""
        return sensitivity(self.df) * self.inflation(test, critical_value(0.05, self.df))

    def corrected_rao(self, statistic: float) -> float:
        """The least x whose critical value x (1 + h(x)) reaches the statistic. It is referred to chi-square."""
        constant, plus, minus = (self.inflation("rao", x) for x in (0.0, 1.0, -1.0))
        linear, square = (plus - minus) / 2 * statistic, ((plus + minus) / 2 - constant) * statistic**2
        # The factor f = 1 + h(statistic / f) solves a cubic, whose companion matrix this is.
        real, imaginary, *_ = lapack.dgeev([[1 + constant, linear, square], [1, 0, 0], [0, 1, 0]], 0, 0)
        return statistic / max([0.5, *real[np.abs(imaginary) <= 1e-9 * np.abs(real)].tolist()])


def sensitivity(df: int) -> float:
    """c f(c) at the 5% point: the change in size for a small relative change in the statistic."""
    half = critical_value(0.05, df) / 2
    return math.exp(df / 2 * math.log(half) - half - math.lgamma(df / 2))


def expand(model: Model, theta: Array, axes: Axes, dispersion: float) -> Expansion:
    """The expansion with the dispersion taken as known."""
    q = axes.tested.shape[1]
    vectors, cubes, quartics = model.reduce_units(theta, partial(_sums, q, model.has_expected_information), axes.joined)
    (r, r_bend, p), skew, bend = vectors, cubes[0], cubes[-1]
    own, cross, own_lr, cross_lr, own_rough, cross_rough = quartics
    t, n = slice(q), slice(q, None)

    def blocks(left: Array, right: Array) -> Array:
        """The tensors' products over the entries with three, two and one tested index."""
        product = np.einsum("aij,aij->ij", left, right)
        return np.array([product[t, t].sum(), product[t, n].sum(), product[n, n].sum()])

    squares = blocks(skew, skew)
    bends, mixed = (blocks(bend, bend), blocks(skew, bend)) if len(cubes) > 1 else (squares, squares)
    cubic = (bends / 6 - (2 * bends - 3 * mixed + squares) / 3) @ [1, 3, 3]
    bartlett = ((r_bend + p) @ (r_bend + p) - p[n] @ p[n] + own_lr + 2 * cross_lr) / 4 + cubic
    a1 = 3 * p[t] @ p[t] + 6 * p[n] @ r[n] + 6 * (2 * mixed[2] - bends[2]) - 6 * cross
    a2 = 3 * own - 3 * r[n] @ r[n] - 6 * p[t] @ r[t] - 6 * squares[1]
    a3 = 3 * r[t] @ r[t] + 2 * squares[0]
    wald_excess = own / 2 - (r[t] @ r[t] + 2 * squares[0]) / 4 - (r[n] @ r[n] + 2 * squares[1]) / 2
    terms = (bartlett, a1, a2, a3, wald_excess, 3 * own_rough / (q * (q + 2)), cross_rough / q)
    return Expansion(q, *(float(dispersion * term) for term in terms))


def _sums(q: int, is_curved: bool, units: Units) -> tuple[Array, Array, Array]:
    z = units.z.reshape(-1, units.z.shape[-1])
    own, rest = np.vecdot(z[:, :q], z[:, :q]), np.vecdot(z[:, q:], z[:, q:])
    copies = units.copies.repeat(units.z.shape[1])
    skew, kurtosis, bend, rough = (part.ravel() for part in (*units[2:5], roughness(units, 1.0)))
    vectors = (copies * np.array([skew * own, bend * own, bend * rest])) @ z
    cubes = np.array([_cube(z, q, copies * third) for third in (skew, bend)[: 1 + is_curved]])
    for_lr = bend * (bend - 4 * skew) + 3 * skew * skew - kurtosis
    with_own, with_rest = copies * own * own, copies * own * rest
    quartics = np.array(
        [
            kurtosis @ with_own,
            (kurtosis + skew * (bend - skew)) @ with_rest,
            *(for_lr @ with_own, for_lr @ with_rest),
            *(rough @ with_own, rough @ with_rest),
        ]
    )
    if units.z.shape[1] > 1:
        own_pairs, cross_pairs = _pairings(q, units)
        quartics += [-own_pairs, -cross_pairs, own_pairs, cross_pairs, own_pairs, cross_pairs]
    return vectors, cubes, quartics


def _cube(z: Array, q: int, weights: Array) -> Array:
    """The sum of weight z_a z_i z_j, for a among the first q columns."""
    lines = np.ascontiguousarray(z.T)
    if q == 1:
        return (lines * (weights * lines[0])).dot(lines.T)[None]
    plain = lines.dot(lines.T)

    def slab(a: int) -> Array:
        """The entries with no index before a. Weights raised above zero allow a symmetric product: half the work."""
        signed = weights * lines[a]
        least = signed.min(initial=0)
        scaled = lines[a:] * np.sqrt(signed - least)
        return scaled.dot(scaled.T) + least * plain[a:, a:]

    cube = np.empty((q, len(lines), len(lines)))
    slabs = parallel_map(slab, range(q)) if z.size * len(lines) * q > 3e7 else map(slab, range(q))
    for a, part in enumerate(slabs):
        cube[a, :a], cube[a, a:, :a], cube[a, a:, a:] = cube[:a, a], cube[:a, a, a:].T, part
    return cube


def _pairings(q: int, units: Units) -> tuple[float, float]:
    """What turns the fourth moments of a draw among several outcomes into cumulants."""
    own, rest = (part @ part.mT for part in (units.z[..., :q], units.z[..., q:]))
    draws = np.where(units.kurtosis > 0, 1 / units.kurtosis, 0).sum(axis=1)
    weights, trace = np.where(draws > 0, units.copies / draws, 0), np.einsum("imm->i", own)
    first, second = (
        float(weights @ (trace * np.einsum("imm->i", other) + 2 * np.einsum("imk,imk->i", own, other)))
        for other in (own, rest)
    )
    return first, second
