"""A fit and its tests, as tables and plain sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import listed
from wilks.inference.calibration import Calibration
from wilks.inference.comparison import TESTS
from wilks.inference.diagnosis import Findings, Verdict
from wilks.inference.estimate import Estimate
from wilks.inference.resampling import PValue
from wilks.text.document import Table, number, probability

TEST_NAMES = {"rao": "Rao", "wald": "Wald", "lr": "LR"}
_MOST_COEFFICIENTS_PRINTED = 200
_LOG_10 = math.log(10)


class TermRow(NamedTuple):
    """One hypothesis's figures, without the fits behind them."""

    label: str
    df: int
    statistics: dict[str, float]
    log10_pvalues: dict[str, float]
    reported: PValue
    verdicts: dict[str, Verdict]
    findings: Findings
    notes: tuple[str, ...]


def term_row(calibration: Calibration, *, verdicts: bool = False) -> TermRow:
    comparison = calibration.comparison
    notes = comparison.hypothesis.notes
    if comparison.df and comparison.is_impossible:
        is_regression = comparison.estimate.model.has_units
        notes += (f"No model under the null gives every row a {'valid mean' if is_regression else 'finite loss'}.",)
    elif comparison.df and not comparison.is_valid:
        notes += ("A fit did not converge, so the tests have no value.",)
    elif comparison.loses_parameters:
        notes += (
            "Under the null another parameter is not identified, so no chi-square law or mixture applies, and there is "
            'no p-value. Give mle a simulator, and test with calibration="bootstrap".',
        )
    elif comparison.boundary is not None:
        notes += comparison.boundary.notes
    elif comparison.df and math.isnan(comparison.rao) and not comparison.estimate.model.has_units:
        notes += ("Rao has no value, as the information at the null fit is not positive definite.",)
    return TermRow(
        comparison.hypothesis.label,
        comparison.df,
        {test: comparison.statistic(test) for test in TESTS},
        {test: calibration.log_pvalue(test) / _LOG_10 for test in TESTS},
        calibration.reported,
        calibration.verdicts if verdicts else {},
        calibration.findings if verdicts else Findings(),
        notes,
    )


def covariance_name(estimate: Estimate) -> str:
    if estimate.model.n_clusters:
        return f"cluster-robust, {estimate.model.n_clusters:,} clusters" + f", {estimate.robust}" * bool(
            estimate.robust
        )
    return f"robust, {estimate.robust or 'HC0'}" if estimate.uses_sandwich else "model-based"


def notes(estimate: Estimate, names: Sequence[str]) -> list[str]:
    """What is unusual about the estimate."""
    optimum, values, aliased = estimate.optimum, estimate.coefficients, estimate.model.coordinates.aliased
    sentences = estimate.model.remarks(optimum.theta)

    def named(chosen: Any) -> str:
        return listed(names[place] for place in np.flatnonzero(chosen).tolist())

    if aliased.any():
        tied = ~estimate.model.coordinates.is_estimable(np.eye(len(names))) & ~aliased
        sentences.append(
            f"Aliased, and left out: {named(aliased)}. The rank is {len(names) - aliased.sum()} of {len(names)}."
            + f" The figures for {named(tied)} hold only with those left out." * bool(tied.any())
        )
    if np.isinf(values).any():
        infinite = listed(f"{names[place]} ({values[place]:+})" for place in np.flatnonzero(np.isinf(values)).tolist())
        cause = "Separation: some outcomes are predicted perfectly"
        is_separated = estimate.model.can_recede and estimate.model.fits_faded_cells
        cause = cause if is_separated else "The fit improves for ever in one direction"
        sentences.append(
            f"{cause}, so these estimates are infinite: {infinite}. "
            "They have no standard error or Wald test. Rao, LR and profile intervals stay valid."
            + " The other estimates are finite."
            * bool(np.isfinite(values).any())
        )
    if (np.isnan(values) & ~aliased).any():
        sentences.append(f"Not identified, as the loss is flat in them: {named(np.isnan(values) & ~aliased)}.")
    if optimum.converged and estimate.is_resting:
        sentences.append(
            f"On a bound, and so without a standard error: {named(estimate.rows[:, estimate.resting].any(axis=1))}. "
            "The other standard errors take that as known."
        )
    if optimum.on_boundary:
        sentences.append(
            "The maximum lies on the boundary, where some fitted means are at the end of their range. "
            "Standard errors and Wald tests have no valid value there; use Rao or LR."
        )
    if not optimum.converged:
        sentences.append("The fit did not converge. These are not the estimates, and no test is given.")
    if estimate.df_denominator <= 0:
        sentences.append("There are no more rows than coefficients, so the dispersion and the tests have no value.")
    elif optimum.recession is not None and math.isnan(estimate.dispersion):
        sentences.append("No row is left to estimate the dispersion from, so here the tests have no value after all.")
    elif optimum.converged and math.isnan(estimate.dispersion):
        sentences.append(
            "The fit all but rules out a response that occurred, so the dispersion and the tests have no value. "
            "Look for an outlier in the residuals."
        )
    elif estimate.dispersion == 0:
        sentences.append("The model fits every row exactly, so there is no residual variation to test against.")
    if 0 < estimate.model.n_clusters <= estimate.model.coordinates.n_free:
        sentences.append("With no more clusters than coefficients, the cluster covariance is singular.")
    return sentences


def summary(figures: Mapping[str, Any]) -> list[str | Table]:
    """The heading, the coefficients and the notes."""
    scalars = {"log-likelihood": figures["loglik"], "AIC": figures["aic"], "BIC": figures["bic"]}
    scalars |= {"dispersion": figures["dispersion"]} if figures["dispersion"] != 1 else {}
    scalars |= figures["nuisance"]
    shown = [f"{name} {number(value, 5)}" for name, value in scalars.items() if not math.isnan(value)]
    errors = [f"standard errors {figures['covariance']}"] * (figures["covariance"] != "model-based")
    rows = [[name, number(value), number(figures["se"][name])] for name, value in figures["coef"].items()]
    hidden = len(rows) - _MOST_COEFFICIENTS_PRINTED
    return [
        f"{figures['model']}: {figures['formula']}",
        ", ".join([f"n = {figures['n']:,}", *shown, *errors]),
        Table(["", "estimate", "std. error"], rows[:_MOST_COEFFICIENTS_PRINTED]),
        *[f"{hidden:,} more coefficients are in coef and se."] * (hidden > 0),
        *figures["notes"],
    ]


def term_section(rows: Sequence[TermRow] | None, kind: int, n: float) -> list[str | Table]:
    if rows is None:
        return ["There are too many terms to test unasked: anova() does so."]
    if not rows:
        return []
    lines = [
        [
            row.label,
            str(row.df),
            *(_statistic(row.statistics[test]) for test in TESTS),
            probability(row.reported.log / _LOG_10),
            row.reported.method,
        ]
        for row in rows
    ]
    table = Table([f"Type {'I' * kind} tests", "df", *TEST_NAMES.values(), "p", "method"], lines, left=[6])
    return [table, *(f"{row.label}: {note}" for row in rows for note in row.notes), *advice(rows, n)]


def test_section(row: TermRow, n: float) -> list[str | Table]:
    figures = {test: (row.statistics[test], row.log10_pvalues[test]) for test in TESTS}
    heading, table = brief_test_section(row.label, row.df, figures)
    lines = [[*line, row.verdicts[test].trust] for line, test in zip(table.rows, TESTS, strict=True)]
    sentences = advice([row], n)
    report = [] if any("Report p" in sentence for sentence in sentences) else [_report(row)]
    return [heading, Table([*table.header, "trust"], lines, left=[3]), *row.notes, *sentences, *report]


def brief_test_section(label: str, df: int, figures: Mapping[str, tuple[float, float]]) -> tuple[str, Table]:
    lines = [[TEST_NAMES[test], _statistic(value), probability(log10_p)] for test, (value, log10_p) in figures.items()]
    return f"Test of {label}, on {df} df", Table(["", "statistic", "p"], lines)


def test_figures(row: TermRow) -> dict[str, Any]:
    tests = {
        test: {
            "statistic": row.statistics[test],
            "pvalue": 10.0 ** row.log10_pvalues[test],
            "log10_pvalue": row.log10_pvalues[test],
            "trust": row.verdicts[test].trust,
            "critical_n": row.verdicts[test].critical_n,
        }
        for test in TESTS
    }
    log, method, error = row.reported
    return {
        "df": row.df,
        **tests,
        "pvalue": math.exp(log),
        "log10_pvalue": log / _LOG_10,
        "method": method,
        "pvalue_se": error,
    }


def term_figures(rows: Sequence[TermRow]) -> dict[str, Any]:
    return {row.label: test_figures(row) for row in rows}


def advice(rows: Sequence[TermRow], n: float) -> list[str]:
    """What to believe. A large, regular fit gets nothing."""
    sentences = []
    contradicted = [row for row in rows if row.findings.variance_ratio is not None]
    if contradicted:
        ratio, is_overall, *_ = next((row for row in contradicted if row.findings.is_overall), contradicted[0]).findings
        fault = "The variance differs between rows"
        if is_overall and ratio is not None:
            kind = "overdispersion" if ratio > 1 else "underdispersion"
            fault = f"There is {kind}: about {number(ratio, 2)} times the model's variance"
        sentences.append(
            f"{fault}. The textbook tests of {listed(row.label for row in contradicted)} mislead at any n. "
            "The p-value to report does not rely on the model's variance."
        )
    for row in rows:
        parts = _doubts(row, n)
        if parts:
            sentences.append(" ".join([*parts, _report(row)]))
    return sentences


def _doubts(row: TermRow, n: float) -> list[str]:
    parts = []
    small = {
        test: each.critical_n
        for test, each in row.verdicts.items()
        if each.trust == "no" and each.critical_n < math.inf
    }
    if small:
        *others, last = (TEST_NAMES[test] for test in small)
        subject = f"{', '.join(others)} and {last} mislead" if others else f"{last} misleads"
        needed = float(f"{max(small.values()):.2g}")
        parts.append(f"{subject} for {row.label} at n = {n:,.0f}; about {needed:,.0f} rows are needed.")
    if row.findings.wald_shrinks:
        parts.append(f"Wald misleads for {row.label}: its statistic shrinks as the effect grows (Hauck-Donner).")
    if row.findings.few_rows is not None:
        parts.append(f"The test of {row.label} rests on about {row.findings.few_rows:.0f} {row.findings.unit}.")
    return parts


def _report(row: TermRow) -> str:
    return f"Report p = {probability(row.reported.log / _LOG_10)} ({row.reported.method})."


def _statistic(value: float) -> str:
    return f"{value:.3f}" if 0 <= value < 1 else number(value)
