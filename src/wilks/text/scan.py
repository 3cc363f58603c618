"""A scan in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.errors import listed
from wilks.inference.scan.scanner import Findings, Flaw, Method, Scanner
from wilks.text.document import Document, Table, number, probability

FLAWS = {
    Flaw.NONE: "",
    Flaw.ALL_MISSING: "no numbers",
    Flaw.INFINITE: "infinite values",
    Flaw.CONSTANT: "constant",
    Flaw.ALIASED: "aliased",
    Flaw.SINGULAR: "singular information",
}
FILLED = "missing values filled"
_REASONS = {
    Flaw.ALL_MISSING: "with no value, or with labels",
    Flaw.INFINITE: "with infinite values",
    Flaw.CONSTANT: "constant in the fitted rows",
    Flaw.ALIASED: "aliased with the model's terms",
    Flaw.SINGULAR: "with singular information",
}


def method_names(scanner: Scanner) -> list[str]:
    """By `Method`."""
    textbook = "robust Rao" if scanner.is_robust else "F" if scanner.model.estimates_dispersion else "chi-square"
    return [textbook, "saddlepoint", "model-based", "LR"]


def _candidates(count: int) -> str:
    return f"{count:,} candidate{'s' * (count != 1)}"


def notes(scanner: Scanner, found: Findings, names: Sequence[str], threshold: float | None) -> list[str]:
    """What was not tested, filled in or left open, and why."""
    sentences = []
    if scanner.excess > 1 and not scanner.uses_sandwich:
        sentences.append(
            f"The rows vary about {scanner.excess:.2g} times as much as the model allows, so p comes from the robust "
            "score test. The Rao and LR statistics are the textbook ones, and are too large."
        )
    for flaw, reason in _REASONS.items():
        if len(lines := np.flatnonzero(found.flaw == flaw).tolist()):
            sentences.append(f"Not tested ({reason}): {listed(names[line] for line in lines)}.")
    if count := np.count_nonzero((found.n_missing > 0) & (found.flaw == Flaw.NONE)):
        sentences.append(f"Missing values in {_candidates(int(count))} were filled with the column's mean.")
    if count := np.count_nonzero(found.method == Method.MODEL_BASED):
        sentences.append(
            f"For {_candidates(int(count))} the robust p-value rests on too few events, "
            "so the model's own, which is larger, is given."
        )
    if scanner.bound is None:
        advice = "" if threshold or scanner.is_robust else " Give a threshold to refit the promising candidates."
        sentences.append(f"This loss is not self-concordant of order 2, so no LR bracket is guaranteed.{advice}")
    if scanner.is_robust and threshold:
        sentences.append("LR relies on the model's variance, so nothing was refitted for the threshold.")
    return sentences


def summary(figures: dict[str, Any], best: Any) -> Document:
    """`best` holds the rows of the scan with the smallest p-values."""
    lines = [
        [
            str(row.Index),
            *(number(row.one_step, 3), number(row.rao), _bracket(row.lr_min, row.lr_max)),
            *(probability(row.log10_p), probability(np.log10(row.p_holm) if row.p_holm else row.log10_holm)),
            row.method,
        ]
        for row in best.assign(log10_holm=best.log10_p + np.log10(max(figures["n_tested"], 1))).itertuples()
    ]
    table = Table(["Candidate", "one step", "Rao", "LR", "p", "p (Holm)", "method"], lines, left=(6,))
    verdict = (
        f"Significant at 5%: {figures['n_holm']:,} by Holm's correction, {figures['n_bh']:,} by false discovery rate."
    )
    if figures["threshold"]:
        verdict += (
            f" With p below {figures['threshold']:g}: {figures['n_below']:,}. Refitted: {figures['n_refitted']:,}."
        )
    return [
        f"{figures['model']}: {figures['formula']}, on {figures['n']:,} rows.",
        f"Tested {figures['n_tested']:,} of {_candidates(figures['n_candidates'])}, each added alone. {verdict}",
        *([table] if lines else []),
        *figures["notes"],
    ]


def _bracket(lower: float, upper: float) -> str:
    ends = number(lower, 3), number(upper, 3)
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)
