"""One cheap pass at the full fit: which rows carry a test, and whether their variance is the model's."""

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from wilks.inference.axes import Axes
from wilks.models.base import Model, Units
from wilks.numerics.blocks import SumsByKey
from wilks.numerics.design import renumbered
from wilks.numerics.types import Array

_MOST_EXACT_CELLS = 1_000_000  # Rows times axes. Beyond it, leverages are estimated along a few random axes.
_TESTED_PROBES, _NUISANCE_PROBES = 16, 4


class Contrast(NamedTuple):
    """Evidence on the variance: a normal score, and the ratio of the variance seen to the model's."""

    score: float
    ratio: float


class Survey(NamedTuple):
    """Sums over the rows of their tested leverage l and their other leverage k."""

    coverage: float  # sum(l) / df: 1, unless a sample has missed the rows that matter.
    concentration: float  # sum(l^2) / df: the mean leverage of the rows, or clusters, that carry the test.
    shrinkage: float  # sum(l (l + k)) / df: by how much their residuals understate their errors.
    roughness: float  # sum(l^2 r) / df, where r is about one over a row's expected count.
    crowding: float  # sum(l k r) / df, and the squared bias of the estimate.
    mean_roughness: float  # Over all rows alike.
    contrasts: tuple[Contrast, ...]  # The first concerns all rows, if the model fixes the dispersion.


def roughness(units: Units, dispersion: float) -> Array:
    """For counts, one over the variance, and so how coarse they are. For other responses, the squared skewness."""
    squares = units.skew**2
    return dispersion * np.maximum(np.maximum(3 * squares - 2 * units.kurtosis, squares), units.bend**2)


def survey(model: Model, theta: Array, axes: Axes, dispersion: float, share: float = 1.0) -> Survey:
    """`model` may hold only a `share` of the rows."""
    return surveys(model, theta, [axes], dispersion, share)[0]


def surveys(model: Model, theta: Array, tests: Iterable[Axes], dispersion: float, share: float = 1.0) -> list[Survey]:
    """The surveys of several tests, from one pass."""
    columns: list[Array] = []
    dfs, parts, start = [], [], 0
    for axes in tests:
        dfs.append(df := max(axes.tested.shape[1], 1))  # At a limit, no row may be left to carry the test.
        if model.n * (df + axes.nuisance.shape[1]) > _MOST_EXACT_CELLS or share < 1:
            axes = Axes(_probed(axes.tested, _TESTED_PROBES), _probed(axes.nuisance, _NUISANCE_PROBES))
        columns += axes
        middle = start + axes.tested.shape[1]
        end = middle + axes.nuisance.shape[1]
        parts.append((slice(start, middle), slice(middle, end), df * share / model.n))
        start = end
    function = partial(_each_sums, parts, dispersion, model.can_vary_more)
    sums = model.reduce_units(theta, function, np.concatenate(columns, axis=1))
    return [_summary(model, df, share, *each) for df, each in zip(dfs, sums, strict=True)]


def _summary(
    model: Model, df: int, share: float, totals: Array, bias: Array, moments: Array | None, clusters: SumsByKey | None
) -> Survey:
    coverage, concentration, shrinkage, rough, crowding, all_rough = totals / (df * share)
    if model.n_clusters:
        present, sums = (np.concatenate(part) for part in zip(*(clusters or ()), strict=True))
        concentration = np.sum(np.bincount(present, sums[:, 0]) ** 2) / df
    crowding += float(bias @ bias) / (4 * df * share**2)
    contrasts = () if moments is None else _contrasts(moments, model)
    return Survey(coverage, concentration, shrinkage, rough, crowding, all_rough * df * share / model.n, contrasts)


@lru_cache(maxsize=32)
def _probes(width: int, count: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], (width, count)) / math.sqrt(count)


def _probed(axes: Array, count: int) -> Array:
    """Fewer axes, along which each row's squared length is right on average."""
    return axes if axes.shape[1] <= count else axes @ _probes(axes.shape[1], count)


def _each_sums(
    parts: list[tuple[slice, slice, float]], dispersion: float, checks_variance: bool, units: Units
) -> tuple[Any, ...]:
    """Each part holds a test's tested and nuisance columns, and the mean of its leverages."""
    return tuple(
        _sums(units.z[..., tested], units.z[..., other], mean_leverage, dispersion, checks_variance, units)
        for tested, other, mean_leverage in parts
    )


def _sums(
    tested: Array, other: Array, mean_leverage: float, dispersion: float, checks_variance: bool, units: Units
) -> tuple[Array, Array, Array | None, SumsByKey | None]:
    own, rest = np.einsum("imk,imk->im", tested, tested), np.einsum("imk,imk->im", other, other)
    rough, weighted = roughness(units, dispersion), own * units.copies[:, None]
    leverage, whole = own.sum(axis=1), (own + rest).sum(axis=1)
    counted = leverage * units.copies
    totals = [counted.sum(), counted @ leverage, counted @ whole]
    totals += [np.vdot(weighted * rough, own), np.vdot(weighted * rough, rest)]
    totals.append(units.copies @ np.minimum(rough.min(axis=1), 100))
    bias = np.einsum("im,imk->k", units.bend * rest * units.copies[:, None], tested) * math.sqrt(dispersion)
    moments = (
        _variance_moments(units, leverage / mean_leverage, whole, rough[:, 0], dispersion) if checks_variance else None
    )
    clusters = None
    if units.cluster is not None:
        present, local = renumbered(units.cluster)
        clusters = SumsByKey([(present, np.bincount(local, counted)[:, None])])
    return np.array(totals), bias, moments, clusters


def _variance_moments(units: Units, relative: Array, leverage: Array, rough: Array, dispersion: float) -> Array:
    """Each row's excess squared residual, summed against features along which the variance may grow.

    The result's rows are the sums, what they would be for twice the model's variance, and their covariance. The part
    of a squared residual that the residual itself predicts is taken out: for Poisson counts this is (y - m)^2 - y.
    """
    residual, skew = units.residual[:, 0], units.skew[:, 0]
    room = np.where(rough > 0, 1.0, residual != 0) * (1 - leverage).clip(0)
    excess = residual * (residual / dispersion - skew) - room
    variance = (2 + dispersion * (units.kurtosis[:, 0] - skew**2)).clip(0)
    size = np.where(rough > 0, 1 / rough, 0.0)
    features = np.stack([np.ones_like(size), np.log1p(relative), relative, size]) * (2 / variance.clip(2))
    counted = features * units.copies
    return np.vstack([counted @ excess, counted @ room, (counted * (variance * room * (1 + room) / 2)) @ features.T])


def _contrasts(moments: Array, model: Model) -> tuple[Contrast, ...]:
    sums, doubled, covariance = moments[0], moments[1], moments[2:]
    ratios = 1 + np.where(doubled > 0, sums / doubled, 0.0)
    if not model.estimates_dispersion and model.size == model.coordinates.n_free:
        scores = sums / np.sqrt(covariance.diagonal())
        return tuple(Contrast(float(scores[feature]), float(ratios[feature])) for feature in (0, 2, 3))
    # The overall level was fitted, so only a trend towards the rows that carry the test can show.
    trend = np.array([-doubled[1] / doubled[0], 1, 0, 0])
    spread = math.sqrt(max(trend @ covariance @ trend, 0.0))
    if not spread > 1e-6 * math.sqrt(covariance[1, 1]):
        return ()
    return (Contrast(float(trend @ sums / spread), float(ratios[2] / ratios[0])),)
