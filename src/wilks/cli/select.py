"""`wilks select`."""

from typing import Annotated

from typer import Option

from wilks.cli import options
from wilks.cli.output import Csv, Output, Plot, Report


def select(
    file: options.File,
    formula: options.Formula,
    criterion: Annotated[str, Option(help="aic, aicc, bic, hq or tic.")] = "bic",
    search: Annotated[str, Option(help="auto, exact, stepwise, backward, forward or nested.")] = "auto",
    keep: Annotated[
        list[str] | None, Option(metavar="TERM", help="A term that every model has. May be repeated.")
    ] = None,
    top: Annotated[int, Option(help="How many models an exact search lists.")] = 10,
    family: options.Family = "gaussian",
    link: options.Link = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    offset: options.Offset = None,
    var_weights: options.VarWeights = None,
    freq_weights: options.FreqWeights = None,
    cluster: options.Cluster = None,
    robust: options.Robust = None,
    information: options.Information = "expected",
    var_power: options.VarPower = None,
    shape: options.Shape = None,
    reference: options.Reference = None,
    sheet: options.Sheet = None,
    json: options.Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Search a regression's sub-models for the one that an information criterion prefers."""
    from wilks.api.regression import glm

    output = Output(json, csv, plot, report, file)
    fit = glm(
        formula,
        file,
        family=family,
        link=link,
        trials=trials,
        exposure=exposure,
        offset=offset,
        var_weights=var_weights,
        freq_weights=freq_weights,
        cluster=cluster,
        robust=robust,
        information=information,
        var_power=var_power,
        shape=shape,
        reference=reference,
        sheet=sheet,
    )
    result = fit.select(criterion, search=search, keep=keep or (), top=top)
    output.deliver(result)
