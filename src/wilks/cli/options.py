"""Arguments and options that several commands share. They carry the names of the keywords in Python."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from wilks.api.fit import Fit

_FAMILIES = (
    "gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie, quasibinomial, quasipoisson "
    "or multinomial."
)

File = Annotated[str, Argument(metavar="FILE", help="A table, or a folder of them; - reads standard input.")]
Formula = Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + group".')]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
Rng = Annotated[int, Option(help="The seed for simulation.")]


def _column(meaning: str) -> Any:
    return Option(metavar="COLUMN", help=meaning)


@dataclass
class Model:
    """The keywords of `glm` that a plan can use too."""

    family: Annotated[str, Option(help=_FAMILIES)] = "gaussian"
    link: Annotated[str | None, Option(help="By R's name, and by default as in R.")] = None
    trials: Annotated[str | None, _column("The trials, if the response counts successes.")] = None
    exposure: Annotated[str | None, _column("Its logarithm is added to the linear predictor.")] = None
    offset: Annotated[str | None, _column("It is added to the linear predictor.")] = None
    var_weights: Annotated[str | None, _column("Precisions, as R's weights.")] = None
    freq_weights: Annotated[str | None, _column("Repeat counts.")] = None
    cluster: Annotated[str | None, _column("Labels of independent groups of rows.")] = None
    robust: Annotated[str | None, Option(help="HC0, HC1, HC2 or HC3.")] = None
    var_power: Annotated[float | None, Option(help="The Tweedie variance is the mean to this power.")] = None
    shape: Annotated[float | None, Option(help="The negative binomial size, if it is known.")] = None
    reference: Annotated[str | None, Option(help="The multinomial baseline class.")] = None
    sheet: Sheet = None

    def fit(self, formula: str, file: str) -> "Fit":
        from wilks.api.regression import glm

        return glm(formula, file, **vars(self))


@dataclass
class Regression(Model):
    """The keywords of `glm`."""

    information: Annotated[str, Option(help="expected or observed.")] = "expected"


def comma_separated(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a parameter that is a dataclass as one option for each of its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: item.annotation for name, item in own.items() if is_dataclass(item.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**values: Any) -> None:
        built = {name: groups[name](**{field: values.pop(field) for field in members[name]}) for name in groups}
        command(**values, **built)

    flat = [item for name in own for item in members.get(name, {name: own[name]}).values()]
    run.__signature__ = inspect.Signature([item.replace(kind=item.KEYWORD_ONLY) for item in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {item.name: item.annotation for item in flat}
    return run
