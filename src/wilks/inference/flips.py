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
from wilks.numerics.design import indicator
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


def _groups(scores: Array, overlaps: Array, leverages: Array, slants: Array, copies: Array, least: float) -> _Groups:
    """`overlaps`, (groups, tested, nuisance), say how a group's tested score moves with the nuisance estimate."""
    df = overlaps.shape[1]
    absorbed = np.einsum("gtn,gtn->g", overlaps, overlaps)
    # The null fit has shrunk each group's residual score. This gives it back the variance of its error.
    inflation = np.where(leverages - absorbed > 1e-10 * leverages, leverages / (leverages - absorbed), 1.0)
    tested, squares = scores[:, :df], inflation * np.vecdot(scores[:, :df], scores[:, :df])
    cross = inflation[:, None] * np.einsum("gt,gtn->gn", tested, overlaps)
    lines = np.hstack([scores, cross]) * np.sqrt(inflation)[:, None]
    scaled = (overlaps * np.sqrt(inflation * copies)[:, None, None]).reshape(len(scores) * df, -1)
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
        scaled.T @ scaled,
    )


def _unit_parts(df: int, units: Units) -> tuple[Array, Array, Array, Array]:
    tested = units.z[..., :df]
    scores, own = np.einsum("im,imk->ik", units.residual, units.z), np.einsum("imt,imt->im", tested, tested)
    overlaps = np.einsum("imt,imn->itn", tested, units.z[..., df:])
    return scores, overlaps, own.sum(axis=1), np.vecdot(own, units.skew * units.residual)


def _row_groups(df: int, least: float, units: Units) -> _Groups:
    return _groups(*_unit_parts(df, units), units.copies, least)


def _cluster_sums(df: int, units: Units) -> SumsByKey:
    assert units.cluster is not None
    present, local = np.unique(units.cluster, return_inverse=True)
    parts = np.hstack([part.reshape(len(local), -1) for part in _unit_parts(df, units)])
    return SumsByKey([(present, indicator(local, len(present), units.copies) @ parts)])


def _cluster_groups(model: Model, theta: Array, axes: Axes) -> _Groups:
    df, others = axes.tested.shape[1], axes.nuisance.shape[1]
    totals = np.zeros((model.n_clusters, df + others + df * others + 2))
    for present, sums in model.reduce_units(theta, partial(_cluster_sums, df), axes.joined):
        totals[present] += sums
    overlaps = totals[:, df + others : -2].reshape(len(totals), df, others)
    least = df / _MOST_FLIPPED if model.n_clusters > _MOST_FLIPPED else 0.0
    return _groups(totals[:, : df + others], overlaps, totals[:, -2], totals[:, -1], np.ones(len(totals)), least)
