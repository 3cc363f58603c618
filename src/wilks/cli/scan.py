"""`wilks scan`."""

from typing import Annotated

from typer import Option

from wilks.cli import options
from wilks.cli.output import Output

_CANDIDATES = "A table, .npy or sparse .npz file with a row for each of FILE's. By default, FILE's other columns."


def scan(
    file: options.File,
    formula: options.Formula,
    *,
    candidates: Annotated[str | None, Option(metavar="FILE", help=_CANDIDATES)] = None,
    columns: Annotated[str | None, Option(metavar="A,B,...", help="The columns of a table to scan.")] = None,
    missing: Annotated[float | None, Option(help="A number that marks a missing value, such as -9.")] = None,
    threshold: Annotated[
        float | None, Option(help="A p-value, such as 5e-8. Refit where the LR bracket straddles it.")
    ] = None,
    top: Annotated[int, Option(min=0, help="How many candidates to print. --json and --csv give them all.")] = 20,
    model: options.Regression,
    output: Output,
) -> None:
    """Test each of very many candidate columns, added alone to one regression."""
    from wilks.api.scanning import scan_files
    from wilks.data.regression import ROW_OPTIONS

    output.check(file, candidates)
    fit, chosen = model.fit(formula, file), options.comma_separated(columns)
    in_use = [getattr(model, option) for option in ROW_OPTIONS if getattr(model, option)]
    output.deliver(scan_files(fit, file, model.sheet, in_use, candidates, chosen, missing, threshold, top))
