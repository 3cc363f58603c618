"""A planned study, and the power of its tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.labels import reading, series
from wilks.errors import InputError, check_choice, check_probability
from wilks.inference import power_methods
from wilks.inference.calibration import Settings
from wilks.inference.comparison import TESTS
from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import constrain
from wilks.inference.power import Effect
from wilks.inference.power_methods import Way
from wilks.inference.statements import Naming, read_statement
from wilks.models.population import Population
from wilks.numerics.limits import MAX_RESAMPLES, MAX_SAMPLE_SIZE, check_limit
from wilks.numerics.types import Array
from wilks.text import planning as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    import pandas as pd


class SimulatedPower(float):
    """A share of simulated studies. `se` is its Monte Carlo standard error."""

    se: float


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """A model taken as true, from `plan`, `Fit.plan` or `Plan.from_information`. `n` counts rows, in all groups."""

    _truth: Estimate
    _naming: Naming
    _values: Array
    _title: str
    _population: Population | None = None
    _remarks: tuple[str, ...] = ()
    _verify: Callable[[], None] | None = None

    @classmethod
    def from_information(cls, information: Any, coef: Any) -> "Plan":
        """Lemma A.2 for any model.

        Args:
            information: One observation's Fisher information at the truth: a matrix, or a labelled DataFrame.
            coef: The true parameters, by name or in the matrix's order. Without names they are x0, x1, ...
        """
        from wilks.api.planning import from_information

        with reading(None):
            return from_information(information, coef)

    @property
    def coef(self) -> "pd.Series":
        """The coefficients that are taken as true."""
        return series(self._values, self._naming.names)

    @property
    def notes(self) -> list[str]:
        """Sentences on what the plan assumes."""
        return [*self._remarks, *wording.assumptions(self._population)]

    def noncentrality(self, hypothesis: Any, n: Any) -> Any:
        """Lemma A.2's lambda for `n` observations: a float, or an array for an array."""
        with reading(None):
            return _shaped(_sizes(n) * self._effect(hypothesis).schur)

    def power(
        self,
        hypothesis: Any,
        n: Any,
        *,
        test: str = "lr",
        alpha: float = 0.05,
        method: str = "auto",
        n_simulations: int = 10_000,
        rng: Any = 0,
    ) -> Any:
        """The chance that a test rejects a hypothesis: a float, or an array for an array of `n`.

        Args:
            hypothesis: Any linear hypothesis that `Fit.test` takes.
            n: The number of observations.
            test: `"rao"`, `"wald"` or `"lr"`.
            alpha: The test's level.
            method: `"auto"` follows each test's own mean and variance, and simulates where events or rows are too few
                for that. `"schur"` is Lemma A.2, and `"simulate"` always fits simulated studies. A simulated float
                has its standard error as `.se`; `table` gives it for many.
            n_simulations: The number of studies to simulate. `"auto"` takes at most 5,000.
            rng: A seed or a NumPy generator.
        """
        check_choice("test", test, TESTS)
        way, sizes = self._way(alpha, method, n_simulations, rng), _sizes(n)
        with reading(self._verify):
            power, se = self._powers(self._effect(hypothesis), sizes.ravel(), (test,), way)
        if sizes.ndim or se is None:
            return _shaped(power.reshape(sizes.shape))
        simulated = SimulatedPower(power.item())
        simulated.se = se.item()
        return simulated

    def sample_size(
        self,
        hypothesis: Any,
        power: float = 0.8,
        *,
        test: str = "lr",
        alpha: float = 0.05,
        method: str = "auto",
        n_simulations: int = 10_000,
        rng: Any = 0,
    ) -> int:
        """The fewest observations that give this power. The keywords are those of `power`."""
        check_choice("test", test, TESTS)
        way = self._way(alpha, method, n_simulations, rng)
        with reading(self._verify):
            return self._sample_size(self._effect(hypothesis), power, test, way)

    def table(
        self,
        hypothesis: Any,
        n: Any = None,
        *,
        power: float = 0.8,
        alpha: float = 0.05,
        method: str = "auto",
        n_simulations: int = 10_000,
        rng: Any = 0,
    ) -> "PowerTable":
        """All three tests at once: their power at each `n` or, without `n`, the sample sizes that give `power`."""
        way = self._way(alpha, method, n_simulations, rng)
        with reading(self._verify):
            effect = self._effect(hypothesis)
            needed = {test: self._sample_size(effect, power, test, way) for test in TESTS} if n is None else {}
            sizes = _sizes(sorted(set(needed.values())) if n is None else n).ravel()
            powers, errors = self._powers(effect, sizes, TESTS, way)
        columns = {"n": sizes if (sizes % 1).any() else sizes.astype(np.int64), "noncentrality": sizes * effect.schur}
        columns |= dict(zip(TESTS, powers.T, strict=True))
        columns |= {} if errors is None else {f"se_{test}": se for test, se in zip(TESTS, errors.T, strict=True)}
        tested, method = effect.hypothesis, "schur" if self._population is None else method
        return PowerTable(
            self, tested.label, tested.df, alpha, method, power if needed else None, needed, columns, hypothesis
        )

    def _way(self, alpha: float, method: str, n_simulations: int, rng: Any) -> Way:
        check_probability("alpha", alpha)
        check_choice("method", method, ("auto", "schur", "simulate"))
        if method == "simulate" and self._population is None:
            raise InputError("Only a plan from a table, or from a glm without robust or cluster, can be simulated.")
        if not isinstance(n_simulations, int | np.integer) or n_simulations < 1:
            raise InputError(f"n_simulations must be a whole number of at least 1, not {n_simulations!r}.")
        check_limit("simulations", int(n_simulations), MAX_RESAMPLES)
        return Way(alpha, method, int(n_simulations), Settings.checked("auto", 1, rng).seed)

    def _effect(self, hypothesis: Any) -> Effect:
        statement = read_statement(hypothesis, self._naming)
        if statement.curves:
            raise InputError(f"Power needs a linear hypothesis, and {statement.label:.200} is not written as one.")
        constraint = constrain(self._truth, statement)
        if not constraint.df:
            raise InputError(f"{statement.label} cannot be tested: in this design it is aliased with other terms.")
        return Effect(self._truth, constraint, self._population)

    def _default_hypotheses(self, *, nonzero: bool) -> list[str]:
        """Each term; with `nonzero`, those that have an effect to find, if any has."""
        names = list(self._naming.terms or self._naming.names)
        with reading(None):
            return [name for name in names if not nonzero or self._effect(name).schur] or names

    def _powers(self, effect: Effect, sizes: Array, tests: tuple[str, ...], way: Way) -> tuple[Array, Array | None]:
        """(sizes, tests), and the same for the standard errors if any study was simulated."""
        if sizes.min() < (fewest := way.fewest_rows(effect)):
            raise InputError(f"n must be at least {fewest} to fit this model, but is {sizes.min():g}.")
        if way.method == "simulate" and (sizes % 1).any():
            raise InputError("n must be a whole number for a study to be simulated.")
        power, se = power_methods.powers(effect, sizes, tests, way)
        return power, None if np.isnan(se).all() else se

    def _sample_size(self, effect: Effect, power: float, test: str, way: Way) -> int:
        if isinstance(power, int | float) and power == 1:
            raise InputError("A power of 1 is unreachable at any sample size. Ask for less, such as 0.99.")
        check_probability("power", power)
        if power <= way.alpha:
            raise InputError(f"power must be above alpha ({way.alpha:g}), which a test has with no data at all.")
        if not effect.schur:
            raise InputError(
                f"The effect is zero: these coefficients satisfy the hypothesis {effect.hypothesis.label}, "
                "so no sample size gives more power than alpha."
            )
        return power_methods.sample_size(effect, test, power, way)

    def to_frame(self) -> "pd.DataFrame":
        """The true coefficients, and their standard errors from one observation: divide those by the root of n."""
        return self.coef.to_frame("coef").assign(unit_se=self._unit_errors())

    def _unit_errors(self) -> Array:
        with reading(None):
            return np.sqrt(self._truth.coefficient_covariance.diagonal())

    def _figures(self) -> dict[str, Any]:
        return {
            "model": self._title,
            "formula": self._naming.description,
            "coef": dict(zip(self._naming.names, self._values, strict=True)),
            "unit_se": dict(zip(self._naming.names, self._unit_errors(), strict=True)),
            "notes": self.notes,
        }

    def _document(self) -> Document:
        return wording.plan_section(self._figures())


@dataclass(frozen=True, repr=False, eq=False)
class PowerTable(Result):
    """The power of the three tests of one hypothesis."""

    plan: Plan
    hypothesis: str
    df: int
    alpha: float
    method: str
    target: float | None
    """The power that was asked for, or None if `n` was given."""
    sample_size: dict[str, int]
    """The observations that each test needs for it."""
    _columns: dict[str, Array]
    _statement: Any  # The hypothesis as it was given.

    def to_frame(self) -> "pd.DataFrame":
        """By `n`: `noncentrality`, the power of `rao`, `wald` and `lr` and, if simulated, `se_rao` and so on."""
        import pandas as pd

        return pd.DataFrame(self._columns).set_index("n")

    def _figures(self) -> dict[str, Any]:
        scalars = ("hypothesis", "df", "alpha", "method", "target", "sample_size")
        lines = [dict(zip(self._columns, line, strict=True)) for line in zip(*self._columns.values(), strict=True)]
        return {name: getattr(self, name) for name in scalars} | {"power": lines}

    def _document(self) -> Document:
        return [*wording.power_section(self._figures()), wording.METHODS[self.method]]


@dataclass(frozen=True, repr=False, eq=False)
class PowerAnalysis(Result):
    """A plan with everything that one run of `wilks power` asks of it."""

    plan: Plan
    tables: list[PowerTable]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.concat({table.hypothesis: table.to_frame() for table in self.tables}, names=["hypothesis"])

    def _figures(self) -> dict[str, Any]:
        return self.plan._figures() | {"tests": [table._figures() for table in self.tables]}

    def _document(self) -> Document:
        sections = [part for table in self.tables for part in wording.power_section(table._figures())]
        return [*self.plan._document(), *sections, wording.METHODS[self.tables[0].method]]


def _sizes(n: Any) -> Array:
    try:
        sizes = np.array(n, dtype=float)
    except (TypeError, ValueError, OverflowError):
        sizes = np.array(math.nan)
    if not sizes.size or not ((sizes >= 1) & (sizes <= MAX_SAMPLE_SIZE)).all():
        raise InputError(f"n must hold numbers from 1 to {MAX_SAMPLE_SIZE:.0e}, not {n!r:.100}.")
    return sizes


def _shaped(values: Array) -> Any:
    return values if np.ndim(values) else float(values)
