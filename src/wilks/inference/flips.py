"""A robust score test whose law comes from flipping the signs of rows' or clusters' scores at the null fit.

The statistic is the squared efficient score over the trace of its empirical variance. Each flip projects out the
nuisance parameters again and takes that variance anew, which keeps the size when a few noisy rows dominate.
"""

import math
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wilks.inference.axes import Axes
from wilks.inference.resampling import PValue, draw_statistics, enough_exceedances, monte_carlo, tail_scale
from wilks.models.base import Model, Units
from wilks.numerics.blocks import SumsByKey
from wilks.numerics.design import cross_sums, indicator, renumbered
from wilks.numerics.linalg import symmetric_root
from wilks.numerics.tails import log_tail
from wilks.numerics.types import Array

MOST_CELLS = 3e7  # Clusters times tested times other coefficients.
_MOST_FLIPPED = 2000  # Rows with less than this share of the leverage are pooled into one normal draw.
_FEWEST_FOR_SIGNS = 10  # Fewer clusters have too few patterns of signs, and take Webb's six weights.
_WEBB = np.sqrt([0.5, 1.0, 1.5, 0.5, 1.0, 1.5]) * [1, 1, 1, -1, -1, -1]
_log = attrgetter("log")


class _Groups(NamedTuple):
    """Sums over independent groups. A line holds a group's tested score, its nuisance score, and their cross term."""

    score: Array
    variance: float
    slant: float  # The part of the variance that the score itself predicts, for a dispersion of 1.
    lines: list[Array]
    squares: list[Array]  # Each line's term of the variance.
    copies: list[Array]
    pooled_squares: float
    pooled: Array  # The covariance of the sum of the lines that are not kept.
    projection: Array  # The variance's quadratic form in the nuisance score.


class Flips:
    """The observed statistic, and a way to draw more."""

    def __init__(self, model: Model, theta: Array, axes: Axes, dispersion: float) -> None:
        self.df = axes.tested.shape[1]
        if model.n_clusters:
            groups = _cluster_groups(model, theta, axes)
        else:
            least = self.df / _MOST_FLIPPED if model.n > _MOST_FLIPPED else 0.0
            groups = model.reduce_units(theta, partial(_row_groups, self.df, least), axes.joined)
        self.groups, self.pooled_root = groups, symmetric_root(groups.pooled)
        self.lines, self.squares, self.copies = map(np.concatenate, (groups.lines, groups.squares, groups.copies))
        self.n_groups = model.n_clusters or model.n
        self.is_few = 0 < model.n_clusters < _FEWEST_FOR_SIGNS
        squared = self.df * float(groups.score @ groups.score)
        self.plain = squared / groups.variance if groups.variance > 0 else 0.0
        # Skewed rows show a small variance just when their score is low, as when a group has no events.
        self.observed = self.plain / max(1 - dispersion * groups.slant / groups.variance, 0.5) if self.plain else 0.0
        self.batch = max(300_000 // (len(self.lines) + self.lines.shape[1]), 8)

    def pvalue(self, n_resamples: int, seed: int) -> PValue:
        statistics = draw_statistics(
            self._draw, n_resamples, self.batch, seed, self.observed, enough_exceedances(n_resamples)
        )
        found = self._counted(statistics, self.observed)
        if self.observed > self.plain:
            # Flips of a few large residuals never get this far, so chi-square says how much the allowance may gain.
            limit = found._replace(log=log_tail(self.observed, self.df) - math.log(2))
            found = min(max(found, limit, key=_log), self._counted(statistics, self.plain), key=_log)
        # The pattern that was seen, with its mirror image, counts for half its chance. That matters for few clusters.
        return found._replace(log=min(float(np.logaddexp(found.log, -self.n_groups * math.log(2))), 0.0))

    def _counted(self, statistics: Array, observed: float) -> PValue:
        def tail() -> PValue:
            return PValue(log_tail(observed * tail_scale(statistics, self.df), self.df), "sign-flip Rao, tail")

        return monte_carlo(statistics, observed, "sign-flip Rao", tail)

    def _draw(self, rng: np.random.Generator, size: int) -> Array:
        signs = self._signs(rng, size)
        sums = signs @ self.lines + rng.standard_normal((size, self.pooled_root.shape[1])) @ self.pooled_root.T
        score, (nuisance, cross) = sums[:, : self.df], np.split(sums[:, self.df :], 2, axis=1)
        squares = signs**2 @ self.squares if self.is_few else self.copies @ self.squares + self.groups.pooled_squares
        variance = squares + np.vecdot(nuisance, nuisance @ self.groups.projection - 2 * cross)
        return self.df * np.vecdot(score, score) / variance.clip(1e-12 * squares)

    def _signs(self, rng: np.random.Generator, size: int) -> Array:
        shape = (size, len(self.lines))
        if self.is_few:
            return rng.choice(_WEBB, shape)
        if (self.copies == 1).all():
            bits = np.unpackbits(rng.integers(256, size=(size, shape[1] // 8 + 1), dtype=np.uint8), axis=1)
            return 2.0 * bits[:, : shape[1]] - 1
        whole = np.rint(self.copies).clip(1)  # Each repeat of a row flips by itself.
        return (2 * rng.binomial(whole.astype(np.int64), 0.5, shape) - whole) * np.sqrt(self.copies / whole)


class _Overlaps(NamedTuple):
    """How each group's tested score s moves with the nuisance estimate: a (tested, nuisance) matrix O.

    O' O is `left`' `right`, which for a row is far smaller than O.
    """

    left: Array
    right: Array
    cross: Array  # s' O


def _groups(
    scores: Array, overlaps: _Overlaps, leverages: Array, slants: Array, copies: Array, least: float
) -> _Groups:
    left, right, cross = overlaps
    df, others = scores.shape[1] - cross.shape[1], cross.shape[1]
    absorbed = np.einsum("gkn,gkn->g", left, right)
    # The null fit has shrunk each group's residual score. This gives it back the variance of its error.
    inflation = np.where(leverages - absorbed > 1e-10 * leverages, leverages / (leverages - absorbed), 1.0)
    tested, squares = scores[:, :df], inflation * np.vecdot(scores[:, :df], scores[:, :df])
    lines = np.hstack([scores, inflation[:, None] * cross]) * np.sqrt(inflation)[:, None]
    flat = (left.shape[0] * left.shape[1], others)
    projection = (left * (inflation * copies)[:, None, None]).reshape(flat).T @ right.reshape(flat)
    kept = leverages >= least
    pooled = lines[~kept] * np.sqrt(copies[~kept, None])
    redrawn = squares * inflation
    return _Groups(
        copies @ tested,
        float(copies @ squares),
        float(copies @ slants),
        [lines[kept]],
        [redrawn[kept]],
        [copies[kept]],
        float(copies[~kept] @ redrawn[~kept]),
        pooled.T @ pooled,
        projection,
    )


def _unit_parts(df: int, units: Units) -> tuple[Array, Array, Array]:
    """Each unit's scores, tested leverage and slant."""
    tested = units.z[..., :df]
    scores, own = np.einsum("im,imk->ik", units.residual, units.z), np.einsum("imt,imt->im", tested, tested)
    return scores, own.sum(axis=1), np.vecdot(own, units.skew * units.residual)


def _row_groups(df: int, least: float, units: Units) -> _Groups:
    (scores, leverages, slants), tested, nuisance = _unit_parts(df, units), units.z[..., :df], units.z[..., df:]
    right = np.einsum("imk,ikn->imn", np.einsum("imt,ikt->imk", tested, tested), nuisance)
    overlaps = _Overlaps(nuisance, right, np.einsum("im,imn->in", units.residual, right))
    return _groups(scores, overlaps, leverages, slants, units.copies, least)


def _cluster_sums(df: int, units: Units) -> SumsByKey:
    assert units.cluster is not None
    present, local = renumbered(units.cluster)
    overlaps = cross_sums(units.z[..., :df], units.z[..., df:], units.copies, local, len(present))
    sums = indicator(local, len(present), units.copies) @ np.column_stack(_unit_parts(df, units))
    return SumsByKey([(present, np.hstack([overlaps.reshape(len(present), -1), sums]))])


def _cluster_groups(model: Model, theta: Array, axes: Axes) -> _Groups:
    df, others = axes.tested.shape[1], axes.nuisance.shape[1]
    totals = np.zeros((model.n_clusters, df * others + df + others + 2))
    for present, sums in model.reduce_units(theta, partial(_cluster_sums, df), axes.joined):
        totals[present] += sums
    matrices, scores = totals[:, : df * others].reshape(len(totals), df, others), totals[:, df * others : -2]
    overlaps = _Overlaps(matrices, matrices, np.vecmat(scores[:, :df], matrices))
    least = df / _MOST_FLIPPED if model.n_clusters > _MOST_FLIPPED else 0.0
    return _groups(scores, overlaps, totals[:, -2], totals[:, -1], np.ones(len(totals)), least)
