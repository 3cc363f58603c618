"""`wilks scan`."""

from typing import Annotated, Any

from typer import Option

from wilks.cli import options
from wilks.cli.output import Csv, Output, Plot, Report

_CANDIDATES = "A table, .npy or sparse .npz file with a row for each of FILE's. By default, FILE's other columns."


def scan(
    file: options.File,
    formula: options.Formula,
    candidates: Annotated[str | None, Option(metavar="FILE", help=_CANDIDATES)] = None,
    columns: Annotated[str | None, Option(metavar="A,B,...", help="The columns of a table to scan.")] = None,
    missing: Annotated[float | None, Option(help="A number that marks a missing value, such as -9.")] = None,
    threshold: Annotated[
        float | None, Option(help="A p-value, such as 5e-8. Refit where the LR bracket straddles it.")
    ] = None,
    top: Annotated[int, Option(min=0, help="How many candidates to print. --json and --csv give them all.")] = 20,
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
    """Test each of very many candidate columns, added alone to one regression."""
    from wilks.api.regression import glm, row_options
    from wilks.api.scanning import scan_files

    output = Output(json, csv, plot, report, file, candidates)
    by_row = row_options(trials, exposure, offset, var_weights, freq_weights, cluster)
    model: dict[str, Any] = {"family": family, "link": link, "var_power": var_power, "shape": shape}
    fit = glm(
        formula, file, robust=robust, information=information, reference=reference, sheet=sheet, **model, **by_row
    )
    chosen = None if columns is None else [name.strip() for name in columns.split(",")]
    output.deliver(scan_files(fit, file, sheet, by_row.values(), candidates, chosen, missing, threshold, top))
