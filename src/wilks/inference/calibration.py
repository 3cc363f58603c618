"""The p-value to report, and a verdict on each textbook test."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import InputError, check_choice
from wilks.inference.comparison import TESTS, Comparison
from wilks.inference.estimate import Estimate
from wilks.inference.intervals import inverted_intervals
from wilks.numerics.limits import MAX_RESAMPLES, check_limit
from wilks.numerics.types import Array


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
            seed = int(np.random.default_rng(rng).integers(1 << 62)) if rng != 0 else 0
        except (TypeError, ValueError) as error:
            raise InputError(f"rng must be a whole number of zero or more, or a NumPy generator: {error}.") from error
        return cls(calibration, int(n_resamples), seed)


class PValue(NamedTuple):
    log: float
    method: str
    standard_error: float | None = None


class Verdict(NamedTuple):
    trust: str = "unchecked"
    critical_n: float = math.nan


class Findings(NamedTuple):
    variance_ratio: float | None = None
    wald_shrinks: bool = False
    few_rows: float | None = None
    unit: str = "rows"


@dataclass(frozen=True)
class Calibration:
    comparison: Comparison
    settings: Settings

    def log_pvalue(self, test: str) -> float:
        return self.comparison.log_pvalue(test)

    @cached_property
    def reported(self) -> PValue:
        return PValue(self.comparison.log_pvalue("rao"), "asymptotic Rao")

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return dict.fromkeys(TESTS, Verdict())

    @cached_property
    def findings(self) -> Findings:
        return Findings()


def reported_intervals(estimate: Estimate, positions: Array, level: float, settings: Settings) -> Array:
    return inverted_intervals(estimate, positions, level, lambda each: Calibration(each, settings).reported.log)
