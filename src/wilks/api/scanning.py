"""Scans: very many candidate columns against one fit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from wilks.api.labels import reading
from wilks.data.candidates import Candidates, Pairing, check_same_rows, open_candidates
from wilks.data.formula.inputs import open_source
from wilks.data.regression import RegressionData
from wilks.errors import InputError, check_probability
from wilks.inference.scan.multiplicity import adjusted
from wilks.inference.scan.scanner import Findings, Flaw, Scanner
from wilks.numerics.types import Array
from wilks.text import scan as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    from wilks.api.fit import Fit


def scan_frame(
    fit: "Fit", opened: Candidates, names: Sequence[str] | None, missing: float | None, threshold: float | None
) -> pd.DataFrame:
    """See `Fit.scan`."""
    if fit._predictor is None:
        raise InputError("Only a fit from glm or glm_xy can be scanned.")
    if threshold is not None:
        check_probability("threshold", threshold)
    if missing is not None and not isinstance(missing, Real):
        raise InputError(f"missing must be the number that marks a missing value, not {missing!r}.")
    data, classes = fit._predictor.data, fit._predictor.classes
    labels = opened.names if names is None else list(map(str, [names] if isinstance(names, str) else names))
    if not opened.names:
        raise InputError("There are no candidate columns to scan.")
    if len(labels) != len(opened.names):
        raise InputError(f"There are {len(opened.names):,} candidates, but {len(labels):,} names were given.")
    with reading(fit._verify):
        pairing = Pairing(data.rows.shape[0], data.find_counted and data.find_counted(), missing)
        _check_row_labels(opened, data, pairing)
        scanner = Scanner(fit._estimate, threshold)
        found = Findings.joined(opened.scan(partial(_scan_piece, scanner, pairing), scanner.piece_columns))
        frame = _as_frame(found, labels, classes, wording.method_names(scanner))
    frame.attrs["notes"] = [
        *(opened.source.notes if opened.source else ()),
        *wording.notes(scanner, found, labels, threshold),
    ]
    return frame


def scan_files(
    fit: "Fit",
    file: str,
    sheet: str | None,
    options: Iterable[str],
    candidates: str | None,
    columns: Sequence[str] | None,
    missing: float | None,
    threshold: float | None,
    top: int,
) -> "ScanSummary":
    """Scan a second file or, without one, the columns of the fit's own file that its formula and options leave."""
    layout: Any = fit._regression().data.layout
    expressions = [layout.formula.response, *layout.formula.mentioned.values()]
    used = {*options, *(name for expression in expressions for name in expression.root.names())}
    if candidates is None and file == "-":
        raise InputError("Standard input can be read only once, so give --candidates.")
    opened = open_candidates(candidates or file, columns, used, None if candidates else sheet)
    if candidates and opened.source and file != "-":
        check_same_rows(opened.source, open_source(file, used, sheet))
    return ScanSummary(fit, scan_frame(fit, opened, None, missing, threshold), threshold, top)


def _scan_piece(scanner: Scanner, pairing: Pairing, values: Any) -> list[Findings]:
    return [scanner(pairing(values))]


def _check_row_labels(candidates: Candidates, data: RegressionData, pairing: Pairing) -> None:
    """Rows pair by position, so refuse pandas labels that say they should pair otherwise."""
    index = candidates.source and candidates.source.index
    if index is None or not hasattr(data.layout, "formula") or data.rows.whole is None:
        return
    fitted = pd.RangeIndex(pairing.n_fitted) if data.labels is None else pd.Index(data.labels)
    is_whole = pairing.counted is not None and len(index) == len(pairing.counted)
    paired = index[pairing.counted] if is_whole else index
    if len(paired) == len(fitted) and not paired.equals(fitted) and fitted.isin(index).all():
        raise InputError(
            "The candidates and the fitted table have the same row labels in different orders. "
            "Reindex to pair rows by label, or use .to_numpy() to pair them by position."
        )


def _as_frame(found: Findings, names: Sequence[str], classes: Any, methods: list[str]) -> pd.DataFrame:
    pvalues, is_tested = np.exp(found.log_p), found.flaw == Flaw.NONE
    holm, bh = adjusted(pvalues)
    largest = np.nan_to_num(np.abs(found.step)).argmax(axis=1)
    steps = zip(classes[1:], found.step.T, strict=True) if classes and len(classes) > 2 else ()
    figures = {
        "one_step": found.step[np.arange(len(names)), largest],
        **{f"one_step[{level}]": step for level, step in steps},
        "rao": found.rao,
        "p": pvalues,
        "lr_min": found.lr_min,
        "lr_max": found.lr_max,
        "log10_p": found.log_p / math.log(10),
        "p_holm": holm,
        "p_bh": bh,
    }
    remarks = np.where(is_tested & (found.n_missing > 0), len(Flaw), found.flaw)
    marks = {
        "method": _words([*methods, ""], np.where(is_tested, found.method, len(methods))),
        "refitted": found.refitted,
        "n_missing": found.n_missing,
        "note": _words([*wording.FLAWS.values(), wording.FILLED], remarks),
    }
    figures = {name: np.where(is_tested, values, np.nan) for name, values in figures.items()}
    return pd.DataFrame(figures | marks, pd.Index(names, name="candidate"))


def _words(words: list[str], codes: Array) -> Any:
    return pd.array(words, dtype="str").take(codes)


@dataclass(frozen=True, repr=False, eq=False)
class ScanSummary(Result):
    """One run of `wilks scan`. It prints the `top` candidates, and exports them all."""

    fit: "Fit"
    table: pd.DataFrame
    threshold: float | None
    top: int

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def _totals(self) -> dict[str, Any]:
        table = self.table
        return {
            "model": self.fit._title,
            "formula": self.fit._naming.description,
            "n": self.fit.n,
            "n_candidates": len(table),
            "n_tested": int(table.p.count()),
            "n_holm": int((table.p_holm <= 0.05).sum()),
            "n_bh": int((table.p_bh <= 0.05).sum()),
            "threshold": self.threshold,
            "n_below": None if self.threshold is None else int((table.p < self.threshold).sum()),
            "n_refitted": int(table.refitted.sum()),
            "notes": [*self.fit.notes, *table.attrs["notes"]],
        }

    def _figures(self) -> dict[str, Any]:
        return self._totals() | {"candidates": self.table.to_dict("index")}

    def _document(self) -> Document:
        return wording.summary(self._totals(), self.table.dropna(subset="p").nsmallest(self.top, "log10_p"))
