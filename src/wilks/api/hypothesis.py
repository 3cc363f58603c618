"""The result of a test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wilks.api.labels import reading
from wilks.inference.calibration import Calibration
from wilks.inference.comparison import TESTS
from wilks.inference.diagnosis import Verdict
from wilks.inference.resampling import PValue
from wilks.numerics.caching import cached_property
from wilks.text import fit as wording
from wilks.text.document import Document, Result, as_text

if TYPE_CHECKING:
    import pandas as pd

TERM_COLUMNS = ("df", *TESTS, *(f"p_{test}" for test in TESTS), "p", "method")


@dataclass(frozen=True)
class OneTest:
    """One of the three textbook tests, or its robust form if the fit has `robust` or `cluster`."""

    statistic: float
    """On the chi-square scale. Where the dispersion is estimated, `statistic / df` is referred to F."""
    log10_pvalue: float
    """The p-value's logarithm, which goes on where the p-value underflows."""
    _verdict: Callable[[], Verdict] = field(repr=False, compare=False)

    @property
    def pvalue(self) -> float:
        """The upper tail probability."""
        return 10.0**self.log10_pvalue

    @property
    def trust(self) -> str:
        """`"yes"` if the test's true size at 5% is within 1.5 points of that, `"no"`, or `"unchecked"`."""
        return self._verdict().trust

    @property
    def critical_n(self) -> float:
        """About how many such rows the test needs. Infinite if more rows would not help; NaN if unchecked."""
        return self._verdict().critical_n


@dataclass(frozen=True)
class _LazyVerdict:
    calibration: Calibration
    verify: Callable[[], None] | None
    test: str

    def __call__(self) -> Verdict:
        with reading(None if "verdicts" in vars(self.calibration) else self.verify):
            return self.calibration.verdicts[self.test]


@dataclass(frozen=True, repr=False, eq=False)
class HypothesisResult(Result):
    """The three tests of a hypothesis, and the p-value to report."""

    hypothesis: str
    df: int
    rao: OneTest
    wald: OneTest
    lr: OneTest
    _calibration: Calibration
    _verify: Callable[[], None] | None

    @classmethod
    def of(cls, calibration: Calibration, verify: Callable[[], None] | None) -> "HypothesisResult":
        comparison = calibration.comparison
        rao, wald, lr = (
            OneTest(
                comparison.statistic(test),
                calibration.log_pvalue(test) / math.log(10),
                _LazyVerdict(calibration, verify, test),
            )
            for test in TESTS
        )
        return cls(comparison.hypothesis.label, comparison.df, rao, wald, lr, calibration, verify)

    @cached_property
    def _reported(self) -> PValue:
        with reading(self._verify):
            return self._calibration.reported

    @property
    def pvalue(self) -> float:
        """The p-value to report."""
        return math.exp(self._reported.log)

    @property
    def log10_pvalue(self) -> float:
        """Its logarithm, which goes on where it underflows."""
        return self._reported.log / math.log(10)

    @property
    def method(self) -> str:
        """How `pvalue` was got."""
        return self._reported.method

    @property
    def pvalue_se(self) -> float | None:
        """The Monte Carlo standard error of `pvalue`, or None if nothing was simulated."""
        return self._reported.standard_error

    @property
    def resampled(self) -> "pd.DataFrame":
        """The three statistics in each of `n_resamples` parametric refits under the null."""
        import pandas as pd

        with reading(self._verify):
            return pd.DataFrame(self._calibration.resampled.copy(), columns=list(TESTS))

    @cached_property
    def _row(self) -> wording.TermRow:
        with reading(self._verify):
            return wording.term_row(self._calibration, verdicts=True)

    @property
    def notes(self) -> list[str]:
        """Sentences on redundant constraints, and on what to believe."""
        return [*self._row.notes, *wording.advice([self._row], self._calibration.comparison.estimate.model.n)]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of the three tests."""
        import pandas as pd

        figures = self._figures()
        return pd.DataFrame([figures[test] for test in TESTS], list(TESTS))

    def _figures(self) -> dict[str, Any]:
        return {"hypothesis": self.hypothesis, **wording.test_figures(self._row)}

    def _document(self) -> Document:
        return wording.test_section(self._row, self._calibration.comparison.estimate.model.n)

    def __repr__(self) -> str:
        figures = {test: (getattr(self, test).statistic, getattr(self, test).log10_pvalue) for test in TESTS}
        return as_text(wording.brief_test_section(self.hypothesis, self.df, figures))


def term_line(row: wording.TermRow) -> tuple[Any, ...]:
    """A row's values for `TERM_COLUMNS`."""
    pvalues = (10.0 ** row.log10_pvalues[test] for test in TESTS)
    return row.df, *(row.statistics[test] for test in TESTS), *pvalues, math.exp(row.reported.log), row.reported.method


def term_frame(rows: Sequence[wording.TermRow]) -> "pd.DataFrame":
    """The term table."""
    import pandas as pd

    return pd.DataFrame(map(term_line, rows), pd.Index([row.label for row in rows], name="term"), TERM_COLUMNS)
