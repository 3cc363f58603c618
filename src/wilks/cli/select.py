"""`wilks select`."""

from typing import Annotated

from typer import Option

from wilks.cli import options
from wilks.cli.output import Output


def select(
    file: options.File,
    formula: options.Formula,
    *,
    criterion: Annotated[str, Option(help="aic, aicc, bic, hq or tic.")] = "bic",
    search: Annotated[str, Option(help="auto, exact, stepwise, backward, forward or nested.")] = "auto",
    keep: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term that every model has. May be repeated.")
    ] = None,
    top: Annotated[int, Option(help="How many models an exact search lists.")] = 10,
    model: options.Regression,
    output: Output,
) -> None:
    """Search a regression's sub-models for the one that an information criterion prefers."""

    output.check(file)
    output.deliver(model.fit(formula, file).select(criterion, search=search, keep=keep or (), top=top))
