"""The p-value to report: the cheapest method that holds its level on these data."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import InputError, check_choice
from wilks.inference import flips
from wilks.inference.bootstrap import draw_all, draw_rao, null_truth, refit_cost
from wilks.inference.comparison import TESTS, Comparison
from wilks.inference.diagnosis import NEGLIGIBLE, TOLERANCE, Diagnosis, Findings, Verdict
from wilks.inference.estimate import Estimate
from wilks.inference.intervals import inverted_intervals
from wilks.inference.jackknife import tempered_rao
from wilks.inference.resampling import Draw, PValue, draw_statistics, enough_exceedances, monte_carlo, tail_scale
from wilks.inference.saddlepoint import saddlepoint_log_pvalue
from wilks.inference.survey import Survey, surveys
from wilks.numerics.caching import cached_property
from wilks.numerics.limits import MAX_RESAMPLES, check_limit
from wilks.numerics.tails import log_tail
from wilks.numerics.types import Array

_SPREAD = 0.015  # Below this concentration, so many rows carry the robust Rao test that chi-square holds.
_BUDGET_SECONDS, _PATIENCE_SECONDS = 0.05, 5.0
_USUAL_RESAMPLES, _FEWEST_RESAMPLES = 499, 99
_FAR, _BEYOND_RESAMPLING = math.log(1e-3), math.log(1e-6)
_EXPOSED, _BLIND = 0.12, 0.33  # Exposures above which the model's variance needs support, and is not used.
_MOST_UNSEEN_VARIANCE = 30  # A result that survives this many times the variance seen needs no other support.


class Settings(NamedTuple):
    calibration: str = "auto"
    n_resamples: int = 9999
    seed: int = 0

    @classmethod
    def checked(cls, calibration: str, n_resamples: int, rng: Any) -> "Settings":
        check_choice("calibration", calibration, ("auto", "asymptotic", "bootstrap", "robust"))
        if not isinstance(n_resamples, int | np.integer) or n_resamples < 1:
            raise InputError(f"n_resamples must be a whole number of at least 1, not {n_resamples!r}.")
        check_limit("resamples", int(n_resamples), MAX_RESAMPLES)
        try:
            is_seed = isinstance(rng, int | np.integer) and rng >= 0
            seed = rng if is_seed else np.random.default_rng(rng).integers(1 << 62)
        except (TypeError, ValueError) as error:
            raise InputError(f"rng must be a whole number of zero or more, or a NumPy generator: {error}.") from error
        return cls(calibration, int(n_resamples), int(seed))


@dataclass(frozen=True)
class Calibration:
    """Everything is computed when first read."""

    comparison: Comparison
    settings: Settings
    known_survey: Survey | None = None

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """None where there is nothing to check, or nothing to check it with."""
        estimate = self.comparison.estimate
        is_checkable = estimate.model.has_units and self.comparison.is_valid and estimate.dispersion > 0
        return Diagnosis(self._expected, self.known_survey) if is_checkable else None

    @property
    def _expected(self) -> Comparison:
        """The theory behind the rule is for the expected information, which is also never indefinite."""
        comparison, estimate = self.comparison, self.comparison.estimate
        if not (estimate.observed and estimate.model.has_units and estimate.model.has_expected_information):
            return comparison
        return replace(comparison, estimate=replace(estimate, observed=False))

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        if self.comparison.loses_parameters:
            return dict.fromkeys(TESTS, Verdict("no", math.inf))
        return {test: self.diagnosis.verdict(test) if self.diagnosis else Verdict() for test in TESTS}

    @property
    def findings(self) -> Findings:
        return self.diagnosis.findings if self.diagnosis else Findings()

    def log_pvalue(self, test: str) -> float:
        """One of the three tests' own p-values."""
        if self.settings.calibration == "bootstrap" and self.comparison.is_valid:
            return self._bootstrapped(test, self.resampled[:, TESTS.index(test)]).log
        return self.comparison.log_pvalue(test)

    @cached_property
    def resampled(self) -> Array:
        """(resamples, 3): all three statistics under the null fit."""
        model = self.comparison.estimate.model
        if self.comparison.estimate.uses_sandwich:
            raise InputError(
                "The bootstrap draws independent rows from the model, which a robust or clustered fit does not trust. "
                'Use calibration="robust".'
            )
        if not model.can_simulate:
            raise InputError(
                "The bootstrap needs a law to draw from: whole counts and weights, rows in memory, or a simulator."
            )
        return self._draw(partial(draw_all, self.comparison, self._truth), MAX_RESAMPLES)

    def _draw(self, draw: Draw, most: int, observed: float | None = None) -> Array:
        _, n_resamples, seed = self.settings
        batch, enough = self.comparison.estimate.model.batch_size, enough_exceedances(min(n_resamples, 5 * most))
        return draw_statistics(draw, min(n_resamples, most), batch, seed, observed, enough)

    @property
    def _truth(self) -> Array | None:
        """What the bootstrap draws from, if not the null fit."""
        return null_truth(self.comparison) if self.diagnosis and self.diagnosis.is_overfitted else None

    @cached_property
    def reported(self) -> PValue:
        comparison, diagnosis, calibration = self.comparison, self.diagnosis, self.settings.calibration
        if not comparison.is_valid:
            is_refuted = comparison.df and comparison.is_impossible
            return PValue(comparison.log_pvalue("lr"), "impossible null" if is_refuted else "none")
        if diagnosis and diagnosis.comparison is not comparison and calibration in ("auto", "robust"):
            return replace(self, comparison=diagnosis.comparison).reported
        if calibration == "bootstrap":
            test = "rao" if diagnosis else "lr"
            return self._bootstrapped(test, self.resampled[:, TESTS.index(test)])
        if calibration == "robust" or comparison.estimate.uses_sandwich:
            return self._robust() if diagnosis and calibration != "asymptotic" else self._robust_rao()
        if diagnosis is None:
            return self._unchecked()
        if calibration == "asymptotic":
            return self._textbook()
        if diagnosis.contradiction is not None or diagnosis.exposure > _BLIND:
            robust, bound = self._robust(), self._inflated()
            return bound if bound.log < min(robust.log, math.log(0.05)) else robust
        trusting = self._under_model(diagnosis)
        return self._confirmed(trusting) if diagnosis.exposure > _EXPOSED else trusting

    # If the model's variance is right.

    def _textbook(self) -> PValue:
        comparison = self.comparison
        if self.diagnosis and self.diagnosis.is_exact:
            return PValue(comparison.log_pvalue("rao"), "F" if comparison.hypothesis.surface else "exact F")
        return PValue(
            comparison.log_pvalue("rao"), "Rao F" if comparison.estimate.model.estimates_dispersion else "Rao"
        )

    def _unchecked(self) -> PValue:
        """With no expansion to go by, simulate if that is possible. LR leans least on the information matrix."""
        comparison, model = self.comparison, self.comparison.estimate.model
        log = comparison.log_pvalue("lr")
        if self.settings.calibration == "asymptotic" or not model.can_simulate or not log > _BEYOND_RESAMPLING:
            return PValue(log, comparison.named("LR") if comparison.is_nonstandard else "LR, unchecked")
        lr = self._draw(lambda rng, size: draw_all(comparison, None, rng, size)[:, 2], _USUAL_RESAMPLES, comparison.lr)
        return self._bootstrapped("lr", lr)

    def _under_model(self, diagnosis: Diagnosis) -> PValue:
        comparison, model, textbook = self.comparison, self.comparison.estimate.model, self._textbook()
        if diagnosis.is_exact:
            return textbook
        expansion, is_known = diagnosis.expansion, not diagnosis.dispersion_guard
        if expansion is not None and is_known and expansion.guard <= TOLERANCE and comparison.null.is_regular:
            return self._unless_far(
                diagnosis, PValue(log_tail(expansion.corrected_rao(comparison.rao), expansion.df), "corrected Rao")
            )
        if diagnosis.index("rao") <= (TOLERANCE if expansion is None else 1.5 * NEGLIGIBLE):
            return self._unless_far(diagnosis, textbook)
        if (tail := self._far_tail(diagnosis)).log < _BEYOND_RESAMPLING:
            return tail
        if not model.can_simulate:
            return self._robust()
        cost = refit_cost(comparison)
        affordable = max(_BUDGET_SECONDS / cost, min(_PATIENCE_SECONDS / cost, _USUAL_RESAMPLES), _FEWEST_RESAMPLES)
        rao = self._draw(partial(draw_rao, comparison, self._truth), int(affordable), comparison.rao)
        return self._bootstrapped("rao", rao)

    def _unless_far(self, diagnosis: Diagnosis, near: PValue) -> PValue:
        """An expansion holds only while the squared statistic is small beside the effective number of rows."""
        if near.log > _FAR or self.comparison.rao**2 * diagnosis.carriers.roughness < 2 * (self.comparison.df + 2):
            return near
        return self._far_tail(diagnosis)

    def _far_tail(self, diagnosis: Diagnosis) -> PValue:
        """The saddlepoint if there is one. Else LR, whose tail has the right exponent, unless Rao's is larger."""
        comparison = self.comparison
        plain = max(PValue(comparison.log_pvalue("lr"), "LR"), self._textbook())
        if plain.log > _FAR or diagnosis.expansion is None or diagnosis.dispersion_guard or comparison.df > 1:
            return plain
        null, direction = comparison.null, diagnosis.null_axes.tested[:, 0]
        log = saddlepoint_log_pvalue(null.smooth_model, null.theta, direction)
        return PValue(log, "saddlepoint Rao") if math.isfinite(log) else plain

    def _bootstrapped(self, test: str, statistics: Array) -> PValue:
        comparison, name = self.comparison, "LR" if test == "lr" else test.capitalize()

        def tail() -> PValue:
            if test == "rao" and self.diagnosis and (far := self._far_tail(self.diagnosis)).method != "LR":
                return far
            statistic = min(comparison.statistic(test), comparison.lr) * min(tail_scale(statistics, comparison.df), 1)
            return PValue(
                log_tail(statistic, comparison.df, comparison.estimate.df_denominator), f"bootstrap {name}, tail"
            )

        return monte_carlo(statistics, comparison.statistic(test), f"bootstrap {name}", tail)

    # If it may not be.

    def _robust_rao(self) -> PValue:
        comparison = self.comparison
        model = comparison.estimate.model
        if model.jackknife is not None:
            return PValue(comparison.log_tail(tempered_rao(comparison), robust=True), "jackknifed Rao")
        statistic = comparison.robust_rao * (1 - model.row_parameters / model.n)
        return PValue(comparison.log_tail(statistic, robust=True), comparison.named("robust Rao"))

    def _robust(self) -> PValue:
        assert self.diagnosis is not None
        comparison, model, null = self.comparison, self.comparison.estimate.model, self.comparison.null
        seen, df = self.diagnosis.carriers, comparison.df
        noise = (
            seen.concentration + seen.roughness * self.diagnosis.overall_dispersion / comparison.estimate.dispersion / 4
        )
        is_spread = noise * math.sqrt(df) + seen.shrinkage / 4 < _SPREAD
        is_costly = (model.n_clusters or model.n_pieces / 10) * df * model.size > flips.MOST_CELLS
        if is_costly or (is_spread and not math.isnan(comparison.robust_rao)):
            return self._robust_rao()
        if not self.diagnosis.null_axes.tested.shape[1]:  # The null fit already predicts every such row perfectly.
            return PValue(0.0, "sign-flip Rao")
        return flips.Flips(
            null.smooth_model, null.theta, self.diagnosis.null_axes, self.diagnosis.overall_dispersion
        ).pvalue(self.settings.n_resamples, self.settings.seed)

    def _inflated(self) -> PValue:
        """A few rows have few patterns of signs, however large their effect. This bound has no such floor."""
        comparison, diagnosis = self.comparison, self.diagnosis
        assert diagnosis is not None
        ratio = max([1.0, *(contrast.ratio for contrast in diagnosis.survey.contrasts)])
        # Where the model fixes the variance every row shows its excess, so a mere hint leaves little unseen.
        is_hint = len(diagnosis.survey.contrasts) > 1 and not diagnosis.is_contradicted
        statistic = min(comparison.rao, comparison.lr) / (ratio * (1.25 if is_hint else _MOST_UNSEEN_VARIANCE))
        return PValue(log_tail(statistic, comparison.df, comparison.estimate.df_resid), "Rao, variance bound")

    def _confirmed(self, trusting: PValue) -> PValue:
        """A finding that rests on rows whose variance cannot be seen needs an echo in the sign flips.

        Whatever their variance, the size at 5% is then at most about 14%.
        """
        if trusting.log > math.log(0.1) or self._inflated().log < math.log(0.05):
            return trusting
        robust = self._robust()
        return robust if robust.log > max(math.log(0.14), trusting.log + math.log(2.8)) else trusting


def with_shared_survey(calibrations: list[Calibration]) -> list[Calibration]:
    """The tests of one fit, surveyed in a single pass over its rows."""
    diagnoses = [each.diagnosis for each in calibrations if each.diagnosis]
    if not diagnoses:
        return calibrations
    estimate, axes = diagnoses[0].estimate, (diagnosis.full_axes for diagnosis in diagnoses)
    seen = iter(surveys(estimate.optimum.smooth_model, estimate.optimum.theta, axes, estimate.dispersion))
    return [replace(each, known_survey=next(seen)) if each.diagnosis else each for each in calibrations]


def reported_intervals(estimate: Estimate, positions: Array, level: float, settings: Settings) -> Array:
    """Invert the reported p-value. Each value is tried with the same random numbers."""
    return inverted_intervals(estimate, positions, level, lambda each: Calibration(each, settings).reported.log, 2e-3)
