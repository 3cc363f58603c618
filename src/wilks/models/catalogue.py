"""From the names that users type to a model, with the checks that depend on the family."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import InputError, check_choice, listed, unknown
from wilks.models import families
from wilks.models.families import Family
from wilks.models.glm import Glm
from wilks.models.links import LINKS
from wilks.models.multinomial import Multinomial
from wilks.models.negative_binomial import NegativeBinomial, NegativeBinomialGlm
from wilks.models.regression import RegressionModel
from wilks.models.tweedie import Tweedie
from wilks.models.vanishing import VanishingGlm, can_vanish
from wilks.models.walled import WalledGlm, is_walled
from wilks.models.weights import Tally, tally
from wilks.numerics.blocks import Block, Rows
from wilks.numerics.limits import MAX_CLASSES, MAX_COEFFICIENTS, check_limit
from wilks.numerics.types import Array

_FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (
        families.Gaussian,
        families.Binomial,
        families.Poisson,
        families.Gamma,
        families.InverseGaussian,
        NegativeBinomial,
        Tweedie,
        families.QuasiBinomial,
        families.QuasiPoisson,
    )
}
FAMILY_NAMES = (*_FAMILIES, "multinomial")
_TWEEDIE_BY_POWER: dict[int, Any] = {
    0: families.Gaussian,
    1: families.QuasiPoisson,
    2: families.Gamma,
    3: families.InverseGaussian,
}


class Built(NamedTuple):
    """A model, and the words that go with it."""

    model: RegressionModel
    title: str
    classes: tuple[Any, ...] | None  # The response's classes in the model's order, if it has several predictors.
    notes: list[str]


@dataclass(frozen=True)
class Specification:
    """A family and its options, as the user gave them."""

    family: str = "gaussian"
    link: str | None = None
    var_power: float | None = None
    shape: float | None = None
    reference: Any = None

    def __post_init__(self) -> None:
        if self.family not in FAMILY_NAMES:
            spelling = str(self.family).lower().replace(".", "_").replace("-", "_").replace(" ", "_")
            check_choice("family", spelling, FAMILY_NAMES)
            object.__setattr__(self, "family", spelling)
        for option, owner in (("var_power", "tweedie"), ("shape", "negative_binomial"), ("reference", "multinomial")):
            if getattr(self, option) is not None and self.family != owner:
                raise InputError(f"{option} belongs to the {owner} family, not to {self.family}.")
        links = ("logit",) if self.has_classes else _FAMILIES[self.family].links
        if self.link is not None and self.link not in links:
            raise InputError(f"The {self.family} family has no link {self.link!r}. Choose from: {listed(links)}.")
        object.__setattr__(self, "link", self.link or links[0])

    @property
    def has_classes(self) -> bool:
        """Whether the response is a class, whatever its type."""
        return self.family == "multinomial"

    def law(self) -> Family:
        """The family with its link. A negative binomial whose size is to be estimated starts as the Poisson."""
        link = LINKS[str(self.link)]
        if self.family == "tweedie":
            power = _number("var_power", self.var_power)
            if not (power == 0 or 1 <= power < math.inf):
                raise InputError(f"var_power must be 0, or at least 1; it is {power:g}.")
            return _TWEEDIE_BY_POWER[int(power)](link) if power in _TWEEDIE_BY_POWER else Tweedie(link, power)
        if self.shape is not None:
            if not _number("shape", self.shape) > 0:
                raise InputError(f"shape must be positive; it is {self.shape}.")
            return NegativeBinomial(link, 1 / self.shape)
        return _FAMILIES[self.family](link)

    def build(
        self, rows: Rows, response: str, levels: tuple[Any, ...] | None, n_clusters: int = 0, rounding: float = 0.0
    ) -> Built:
        """Check the response against the family, and make the model. `levels` name a coded response."""
        if self.has_classes:
            return self._build_classes(rows, response, levels or (), n_clusters, rounding)
        family = self.law()
        notes = _level_notes(family, response, levels)
        if rows.whole is None or rows.whole.trials is not None:
            rows = rows.map(partial(_as_proportion, family, response))
        totals = rows.reduce(tally, Tally.merge)
        _check_range(family, response, totals)
        if family.is_discrete and family.has_law and totals.fractional_counts:
            notes.append(f"{response} does not give whole counts, so the log-likelihood is only nominal.")
        if self.family == "negative_binomial" and self.shape is None:
            model: Glm = NegativeBinomialGlm(family.link, rows, totals, n_clusters, rounding)
        else:
            kind = WalledGlm if is_walled(family) else VanishingGlm if can_vanish(family) else Glm
            model = kind(family, rows, totals, n_clusters, rounding)
        return Built(model, self.title, None, notes)

    @property
    def title(self) -> str:
        name = f"{self.family.replace('_', ' ').capitalize()} regression"
        power = "" if self.var_power is None else f", power {self.var_power:g}"
        return name if self.has_classes else f"{name}{power}, {self.link} link"

    def _build_classes(
        self, rows: Rows, response: str, levels: tuple[Any, ...], n_clusters: int, rounding: float
    ) -> Built:
        if len(levels) < 2:
            raise InputError(f"A multinomial response needs at least two classes, but {response} has {len(levels)}.")
        check_limit(f"classes in {response}", len(levels), MAX_CLASSES, "Is it a measurement rather than a class?")
        check_limit("coefficients", (len(levels) - 1) * rows.shape[1], MAX_COEFFICIENTS)
        spellings = [str(level) for level in levels]
        if self.reference is None or self.reference in levels:
            baseline = 0 if self.reference is None else levels.index(self.reference)
        elif str(self.reference) in spellings:
            baseline = spellings.index(str(self.reference))
        else:
            raise unknown(f"class of {response} called", self.reference, levels)
        order = [baseline, *(code for code in range(len(levels)) if code != baseline)]
        rows = rows.map(partial(_recoded, np.argsort(order).astype(float)))
        model = Multinomial(len(levels), rows, rows.reduce(tally, Tally.merge), n_clusters, rounding)
        classes = tuple(levels[code] for code in order)
        return Built(model, self.title, classes, [f"Each class is compared with {response} = {classes[0]}."])


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise InputError(f"This family needs a number for {name}, such as {name}=1.5; it is {value!r}.")
    return float(value)


def _level_notes(family: Family, response: str, levels: tuple[Any, ...] | None) -> list[str]:
    if levels is None:
        return []
    if family.support != (0, 1) and not all(isinstance(level, bool | np.bool_) for level in levels):
        raise InputError(
            f"The {family.name} family needs numbers, but {response} holds labels ({listed(levels)}). "
            f"Use the {'binomial' if len(levels) == 2 else 'multinomial'} family."
        )
    if len(levels) != 2:
        advice = " Use the multinomial family." if len(levels) > 2 else ""
        raise InputError(
            f"A binomial response has two levels, but {response} has {len(levels)}: {listed(levels)}.{advice}"
        )
    return [f"The model is for the chance that {response} is {levels[1]}, rather than {levels[0]}."]


def _as_proportion(family: Family, response: str, block: Block) -> Block:
    if block.trials is None:
        return block
    if family.support != (0, 1):
        raise InputError(f"Trials belong to the binomial families. For a {family.name} rate, give exposure.")
    outside = (block.y < 0) | (block.y > block.trials)
    if outside.any():
        row = outside.argmax()
        raise InputError(
            f"{response} counts successes, so it must lie between 0 and the trials, "
            f"but one row has {block.y[row]:g} of {block.trials[row]:g}."
        )
    return block._replace(y=block.y / block.trials)


def _recoded(codes: Array, block: Block) -> Block:
    if block.offset is not None or block.trials is not None:
        raise InputError("The multinomial family takes no offset, exposure or trials. Give counts as freq_weights.")
    return block._replace(y=codes[block.y.astype(np.intp)])


def _check_range(family: Family, response: str, totals: Tally) -> None:
    if not totals.n:
        raise InputError("There are no rows to fit.")
    size = max(-totals.lowest, totals.highest)
    if size and not 1e-100 < size < 1e100:
        raise InputError(f"{response} reaches {size:g}, which is too extreme to compute with. Change its unit.")
    low, high = family.support
    if totals.lowest < low or (totals.lowest == low and not family.includes_edges) or totals.highest > high:
        culprit = totals.highest if totals.highest > high else totals.lowest
        rule = "between 0 and 1" if high == 1 else "zero or more" if family.includes_edges else "positive"
        advice = " For counts of successes, give trials." if culprit > high else ""
        raise InputError(f"In the {family.name} family {response} must be {rule}, but it holds {culprit:g}.{advice}")
