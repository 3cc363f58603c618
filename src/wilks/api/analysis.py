"""A fit with everything that one run of `wilks test` asks of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wilks.api.fit import Fit, term_table_kind
from wilks.api.hypothesis import HypothesisResult, term_frame
from wilks.errors import check_probability
from wilks.inference.calibration import Settings
from wilks.text import fit as wording
from wilks.text.document import Document, Result, Table, number


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Result):
    """`extras` are DataFrames by their key in the JSON, each with a heading."""

    fit: Fit
    kind: int
    terms: list[wording.TermRow]
    tests: list[HypothesisResult]
    extras: dict[str, tuple[str, Any]]
    level: float

    def to_frame(self) -> Any:
        return term_frame([*self.terms, *(test._row for test in self.tests)])

    def _figures(self) -> dict[str, Any]:
        figures = self.fit._summary() | {"type": self.kind, "terms": wording.term_figures(self.terms)}
        figures["advice"] = wording.advice(self.terms, self.fit.n)
        figures["tests"] = [test._figures() for test in self.tests]
        return figures | {key: frame.to_dict("index") for key, (_, frame) in self.extras.items()}

    def _document(self) -> Document:
        parts = [*wording.summary(self.fit._summary()), *wording.term_section(self.terms, self.kind, self.fit.n)]
        parts += [part for test in self.tests for part in test._document()]
        for heading, frame in self.extras.values():
            lines = [[str(label), *map(number, values)] for label, *values in frame.itertuples()]
            parts.append(Table([heading, *map(str, frame.columns)], lines))
        return parts


def analyse(
    fit: Fit,
    hypotheses: Sequence[str],
    kind: Any,
    settings: Settings,
    confint: str | None,
    level: float,
    predict: str | None,
    residuals: str | None,
) -> Analysis:
    """Test the hypotheses or, if there are none, each term."""
    check_probability("level", level)
    kind, extras = term_table_kind(kind), {}
    if confint is not None:
        intervals = fit.confint(level, test=confint, n_resamples=settings.n_resamples, rng=settings.seed)
        extras["confint"] = f"{100 * level:g}% intervals ({wording.TEST_NAMES.get(confint, confint)})", intervals
    if predict is not None:
        extras["predictions"] = "Predictions", _by_row(fit.predict(predict, level=level))
    if residuals is not None:
        extras["residuals"] = "Residuals", _by_row(fit.residuals(residuals))
    tests = [fit._test(hypothesis, settings) for hypothesis in hypotheses]
    return Analysis(fit, kind, [] if tests else fit._term_rows(kind, settings, verdicts=True), tests, extras, level)


def _by_row(values: Any) -> Any:
    """A table with one level of columns, and its rows counted from 1 as in every message."""
    frame = values.to_frame() if values.ndim == 1 else values
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    return frame.set_axis(names, axis=1).set_axis(frame.index + 1)
