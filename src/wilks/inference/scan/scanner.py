"""From a block of raw columns to every figure of the scan."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from wilks.errors import InputError
from wilks.inference.axes import Axes
from wilks.inference.estimate import Estimate
from wilks.inference.scan.brackets import Brackets, by_reach, padded
from wilks.inference.scan.empirical import with_empirical_law
from wilks.inference.scan.null_rows import gathered, widened
from wilks.inference.scan.scores import Residuals, Scores, ScoreTest
from wilks.inference.scan.tails import Tails
from wilks.inference.survey import survey
from wilks.models.regression import RegressionModel
from wilks.numerics.design import BLOCK_CELLS, slices
from wilks.numerics.limits import MAX_SCAN_CELLS, check_limit
from wilks.numerics.tails import critical_value, log_tail
from wilks.numerics.types import Array
from wilks.solver.optimum import minimise

_TAIL = math.log(0.05)  # Larger p-values are the textbook's.
_PROOF = 3.5  # A normal score beyond which the rows vary more than the model allows.
_NEAR_THRESHOLD = 100  # With no bracket, a column is refitted if its p-value is within this factor.
_TILE_ROWS = 1000  # Transposed at once, so that each line of the cache is fetched only once.
_BLOCKS_TO_A_PIECE = 4  # A piece's few small p-values are mended together.


class Flaw(IntEnum):
    """Why a column has no test."""

    NONE = 0
    ALL_MISSING = 1
    INFINITE = 2
    CONSTANT = 3
    ALIASED = 4
    SINGULAR = 5


class Method(IntEnum):
    TEXTBOOK = 0
    SADDLEPOINT = 1
    MODEL_BASED = 2  # The robust p-value was smaller, and rested on too few events.
    LR = 3


class Findings(NamedTuple):
    """One entry for each column."""

    step: Array
    rao: Array
    log_p: Array
    lr_min: Array
    lr_max: Array
    method: Array
    refitted: Array
    flaw: Array
    n_missing: Array

    @classmethod
    def joined(cls, parts: list["Findings"]) -> "Findings":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class Scanner:
    """All that is known of the null fit. It can be sent to other machines, and used from many threads."""

    def __init__(self, estimate: Estimate, threshold: float | None) -> None:
        optimum, model = estimate.optimum, estimate.optimum.model
        assert isinstance(model, RegressionModel)
        if not optimum.converged or optimum.on_boundary:
            raise InputError("A scan needs a null fit that converged, with no mean on the edge of its range.")
        if model.estimates_dispersion and not (estimate.df_resid > 1 and estimate.dispersion > 0):
            raise InputError("The null fit leaves no residual variation to test a new column against.")
        check_limit("rows times coefficients in a scan's null fit", math.prod(model.rows.shape), MAX_SCAN_CELLS)
        self.model, self.null_loss, self.dispersion = gathered(model), optimum.loss, estimate.dispersion
        self.terms = terms = self.model.row_terms(optimum.theta)
        self.test = ScoreTest(estimate, terms)
        self.df, self.df_denominator = len(terms.scores), estimate.df_denominator - 1
        self.uses_sandwich, self.excess = estimate.uses_sandwich, self._variance_ratio(optimum.theta)
        self.is_robust = self.uses_sandwich or self.excess > 1
        self.threshold = None if self.is_robust else threshold
        self.bound = model.concordance.bound if model.concordance and model.concordance.order == 2 else None
        is_curved = terms.units is not None and not model.is_quadratic
        self.brackets = Brackets(terms, self.bound, self.test.projection) if is_curved and self.bound else None
        units = terms.units and (terms.units if is_curved else with_empirical_law(terms.units, self.dispersion))
        self.tails = units and Tails(units, terms.span, self.test.projection, self.dispersion * self.excess)
        self.block_columns = max(BLOCK_CELLS // (terms.x.shape[0] * self.df), 8)
        self.piece_columns = _BLOCKS_TO_A_PIECE * max(BLOCK_CELLS // terms.x.shape[0], 2)

    def _variance_ratio(self, theta: Array) -> float:
        """By how much the rows clearly vary more than a fixed dispersion allows, or 1."""
        model, root = self.model, self.test.projection.root
        if model.estimates_dispersion or not model.can_vary_more or model.size != len(root):
            return 1.0
        contrasts = survey(model, theta, Axes(root, root[:, :0]), 1.0).contrasts
        return max([1.0, *(contrast.ratio for contrast in contrasts if contrast.score > _PROOF)])

    def __call__(self, candidates: Array) -> Findings:
        """Scan (rows, columns) of any real type, with NaN for a missing value."""
        given = candidates.T
        parts = slices(len(given), self.block_columns)
        # Fresh memory for each block would cost more than its arithmetic.
        work = np.empty((2, -(-len(given) // len(parts)), given.shape[1]))
        with np.errstate(all="ignore"):
            found = Findings.joined([self._screen(given[part], work) for part in parts])
            if self.tails is not None and len(small := np.flatnonzero(found.log_p < _TAIL)):
                for part in slices(len(small), work.shape[1]):
                    self._mend_tails(found, small[part], given[small[part]], work)
            self._refit(found, given)
        return found

    def _screen(self, given: Array, work: Array) -> Findings:
        """Every figure of a block, with textbook p-values."""
        columns, squares = work[:, : len(given)]
        flaw, n_missing = _fill(columns, given, self.terms.copies)
        residuals = self.test.projection.residuals(columns, squares)
        rounding = 1e-13 if given.dtype == np.float32 else 1e-24
        for line in np.flatnonzero(~(residuals.share > rounding) & (flaw == Flaw.NONE)):
            reason = Flaw.SINGULAR if np.isnan(residuals.share[line]) else Flaw.ALIASED
            flaw[line] = Flaw.CONSTANT if np.nanmin(given[line]) == np.nanmax(given[line]) else reason
        residuals.values[flaw > 0] = residuals.total[flaw > 0] = np.nan
        scores = self.test(residuals)
        dispersion = self._dispersions(scores.plain)
        robust = self.test.robust(residuals.values, scores) if self.is_robust else None
        rao = robust if robust is not None and self.uses_sandwich else scores.plain / dispersion
        lower, upper = self._brackets(given, residuals, scores)
        log_p = self._log_tails(scores.plain) if robust is None else self._textbook(robust)
        flaw[np.isnan(log_p) & (flaw == Flaw.NONE)] = Flaw.SINGULAR
        marks = np.zeros(len(rao), np.int8), np.zeros(len(rao), bool)
        return Findings(scores.step, rao, log_p, lower / dispersion, upper / dispersion, *marks, flaw, n_missing)

    def _dispersions(self, plain: Array) -> Array | float:
        """Least squares gives each larger model's own. Elsewhere it is the null fit's, as in R's add1."""
        return self._remaining(plain) if self.model.is_quadratic else self.dispersion

    def _remaining(self, plain: Array) -> Array | float:
        """The dispersion that is left after one scoring step."""
        if not self.model.estimates_dispersion:
            return 1.0
        return np.maximum(self.dispersion * (self.df_denominator + 1) - plain, 0) / self.df_denominator

    def _log_tails(self, plain: Array) -> Array:
        return self._textbook(plain / (self.excess * self._remaining(plain)))

    def _textbook(self, statistics: Array) -> Array:
        if self.df_denominator == math.inf:
            logs = np.log(special.chdtrc(self.df, statistics))
        else:
            logs = np.log(special.fdtrc(self.df, self.df_denominator, statistics / self.df))
        for line in np.flatnonzero(logs < -600):
            logs[line] = log_tail(statistics[line], self.df, self.df_denominator)
        return logs

    def _brackets(self, given: Array, residuals: Residuals, scores: Scores) -> tuple[Array, Array]:
        if self.model.is_quadratic:
            return scores.plain, scores.plain
        if self.brackets is not None:
            return self.brackets(given, residuals, scores.score[:, 0])
        if self.bound is None:
            return np.full(len(given), np.nan), np.full(len(given), np.nan)
        change = self.test.changes(residuals.values, scores.shift, scores.step)
        spread = change.max(axis=1, initial=0) - change.min(axis=1, initial=0)  # The baseline's predictor stays at 0.
        return padded(*by_reach(scores.plain, self.bound * spread.max(axis=1)))

    def _mend_tails(self, found: Findings, lines: Array, given: Array, work: Array) -> None:
        """Put in the saddlepoint p-values. A robust one that rests on few events cannot be below the model's."""
        assert self.tails is not None
        columns, squares = work[:, : len(given)]
        _fill(columns, given, self.terms.copies)
        residuals = self.test.projection.residuals(columns, squares)
        scores = self.test(residuals)
        figures = residuals.values, scores.score[:, 0], residuals.total
        shape = self.tails.shape(given, *figures)
        logs, method = self.tails.log_pvalues(*figures, shape), Method.SADDLEPOINT
        if self.is_robust:
            logs, method = np.where(np.isnan(logs), self._log_tails(scores.plain), logs), Method.MODEL_BASED
            # Dividing a skewed sum by its own spread multiplies its tail by about exp(skew z^3 / 3).
            is_fragile = np.abs(shape.skew) * self.test.robust(residuals.values, scores) ** 1.5 / 3 > 0.5
            logs[~(is_fragile & (logs > found.log_p[lines]))] = np.nan
        mended = ~np.isnan(logs)
        found.log_p[lines[mended]], found.method[lines[mended]] = logs[mended], method

    def _refit(self, found: Findings, given: Array) -> None:
        """Fit the larger model where the threshold needs it, or where only its tail can check Rao's."""
        doubted = (found.log_p < math.log(0.01)) & (found.lr_max > 2 * found.lr_min) & (self.terms.units is None)
        for line in np.flatnonzero(doubted | self._undecided(found)):
            column = np.empty((1, given.shape[1]))
            _fill(column, given[line, None], self.terms.copies)
            larger = minimise(widened(self.model, column[0]))
            if larger.converged:
                statistic = max(2 * (self.null_loss - larger.loss), 0.0) / self.dispersion
                found.lr_min[line] = found.lr_max[line] = statistic
                found.refitted[line] = True
                if doubted[line] and (log_p := log_tail(statistic, self.df)) > found.log_p[line]:
                    found.log_p[line], found.method[line] = log_p, Method.LR

    def _undecided(self, found: Findings) -> Array:
        if self.threshold is None:
            return np.zeros(len(found.rao), dtype=bool)
        if self.bound is None:
            return found.log_p < math.log(min(self.threshold * _NEAR_THRESHOLD, 0.5))
        critical = critical_value(self.threshold, self.df, self.df_denominator)
        return (found.lr_min < critical) & (found.lr_max >= critical)


def _fill(columns: Array, given: Array, copies: Array) -> tuple[Array, Array]:
    """Copy, with each missing value at its column's mean. Returns the flaws, and how many values each column lacked."""
    is_transposed = abs(given.strides[1]) > abs(given.strides[0])
    for rows in slices(given.shape[1], _TILE_ROWS if is_transposed else given.shape[1]):
        columns[:, rows] = given[:, rows]
    flaw, n_missing = np.zeros(len(given), np.int8), np.zeros(len(given), np.int64)
    for line in np.flatnonzero(~np.isfinite(columns.dot(copies))) if given.dtype.kind == "f" else ():
        column = columns[line]
        gaps = np.flatnonzero(np.isnan(column))
        column[gaps], n_missing[line] = 0, len(gaps)
        mean = column @ copies / (copies.sum() - copies[gaps].sum())
        if len(gaps) < len(column) and math.isfinite(mean):
            column[gaps] = mean
        else:
            column[:], flaw[line] = 0, Flaw.INFINITE if len(gaps) < len(column) else Flaw.ALL_MISSING
    return flaw, n_missing
