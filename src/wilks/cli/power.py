"""`wilks power`."""

import re
from typing import Annotated

from typer import Argument, Option

from wilks.cli import options
from wilks.cli.output import Output
from wilks.errors import InputError


def power(
    file: Annotated[str, Argument(metavar="FILE", help="Covariate rows that stand for the population, or a pilot.")],
    formula: options.Formula,
    *,
    hypothesis: Annotated[
        list[str] | None, Option(help="A term or an equation. May be repeated. By default, each term.")
    ] = None,
    coef: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE,...", help="The true coefficients. Without them, FILE is fitted as a pilot."),
    ] = None,
    pilot: Annotated[bool, Option("--pilot", help="Fit FILE, and let --coef replace some estimates.")] = False,
    n: Annotated[list[str] | None, Option("--n", metavar="N,...", help="Give the power at these sample sizes.")] = None,
    power: Annotated[float, Option(help="Without --n, find the sample size for this power.")] = 0.8,
    alpha: Annotated[float, Option(help="The level of the tests.")] = 0.05,
    method: Annotated[str, Option(help="auto, schur (Lemma A.2) or simulate.")] = "auto",
    n_simulations: Annotated[int, Option(help="The number of studies to simulate.")] = 10_000,
    rng: options.Rng = 0,
    model: options.Model,
    dispersion: Annotated[float | None, Option(help="The true dispersion: the gaussian's variance.")] = None,
    output: Output,
) -> None:
    """Find the power of the three tests, or the sample size that they need."""
    from wilks.api.planning import plan
    from wilks.api.planning_result import PowerAnalysis

    output.check(file)
    truth = _coefficients(coef) if coef else None
    sizes = [_number("--n", size) for text in n for size in text.split(",")] if n else None
    if pilot or truth is None:
        planned = model.fit(formula, file).plan(truth, dispersion=dispersion)
    elif model.cluster or model.robust:
        raise InputError("--cluster and --robust need responses to measure the variance from. Add --pilot.")
    else:
        given = {name: value for name, value in vars(model).items() if value is not None}
        planned = plan(formula, file, truth, dispersion=dispersion, **given)
    tables = [
        planned.table(each, sizes, power=power, alpha=alpha, method=method, n_simulations=n_simulations, rng=rng)
        for each in hypothesis or planned._default_hypotheses(nonzero=sizes is None)
    ]
    output.deliver(PowerAnalysis(planned, tables))


def _coefficients(texts: list[str]) -> dict[str, float]:
    """Names may hold commas and equals signs, as in `bs(x, df=3)[1]`, so a pair ends only at a number."""
    pairs: dict[str, float] = {}
    for text in texts:
        *parts, rest = re.split(r"=\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:,(?![^(]*\))|$)", text)
        if rest.strip() or not parts:
            raise InputError(f'Write --coef as "Intercept=-2, x=0.5", not {text!r:.200}.')
        pairs |= {name.strip(): _number("--coef", value) for name, value in zip(parts[::2], parts[1::2], strict=True)}
    return pairs


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs numbers, not {text!r:.100}.") from None
