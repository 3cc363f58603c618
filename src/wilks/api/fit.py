"""The fitted model."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.geometry import Geometry
from wilks.api.hypothesis import HypothesisResult, term_frame
from wilks.api.labels import index_of, reading, series
from wilks.api.prediction import Predictor
from wilks.api.region import Region, joint_region
from wilks.errors import InputError, check_choice, check_probability
from wilks.inference.calibration import Calibration, Settings, reported_intervals, with_shared_survey
from wilks.inference.comparison import TESTS, compare, compare_all
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import constrain
from wilks.inference.intervals import inverted_intervals, wald_intervals
from wilks.inference.statements import Naming, position_of, read_statement, term_statements
from wilks.numerics.caching import cached_property
from wilks.numerics.linalg import diagonal
from wilks.numerics.progress import with_progress
from wilks.numerics.threads import single_blas_thread_for
from wilks.numerics.types import Array
from wilks.text import fit as wording
from wilks.text.document import Document, Result, as_text

if TYPE_CHECKING:
    import pandas as pd

    from wilks.api.choices import Chances
    from wilks.api.planning_result import Plan
    from wilks.api.selecting import Selection

_MOST_TERMS_PRINTED = 40  # Each costs a null fit.
_SCALARS = ("n", "n_params", "df_resid", "converged", "loglik", "deviance", "aic", "bic", "dispersion", "nuisance")


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A fitted model. Whatever costs more than the fit is computed when it is first read."""

    _estimate: Estimate
    _naming: Naming
    _title: str
    _remarks: tuple[str, ...] = ()
    _verify: Callable[[], None] | None = None
    _predictor: Predictor | None = None
    _chances: "Chances | None" = None

    @property
    def coef(self) -> "pd.Series":
        """The estimates: infinite where one does not exist, and NaN for an aliased column."""
        return series(self._estimate.coefficients, self._naming.names)

    @cached_property
    def _covariance(self) -> Array:
        model = self._estimate.model
        if self._verify is not None and self._estimate.uses_sandwich:
            self._verify()
        with np.errstate(all="ignore"), single_blas_thread_for(model.n * model.size**2):
            return self._estimate.coefficient_covariance

    @property
    def se(self) -> "pd.Series":
        """Standard errors, which follow `robust` and `cluster`."""
        return series(np.sqrt(np.abs(diagonal(self._covariance))), self._naming.names)

    @property
    def cov(self) -> "pd.DataFrame":
        """The covariance of the estimates."""
        import pandas as pd

        return pd.DataFrame(self._covariance.copy(), index_of(self._naming.names), index_of(self._naming.names))

    @property
    def n(self) -> float:
        """The number of rows, each counted as often as its frequency weight says."""
        n = self._estimate.model.n
        return int(n) if n == int(n) else n

    @property
    def n_params(self) -> int:
        """The number of coefficients that were estimated, without aliased ones."""
        flat = self._estimate.optimum.flat
        unidentified = 0 if flat is None or self._estimate.optimum.recession is not None else flat.shape[1]
        return self._estimate.model.coordinates.n_free - unidentified

    @property
    def k(self) -> int:
        """The count in AIC and BIC: `n_params`, and any estimated dispersion or shape."""
        model = self._estimate.model
        return self.n_params + model.size - model.coordinates.n_free + model.estimates_dispersion

    @property
    def df_resid(self) -> float:
        """`n - n_params`."""
        return self.n - self.n_params

    @property
    def converged(self) -> bool:
        """Whether the maximum was reached, or its limit where an estimate is infinite."""
        return bool(self._estimate.optimum.converged)

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, maximised over any dispersion. NaN if the model states no law."""
        optimum = self._estimate.optimum
        with reading(self._verify):
            return optimum.model.loglik(optimum.theta, optimum.loss) + 0.0

    @cached_property
    def deviance(self) -> float:
        """The unscaled deviance."""
        optimum = self._estimate.optimum
        with reading(self._verify):
            return optimum.model.deviance(optimum.theta, optimum.loss)

    @property
    def aic(self) -> float:
        """`-2 loglik + 2 k`."""
        return 2 * self.k - 2 * self.loglik

    @property
    def bic(self) -> float:
        """`-2 loglik + k log(n)`."""
        return self.k * math.log(self.n) - 2 * self.loglik

    @property
    def tic(self) -> float:
        """Takeuchi's criterion: AIC with `effective_dimension` in place of `n_params`.

        A loss that is no likelihood takes the place of `-loglik`. Compare it only among fits of that same loss.
        """
        if not self._estimate.model.is_likelihood:
            return self.deviance + 2 * self.effective_dimension
        return self.aic + 2 * (self.effective_dimension - self.n_params)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 where the family fixes it."""
        with reading(None):
            return self._estimate.dispersion

    @property
    def nuisance(self) -> dict[str, float]:
        """Estimated shapes by name."""
        return self._estimate.model.nuisance(self._estimate.optimum.theta)

    @property
    def omega(self) -> Array:
        """The eigenvalues of H^-1 G (HC0), largest first. All are near 1 if the model's variance is right."""
        with reading(self._verify):
            return self._estimate.omega.copy()

    @property
    def effective_dimension(self) -> float:
        """The sum of `omega`."""
        return float(self.omega.sum())

    @cached_property
    def geometry(self) -> Geometry:
        """The constants of Liu and Harchaoui's bounds at this fit: `R`, `nu`, `lambda_min` and more."""
        with reading(self._verify):
            return Geometry.of(self._estimate)

    @property
    def notes(self) -> list[str]:
        """Sentences on dropped rows, aliased columns, separation and the like."""
        with reading(None):
            return [*self._remarks, *wording.notes(self._estimate, self._naming.names)]

    def test(
        self, hypothesis: Any, *, calibration: str = "auto", n_resamples: int = 9999, rng: Any = 0
    ) -> HypothesisResult:
        """Rao's, Wald's and the likelihood-ratio test of one hypothesis, and the p-value to report.

        Args:
            hypothesis: A term, a coefficient or equations such as `"2*a - b = 1"`; a list of these, tested jointly;
                a dict of null values; a pair `(matrix, values)`; or a function of the coefficients that is zero
                under the null.
            calibration: `"auto"` picks a p-value that holds its level. `"asymptotic"` never resamples, `"bootstrap"`
                takes all three p-values from parametric refits, and `"robust"` never relies on the model's variance.
            n_resamples: The most resamples to draw.
            rng: A seed or a NumPy generator.
        """
        return self._test(hypothesis, Settings.checked(calibration, n_resamples, rng))

    def _test(self, hypothesis: Any, settings: Settings) -> HypothesisResult:
        with reading(self._verify):
            constraint = constrain(self._estimate, read_statement(hypothesis, self._naming))
            return HypothesisResult.of(Calibration(compare(self._estimate, constraint), settings), self._verify)

    def _term_rows(self, kind: int, settings: Settings, *, verdicts: bool) -> list[wording.TermRow]:
        with reading(self._verify):
            hypotheses = [constrain(self._estimate, statement) for statement in term_statements(self._naming, kind)]
            comparisons = with_progress(compare_all(self._estimate, hypotheses), len(hypotheses), "Testing terms")
            calibrations: Iterable[Calibration] = (Calibration(each, settings) for each in comparisons)
            if self._estimate.model.is_streamed and (verdicts or settings.calibration != "asymptotic"):
                calibrations = with_shared_survey(list(calibrations))
            return [wording.term_row(each, verdicts=verdicts) for each in calibrations]

    def anova(
        self, type: int | str = 2, *, calibration: str = "auto", n_resamples: int = 9999, rng: Any = 0
    ) -> "pd.DataFrame":
        """The three tests by term, with the p-value to report in column `p`. The keywords are those of `test`.

        Type 2 tests a term in the model without the terms that contain it. Type 3 tests it in the full model, averaged
        equally over the levels of the factors that it interacts with, whatever their coding.
        """
        settings = Settings.checked(calibration, n_resamples, rng)
        return term_frame(self._term_rows(term_table_kind(type), settings, verdicts=False))

    def confint(
        self,
        level: float = 0.95,
        *,
        test: str = "lr",
        names: Sequence[str] | str | None = None,
        n_resamples: int = 9999,
        rng: Any = 0,
    ) -> "pd.DataFrame":
        """Intervals for all coefficients or those in `names`: the values that a test does not reject.

        `test` is `"lr"`, `"rao"`, `"wald"`, or `"auto"` for the p-value that `Fit.test` reports.
        """
        import pandas as pd

        check_probability("level", level)
        check_choice("test", test, (*TESTS, "auto"))
        estimate, positions = self._estimate, self._positions(names)
        with reading(self._verify):
            if test == "auto":
                ends = reported_intervals(estimate, positions, level, Settings.checked("auto", n_resamples, rng))
            elif test == "wald" or (estimate.model.is_quadratic and not (estimate.uses_sandwich and test == "rao")):
                ends = wald_intervals(estimate, positions, level)
            else:
                ends = inverted_intervals(estimate, positions, level, lambda comparison: comparison.log_pvalue(test))
        return pd.DataFrame(ends, index_of(self._naming.names)[positions], ["lower", "upper"])

    def region(
        self,
        names: Sequence[str] | str | None = None,
        level: float = 0.95,
        *,
        test: str | None = None,
        radius: str = "exact",
    ) -> Region:
        """A joint confidence set for all coefficients, or for the coefficients and terms in `names`.

        Args:
            test: `"bound"` is the Dikin ellipsoid of the estimation bound, which holds when the model is wrong.
                `"lr"`, `"rao"` and `"wald"` invert that test. By default `"bound"`, or `"lr"` if an estimate has
                no standard error.
            radius: For `"bound"`, the `"exact"` quantile of the weighted chi-square, or the `"poster"`'s closed form.
        """
        return joint_region(self._estimate, self._naming, self._verify, names, level, test, radius)

    def _positions(self, names: Sequence[str] | str | None) -> Array:
        if names is None:
            return np.arange(len(self._naming.names))
        wanted = [names] if isinstance(names, str) else names
        return np.array([position_of(name, self._naming.names) for name in wanted], dtype=np.intp)

    def predict(self, data: Any = None, *, level: float | None = None, offset: Any = None, exposure: Any = None) -> Any:
        """Means for new rows, or for the fitted ones: a Series, or a DataFrame of each class's probability.

        With a `level`, a DataFrame of `mean`, `lower` and `upper`: Wald intervals on the link's scale. A binomial mean
        is a probability. A row with a missing value, or in a cell that the fitted rows left empty, gives NaN.
        """
        if level is not None:
            check_probability("level", level)
        with reading(self._verify):
            predictor = self._chances or self._regression()
            return predictor.predict(self._estimate, data, {"offset": offset, "exposure": exposure}, level)

    def residuals(self, kind: str = "deviance") -> Any:
        """Each fitted row's `"response"`, `"pearson"` or `"deviance"` residual."""
        check_choice("kind of residual", kind, ("response", "pearson", "deviance"))
        with reading(self._verify):
            return self._regression().residuals(self._estimate, kind)

    def select(
        self, criterion: str = "bic", *, search: str = "auto", keep: Sequence[str] | str = (), top: int = 10
    ) -> "Selection":
        """Search the sub-models, on the same rows. An interaction stands only with the terms that it contains.

        Args:
            criterion: `"aic"`, `"aicc"`, `"bic"`, `"hq"` or `"tic"`.
            search: `"exact"` finds the best of all subsets. `"stepwise"` drops or adds one term at a time, as
                `"backward"` and `"forward"` do in one direction. `"nested"` adds the terms in the formula's order.
                `"auto"` is exact up to about 20 terms, and stepwise beyond.
            keep: Terms that every model has, as it has the intercept.
            top: How many of the best models an exact search lists.
        """
        from wilks.api.selecting import select

        return select(self, criterion, search, keep, top)

    def plan(self, coef: Any = None, *, dispersion: float | None = None) -> "Plan":
        """A `Plan` with this fit as the pilot study: its rows stand for the population, its estimates for the truth.

        `coef` replaces some estimates, for example by the least effect worth finding, and `dispersion` Pearson's.
        """
        from wilks.api.planning import from_pilot

        return from_pilot(self, coef, dispersion)

    def scan(
        self,
        candidates: Any,
        *,
        threshold: float | None = None,
        names: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        missing: float | None = None,
    ) -> "pd.DataFrame":
        """Test each of very many columns, added alone to this model, without refitting.

        By candidate, it gives `one_step` (the estimate after one Newton step), `rao`, `p` with its adjusted forms
        `p_holm` and `p_bh`, and `lr_min` and `lr_max`, between which the LR statistic is sure to lie. A missing value
        takes its column's mean. `attrs["notes"]` has sentences on what could not be tested.

        Args:
            candidates: A dense, sparse, memory-mapped or Dask matrix, any table, or the path of a table or `.npy` file.
                It has a row for each row of the fit's data, with or without those that the fit dropped.
            threshold: A p-value, such as 5e-8. Candidates whose LR bracket straddles it are refitted exactly.
            names: Labels for the candidates. By default, a table's own, or x0, x1, ...
            columns: The columns of a table to scan. By default, all.
            missing: A number that marks a missing value, such as -9 in an int8 matrix.
        """
        from wilks.api.scanning import scan_frame
        from wilks.data.candidates import open_candidates

        return scan_frame(self, open_candidates(candidates, columns), names, missing, threshold)

    def _regression(self) -> Predictor:
        if self._predictor is None:
            raise InputError("Only a fit from glm or glm_xy has means to predict.")
        return self._predictor

    def to_frame(self) -> "pd.DataFrame":
        """The coefficients with their standard errors."""
        return self.coef.to_frame("coef").assign(se=self.se)

    @cached_property
    def _default_terms(self) -> list[wording.TermRow] | None:
        return None if len(self._naming.terms) > _MOST_TERMS_PRINTED else self._term_rows(2, Settings(), verdicts=True)

    def _summary(self) -> dict[str, Any]:
        """Everything but the tests."""
        names, errors = self._naming.names, np.sqrt(np.abs(diagonal(self._covariance)))
        return {
            "model": self._title,
            "formula": self._naming.description,
            **{name: getattr(self, name) for name in _SCALARS},
            "covariance": wording.covariance_name(self._estimate),
            "coef": dict(zip(names, self._estimate.coefficients, strict=True)),
            "se": dict(zip(names, errors, strict=True)),
            "notes": self.notes,
        }

    def _figures(self) -> dict[str, Any]:
        return self._summary() | {"terms": wording.term_figures(self._default_terms or [])}

    def _document(self) -> Document:
        return [*wording.summary(self._summary()), *wording.term_section(self._default_terms, 2, self.n)]

    def __repr__(self) -> str:
        return as_text([*wording.summary(self._summary()), "print() adds the tests of each term."])


def term_table_kind(kind: Any) -> int:
    """2 or 3, from either kind of numeral."""
    kinds = {"2": 2, "II": 2, "3": 3, "III": 3}
    check_choice("type of table", str(kind).upper(), kinds)
    return kinds[str(kind).upper()]
