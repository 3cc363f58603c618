"""The parametric bootstrap: the batched solver, run on responses drawn from the null fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from wilks.inference.comparison import Comparison, score_statistic
from wilks.models.base import Model, Units
from wilks.numerics.linalg import descent_step
from wilks.numerics.types import Array
from wilks.solver.boundary import LIGHTEST_BARRIER
from wilks.solver.mending import mended_batch
from wilks.solver.newton import Solution, Status
from wilks.solver.optimum import Optimum, minimise_batch
from wilks.solver.subspace import Subspace


def refit_cost(comparison: Comparison) -> float:
    """Roughly the seconds that one resample of Rao's statistic takes. It depends on sizes alone."""
    model = comparison.estimate.model
    fits = 2 if model.estimates_dispersion else 1
    steps = 5 * (1 + 2 * (model.bounds is not None) + 4 * model.has_boundary + model.has_expected_information)
    return fits * steps * 1e-9 * (model.n_pieces * (5 + model.size**2 / 40) + 300 + model.size**3 / 5)


def null_truth(comparison: Comparison) -> Array | None:
    """The null parameters to draw from, with the estimate's bias removed (Firth) where it can run to infinity.

    With few events for each coefficient the null fit is too sharp. Most of its draws would be separated, their
    statistics near zero, and the one observed would look rare. None if there is no such fit.
    """
    model, space = comparison.estimate.model, comparison.hypothesis.small
    theta = space.place(next(model.starts())[None])[0] if comparison.null.flat is not None else comparison.null.theta
    theta = np.where(np.arange(model.size) < model.coordinates.n_free, theta, comparison.null.theta)
    for _ in range(100):
        axes = space.inverse_root(model.information(theta[None])[0])
        slope = model.reduce_units(theta, partial(_adjusted_score, comparison.estimate.dispersion), axes)
        theta = theta + axes @ slope / max(float(np.linalg.norm(slope)) / 2, 1)
        if not slope @ slope > 1e-3:
            break
    # Removing the bias costs about half a unit of loss for each coefficient; far more means that it ran away.
    is_near = model.loss(theta[None])[0] < comparison.null.loss + 2 * model.size * comparison.estimate.dispersion
    return theta if is_near and slope @ slope < 0.1 else None


def _adjusted_score(dispersion: float, units: Units) -> Array:
    adjusted = units.residual + dispersion * units.bend * np.vecdot(units.z, units.z) / 2
    return np.einsum("im,imk->k", adjusted * units.copies[:, None], units.z)


def draw_rao(comparison: Comparison, truth: Array | None, rng: np.random.Generator, size: int) -> Array:
    """Rao's statistic, which needs the full fit only for an estimated dispersion."""
    model, null = _null_refits(comparison, truth, rng, size)
    full = _refit(comparison, model, _start(comparison, null), None) if model.estimates_dispersion else null
    return _rao(comparison, model, null) / _dispersion(comparison, model, full)


def draw_all(comparison: Comparison, truth: Array | None, rng: np.random.Generator, size: int) -> Array:
    """(size, 3): the Rao, Wald and LR statistics."""
    hypothesis = comparison.hypothesis
    model, null = _null_refits(comparison, truth, rng, size)
    full = _refit(comparison, model, _start(comparison, null), None, widely=comparison.loses_parameters)
    big = full if hypothesis.big is None else _refit(comparison, model, _start(comparison, null), hypothesis.big)
    information = _information(comparison, model, full)
    wald = batch_wald(full.theta, information, hypothesis.small) - batch_wald(full.theta, information, hypothesis.big)
    lr = 2 * (model.loss(null.theta) - model.loss(big.theta))
    statistics = np.stack([_rao(comparison, model, null), wald, lr]).clip(0)
    return (statistics / _dispersion(comparison, model, full)).T


def _null_refits(
    comparison: Comparison, truth: Array | None, rng: np.random.Generator, size: int
) -> tuple[Model, Solution]:
    source, theta = (
        (comparison.null.model, comparison.null.theta) if truth is None else (comparison.estimate.model, truth)
    )
    model = source.simulate(theta, comparison.estimate.dispersion, rng, size)
    return model, _refit(comparison, model, np.tile(theta, (size, 1)), comparison.hypothesis.small)


def _start(comparison: Comparison, null: Solution) -> Array:
    """Each member's null fit, unless that is on its way to a limit or an edge."""
    is_sound = np.isfinite(null.theta).all(axis=1, keepdims=True) & (not comparison.estimate.model.has_boundary)
    is_sound &= np.abs(null.step).max(axis=1, keepdims=True) <= 1e-2 * comparison.estimate.preference.max()
    return np.where(is_sound, null.theta, comparison.null.theta)


def _refit(
    comparison: Comparison, model: Model, start: Array, space: Subspace | None, *, widely: bool = False
) -> Solution:
    """A member that fails has NaN, which counts against the hypothesis's rejection. None is dropped."""
    curvature = comparison.null.hessian[None] if model.has_units and comparison.null.is_regular else None
    solution = minimise_batch(model, start, space, curvature=curvature)
    solution = mended_batch(model, solution, start, space, widely=widely)
    failed = (solution.status > Status.STALLED)[:, None]
    theta, gradient = (np.where(failed, np.nan, part) for part in (solution.theta, solution.gradient))
    return solution._replace(theta=theta, gradient=gradient)


def _information(comparison: Comparison, model: Model, solution: Solution) -> Array:
    if comparison.estimate.observed or not model.has_expected_information:
        return solution.hessian
    return (model.softened(LIGHTEST_BARRIER) if model.has_boundary else model).information(solution.theta)


def _rao(comparison: Comparison, model: Model, null: Solution) -> Array:
    if comparison.boundary is not None:  # Each statistic is one-sided, as the observed one is.
        ends = enumerate(zip(null.theta, null.gradient, null.hessian, strict=True))
        fits = (Optimum(model.members(np.array([member])), *end, Status.STALLED) for member, end in ends)
        return np.array([replace(comparison, null=fit).plain_rao for fit in fits])
    return score_statistic(null.gradient, _information(comparison, model, null), comparison.hypothesis)


def batch_wald(theta: Array, information: Array, space: Subspace | None) -> Array | float:
    """The least of the quadratic at the estimate over the subspace. It falls to zero for a separated member."""
    if space is None:
        return 0.0
    gap = space.place(theta) - theta
    slope = np.matvec(information, gap)
    return np.vecdot(gap, slope) - descent_step(space.pull(slope), space.restrict(information))[1]


def _dispersion(comparison: Comparison, model: Model, full: Solution) -> Array | float:
    return model.pearson(full.theta) / comparison.estimate.df_resid if model.estimates_dispersion else 1.0
