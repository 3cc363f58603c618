"""What could make a test's chi-square law wrong: too few rows, or the wrong variance. Cheap checks come first."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wilks.inference.axes import Axes, leverage_axes, split_axes
from wilks.inference.comparison import Comparison, wald_statistic
from wilks.inference.estimate import Estimate
from wilks.inference.expansion import MOST_WORK, Expansion, expand, sensitivity
from wilks.inference.survey import Contrast, Survey, survey
from wilks.numerics.caching import cached_property
from wilks.solver.subspace import Subspace

TOLERANCE = 0.015  # A test holds if its size at 5% is within this of 5%.
NEGLIGIBLE = 0.004
FEW_ROWS = 0.1  # A concentration above this: about ten rows or fewer carry the test.
_LARGE = 5000
_LEAN, _HINT, _CLEAR, _PROOF = 0.7, 1.25, 2.2, 2.58  # Normal scores.


class Verdict(NamedTuple):
    trust: str = "unchecked"
    critical_n: float = math.nan


class Findings(NamedTuple):
    """What a reader should be told."""

    variance_ratio: float | None = None  # Set if the data contradict the model's variance.
    is_overall: bool = False  # Whether that holds for all rows, rather than for those that carry the test.
    wald_shrinks: bool = False
    few_rows: float | None = None
    unit: str = "rows"


@dataclass(frozen=True)
class Diagnosis:
    """For a valid comparison, with the expected information, of a model that `has_units`."""

    comparison: Comparison
    known_survey: Survey | None = None

    @property
    def estimate(self) -> Estimate:
        return self.comparison.estimate

    @cached_property
    def null_axes(self) -> Axes:
        return split_axes(self.comparison.null_information, self.comparison.hypothesis)

    @property
    def full_axes(self) -> Axes:
        optimum, information = self.estimate.optimum, self.estimate.information
        root = optimum.root if information is optimum.hessian else None
        return leverage_axes(information, self.comparison.hypothesis, root)

    @cached_property
    def survey(self) -> Survey:
        """At the full fit. On large data a sample of the rows is enough, if it shows nothing amiss."""
        if self.known_survey is not None:
            return self.known_survey
        optimum, dispersion = self.estimate.optimum, self.estimate.dispersion
        model, axes = optimum.smooth_model, self.full_axes
        sample = model.thinned(int(np.clip(model.n / 16, 5000, 30_000))) if not model.n_clusters else model
        if sample is not model and axes.tested.shape[1]:
            seen = survey(sample, optimum.theta, axes, dispersion, sample.n / model.n)
            is_plain = all(abs(ratio - 1) < 0.5 * self._harmless_excess for _, ratio in seen.contrasts)
            if is_plain and abs(seen.coverage - 1) < 0.1 and self._coarse_index(seen, "wald") < NEGLIGIBLE:
                return seen
        return survey(model, optimum.theta, axes, dispersion)

    @cached_property
    def carriers(self) -> Survey:
        """Where the full fit is at a limit, the rows that carry the test have faded there, so this is the null's."""
        if self.estimate.optimum.is_regular:
            return self.survey
        null = self.comparison.null
        return survey(null.smooth_model, null.theta, self.null_axes, self.estimate.dispersion)

    @cached_property
    def contradiction(self) -> Contrast | None:
        """The strongest sign that the variance is not the model's, if it is large enough to matter.

        A hint is enough where the ratio is large, because a test that relies on a wrong variance can be far off.
        """
        if not self.estimate.model.can_vary_more:
            return None
        contrasts, found = self.survey.contrasts, []
        # Where many rows carry the test, a robust one costs little power, and less of a hint will do.
        hint = _HINT + 0.25 if len(contrasts) > 1 else _HINT - 0.4 * (self.survey.concentration < 0.07)
        for score, ratio in contrasts:
            is_hinted = (abs(score) if len(contrasts) == 1 else score) > hint
            least = 0.6 if abs(score) > _CLEAR else 1.3 if is_hinted else math.inf
            if abs(ratio - 1) > least * self._harmless_excess:
                found.append(Contrast(score, ratio))
        return max(found, key=lambda contrast: abs(contrast.score), default=None)

    @property
    def _harmless_excess(self) -> float:
        """The relative error in the variance that moves the size by the tolerance."""
        return TOLERANCE / sensitivity(self.comparison.df)

    @property
    def overall_dispersion(self) -> float:
        """The dispersion, estimated even where the model fixes it."""
        contrasts = self.survey.contrasts
        return max(contrasts[0].ratio, 1.0) if len(contrasts) > 1 else self.estimate.dispersion

    @property
    def is_contradicted(self) -> bool:
        if self.contradiction is None:
            return False
        return abs(self.contradiction.score) > _PROOF and abs(self.contradiction.ratio - 1) > self._harmless_excess

    @property
    def exposure(self) -> float:
        """How far the test leans on a few rows whose variance is taken from the others. Balanced designs have none.

        Rows that are fitted exactly count as none too: for them a shift and a larger variance are the same thing.
        """
        model = self.estimate.model
        if not (model.estimates_dispersion and model.can_vary_more) or self.carriers.shrinkage > 0.97:
            return 0.0
        return self.carriers.concentration - self.comparison.df / model.n

    @property
    def is_overfitted(self) -> bool:
        """Whether the null fit has so few events for each coefficient that its own draws would often be separated."""
        model = self.estimate.model
        if not (model.can_recede and model.is_defined_everywhere) or self.expansion is None:
            return False
        return self.expansion.crowding > 1 or self.comparison.null.flat is not None

    @property
    def is_exact(self) -> bool:
        """Whether the three tests are one F test."""
        model = self.estimate.model
        return model.is_quadratic and model.estimates_dispersion

    @cached_property
    def expansion(self) -> Expansion | None:
        """None where the survey shows that it is not needed, or where it would cost too much or overflows."""
        model, null, df = self.estimate.model, self.comparison.null, self.comparison.df
        if model.n > _LARGE and self._coarse_index(self.carriers, "wald") < NEGLIGIBLE:
            return None
        if model.n_pieces * model.size**2 * df > MOST_WORK or not self.null_axes.tested.shape[1]:
            return None
        found = expand(null.smooth_model, null.theta, self.null_axes, self.estimate.dispersion)
        return found if np.isfinite(found).all() else None

    def _coarse_index(self, seen: Survey, test: str) -> float:
        df = self.comparison.df
        share = 1.5 / math.sqrt(df) + {"rao": 0.0, "lr": 0.25, "wald": 0.5}[test]
        return sensitivity(df) * (share * seen.roughness + seen.crowding / 2)

    @cached_property
    def dispersion_guard(self) -> float:
        """The allowance for estimating the variance of responses that are not normal."""
        model = self.estimate.model
        if model.estimates_dispersion:
            return sensitivity(self.comparison.df) * self.carriers.mean_roughness * (1 + model.size / 4) / model.n
        n_shapes = model.size - model.coordinates.n_free
        return sensitivity(self.comparison.df) * n_shapes * (model.size + 2) / (2 * model.n)

    def index(self, test: str) -> float:
        """A bound, if the model is right, on how far the test's size is from 5%. It falls as 1 / n."""
        if self.is_exact:
            return 0.0
        guard = self.dispersion_guard * (1 if test == "rao" else 2)
        if self.expansion is None:
            return self._coarse_index(self.carriers, test) + guard
        return abs(self.expansion.size_error(test)) + self.expansion.guard + guard

    def _robust_index(self, test: str) -> float:
        """The allowance for estimating the sandwich from few rows or clusters."""
        seen, df = self.carriers, self.comparison.df
        noise = seen.concentration * (1 + min(seen.mean_roughness, 2) * (not self.estimate.model.n_clusters))
        if test == "rao":
            return sensitivity(df) * (noise + seen.shrinkage / 2)
        bias = seen.shrinkage * (self.estimate.robust not in ("HC1", "HC2") or bool(self.estimate.model.n_clusters))
        return sensitivity(df) * (noise * (2.5 if test == "wald" else 2.2) + bias)

    def verdict(self, test: str) -> Verdict:
        estimate, n = self.estimate, self.estimate.model.n
        if not estimate.uses_sandwich and self.is_contradicted:
            return Verdict("no", math.inf)
        if self.comparison.null.flat is not None and self.null_axes.tested.shape[1] < self.comparison.df:
            return Verdict("no")  # The null fit is separated, and leaves no row to tell some of the effects by.
        index = self.index(test) + (self._robust_index(test) if estimate.uses_sandwich else 0.0)
        has_value = not math.isnan(self.comparison.statistic(test))
        if math.isnan(index) or (index <= TOLERANCE and not has_value):
            return Verdict("unchecked" if has_value else "no")
        if index > TOLERANCE:  # Twice the size at which the index passes: that mends nearly every design.
            return Verdict("no", float(math.ceil(2 * n * index / TOLERANCE)))
        if test == "wald" and self.wald_shrinks:
            return Verdict("no")
        if not estimate.uses_sandwich and self.is_variance_in_doubt:
            return Verdict()
        return Verdict("yes", float(max(math.ceil(n * index / TOLERANCE), estimate.model.size + 1)))

    @property
    def is_variance_in_doubt(self) -> bool:
        """Whether the rows that carry the test look noisier than the model says, or are too few to show it."""
        if not self.estimate.model.can_vary_more:
            return False
        leans = any(score > _LEAN and ratio > 1 + self._harmless_excess for score, ratio in self.survey.contrasts)
        is_clear = self.contradiction is not None and abs(self.contradiction.score) > _CLEAR
        return leans or is_clear or self.carriers.concentration > 2 * FEW_ROWS

    @cached_property
    def wald_shrinks(self) -> bool:
        """Hauck and Donner's effect: Wald's statistic would be smaller if the estimate were further from the null."""
        estimate, comparison = self.estimate, self.comparison
        optimum, hypothesis = estimate.optimum, comparison.hypothesis
        is_plain = optimum.is_regular and not (estimate.uses_sandwich or hypothesis.surface)
        if not is_plain or not comparison.wald < 0.8 * comparison.lr:
            return False
        further = optimum.theta + 1e-3 * (comparison.big.theta - comparison.null.theta)
        information = estimate.model.information(further[None])
        covariance = estimate.dispersion * Subspace.whole(len(further)).inverse(information[0])
        return wald_statistic(further, covariance, hypothesis) < comparison.wald

    @property
    def findings(self) -> Findings:
        model, concentration = self.estimate.model, self.carriers.concentration
        ratio, is_overall = None, False
        if self.contradiction is not None and not self.estimate.uses_sandwich and self.is_contradicted:
            overall = self.survey.contrasts[0]
            is_overall = len(self.survey.contrasts) > 1 and abs(overall.score) > _PROOF
            ratio = overall.ratio if is_overall else self.contradiction.ratio
        # Ten rows of twenty are no news, but ten of a thousand are.
        is_few = concentration > max(FEW_ROWS, 5 * self.comparison.df / (model.n_clusters or model.n))
        few_rows = self.comparison.df / concentration if is_few else None
        return Findings(ratio, is_overall, self.wald_shrinks, few_rows, "clusters" if model.n_clusters else "rows")
