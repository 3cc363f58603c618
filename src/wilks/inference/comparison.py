"""The three tests of one hypothesis, from the null fit and the fit that it is compared with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wilks.errors import InputError
from wilks.inference.closed_forms import ClosedForms, closed_forms, has_closed_forms
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Hypothesis
from wilks.inference.mixture import Boundary, loses_parameters, resting_wald
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import descent_step, diagonal, inverse, inverse_form, is_indefinite, relative_eigenvalues
from wilks.numerics.tails import log_tail, log_weighted_tail
from wilks.numerics.types import Array
from wilks.solver.mending import null_fits
from wilks.solver.nulls import minimise_near
from wilks.solver.optimum import Optimum
from wilks.solver.subspace import Subspace
from wilks.solver.surface import minimise_on

TESTS = ("rao", "wald", "lr")


@dataclass(frozen=True)
class Comparison:
    """Statistics are on the chi-square scale, and robust if the estimate uses the sandwich."""

    estimate: Estimate
    hypothesis: Hypothesis  # A curved one has been replaced by its tangent at the null fit.
    null: Optimum
    big: Optimum
    closed: ClosedForms | None = None

    @property
    def df(self) -> int:
        return self.hypothesis.df

    @property
    def is_impossible(self) -> bool:
        """Whether no model under the null could have given these data."""
        return self.null.loss == math.inf

    @property
    def is_valid(self) -> bool:
        return bool(self.df) and self.null.converged and self.big.converged

    @cached_property
    def boundary(self) -> Boundary | None:
        return Boundary.of(self)

    @property
    def is_on_bound(self) -> bool:
        """Whether the null holds a coefficient on its bound, so that p-values come from chi-bar-square."""
        return self.boundary is not None and len(self.boundary.inwards) > 0

    @cached_property
    def loses_parameters(self) -> bool:
        """Whether a parameter is unidentified under the null alone. No chi-square law holds then."""
        return loses_parameters(self)

    @property
    def is_nonstandard(self) -> bool:
        return self.is_on_bound or self.loses_parameters

    def named(self, method: str) -> str:
        """A method's name, with the law that `log_tail` refers it to."""
        return "none" if self.loses_parameters else f"{method}, chi-bar-square" if self.is_on_bound else method

    def log_tail(self, statistic: float, *, robust: bool) -> float:
        """The large-sample law's upper tail."""
        if self.loses_parameters:
            return math.nan
        if self.boundary is not None and self.is_on_bound:
            return self.boundary.log_tail(statistic, robust=robust)
        return log_tail(statistic, self.df, self.estimate.df_denominator)

    @cached_property
    def null_information(self) -> Array:
        return self.estimate.information_at(self.null)

    @cached_property
    def null_bread(self) -> Array:
        """The big model's inverse information at the null fit."""
        return self.estimate.bread_at(self.null, self.null_information, self.hypothesis.big)

    @cached_property
    def plain_rao(self) -> float:
        """The score statistic that trusts the model's variance."""
        if self.boundary is not None:
            return self.boundary.rao(robust=False)
        gradient, information = self.null.gradient[None], self.null_information[None]
        if not self.estimate.model.is_convex and is_indefinite(self.null_information):
            return math.nan
        if gradient[diagonal(information) == 0].any() and not self.estimate.model.has_units:
            return math.nan
        if self.estimate.model.is_redundant:  # Within the null, rounding could pass for a way along the ridge.
            return self._scaled(self.null.gradient @ self.null_bread @ self.null.gradient)
        return self._scaled(score_statistic(gradient, information, self.hypothesis)[0])

    @cached_property
    def robust_rao(self) -> float:
        """The score against its own uncentred variance at the null fit, with no small-sample factor."""
        if self.closed:
            return self.closed.rao
        if self.boundary is not None:
            return self.boundary.rao(robust=True)
        rows = self.hypothesis.rows
        influence = rows @ self.null_bread
        if self.hypothesis.big is None and math.isnan(inverse_form(rows[:, 0], influence @ rows.T)):
            # The efficient score needs only the nuisance parameters' curvature, which a far null still has.
            across = rows * self.estimate.preference**2
            influence = across - across @ self.null_information @ self.hypothesis.small.inverse(self.null_information)
        meat = self.estimate.meat_at(self.null, self.null_bread, None)
        return inverse_form(influence @ self.null.gradient, influence @ meat @ influence.T)

    @property
    def rao(self) -> float:
        if not self.is_valid:
            return self._invalid()
        return self.robust_rao if self.estimate.uses_sandwich else self.plain_rao

    @cached_property
    def wald(self) -> float:
        """From the full fit alone: a type II statistic is the difference of two quadratic forms."""
        if self.closed:
            return self.closed.wald
        estimate, surface = self.estimate, self.hypothesis.surface
        involved = self.hypothesis.small.equations()[0] if surface is None else surface.rows
        if not self.df or not estimate.optimum.is_determined(involved).all():
            return math.nan
        if estimate.is_resting:
            return resting_wald(estimate, self.hypothesis)
        if surface is None:
            return wald_statistic(estimate.optimum.theta, estimate.covariance, self.hypothesis)
        normals = surface.normals(estimate.optimum.theta)
        return inverse_form(surface.gaps(estimate.optimum.theta), normals @ estimate.covariance @ normals.T)

    @property
    def lr(self) -> float:
        return self._scaled(2 * (self.null.loss - self.big.loss)) if self.is_valid else self._invalid()

    @cached_property
    def lr_weights(self) -> Array:
        """Under misspecification LR is a sum of chi-squares with these weights."""
        if self.closed:
            return self.closed.lr_weights
        estimate, rows = self.estimate, self.hypothesis.rows
        if self.big is estimate.optimum and self.big.is_regular and not rows[:, estimate.resting].any():
            bread, meat = estimate.bread, estimate.meat
        elif self.big.is_regular or (self.big.flat is not None and self.big.is_determined(rows).all()):
            bread = estimate.bread_at(self.big, estimate.information_at(self.big), self.hypothesis.big)
            meat = estimate.meat_at(self.big, bread, estimate.robust or "HC0")
        else:  # Scores vanish at a limit, so only the null fit can show their variance.
            bread = self.null_bread
            meat = estimate.meat_at(self.null, bread, None)
        influence = rows @ bread
        weights = (
            relative_eigenvalues(influence @ meat @ influence.T, inverse(influence @ rows.T)) / estimate.dispersion
        )
        # Rows that are predicted perfectly show no variance, which is no evidence that they have none.
        return np.maximum(weights, 1.0) if self.tests_infinite_estimate else weights

    @property
    def tests_infinite_estimate(self) -> bool:
        return not self.big.is_determined(self.hypothesis.rows).all()

    def statistic(self, test: str) -> float:
        return float(getattr(self, test))

    def log_pvalue(self, test: str) -> float:
        """The textbook p-value's natural logarithm."""
        statistic = self.statistic(test)
        if test == "lr" and self.estimate.uses_sandwich and math.isfinite(statistic):
            if self.df > 1:
                return math.nan if self.loses_parameters else log_weighted_tail(statistic, self.lr_weights)
            statistic = float(np.divide(statistic, self.lr_weights[0])) if statistic else 0.0
        return self.log_tail(statistic, robust=self.estimate.uses_sandwich)

    def _scaled(self, statistic: float) -> float:
        return float(np.maximum(statistic, 0.0) / self.estimate.dispersion)

    def _invalid(self) -> float:
        return math.inf if self.df and self.big.converged and self.is_impossible else math.nan


def score_statistic(gradient: Array, information: Array, hypothesis: Hypothesis) -> Array:
    """Rao's statistic for a batch: the squared decrement of the big model, beyond that of the small one.

    The second is zero unless a nuisance parameter is held by a bound.
    """
    big = descent_step(gradient, information) if hypothesis.big is None else hypothesis.big.step(gradient, information)
    return big[1] - hypothesis.small.step(gradient, information)[1]


def wald_form(theta: Array, covariance: Array, space: Subspace) -> float:
    """The squared distance to a subspace, in standard errors."""
    if space.selector is None:
        fixed = (~space.free[0]).nonzero()[0]
        return inverse_form((theta - space.anchor[0])[fixed], covariance.take(fixed, 0).take(fixed, 1))
    rows, values = space.equations()
    return inverse_form(rows @ theta - values, rows @ covariance @ rows.T)


def wald_statistic(theta: Array, covariance: Array, hypothesis: Hypothesis) -> float:
    """The distance to the small model, less that to the big one."""
    given = 0.0 if hypothesis.big is None else wald_form(theta, covariance, hypothesis.big)
    return max(wald_form(theta, covariance, hypothesis.small) - given, 0.0)


def compare_all(
    estimate: Estimate, hypotheses: Sequence[Hypothesis], guesses: Sequence[Array | None] | None = None
) -> Iterator[Comparison]:
    """Fit the null models of linear hypotheses together. `guesses` are starts for them."""
    model, full = estimate.model, estimate.optimum
    if has_closed_forms(estimate, hypotheses):
        for hypothesis, (null, closed) in zip(hypotheses, closed_forms(estimate, hypotheses), strict=True):
            yield Comparison(estimate, hypothesis, null, full, closed)
        return
    nulls = null_fits(model, full, [hypothesis.small for hypothesis in hypotheses], guesses)
    spaces = {_key(hypothesis.big): hypothesis.big for hypothesis in hypotheses if hypothesis.big is not None}
    bigs = dict(zip(spaces, minimise_near(model, full, list(spaces.values())), strict=True))
    if model.is_streamed and hypotheses:
        fits = list(nulls)
        points = [fit.theta for fit in (full, *fits, *bigs.values()) if fit.is_regular]
        if points and (estimate.uses_sandwich or not model.is_quadratic):
            model.prefetch(points, scores=estimate.uses_sandwich)
        nulls = iter(fits)
    for hypothesis, null in zip(hypotheses, nulls, strict=True):
        yield Comparison(estimate, hypothesis, null, full if hypothesis.big is None else bigs[_key(hypothesis.big)])


def compare(estimate: Estimate, hypothesis: Hypothesis) -> Comparison:
    """Fit one null model, linear or not."""
    surface, full = hypothesis.surface, estimate.optimum
    if surface is None:
        return next(compare_all(estimate, [hypothesis]))
    null = minimise_on(surface, full)
    if null is None:
        raise InputError(f"No coefficients were found that satisfy {hypothesis.label}. Is it contradictory?")
    if null.converged:
        hypothesis = hypothesis._replace(rows=surface.normals(null.centre), small=surface.tangent(null.centre))
    return Comparison(estimate, hypothesis, null, full)


def _key(space: Subspace) -> tuple[bytes, ...]:
    return tuple(part.tobytes() for part in space if part is not None)
