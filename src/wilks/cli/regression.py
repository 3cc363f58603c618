"""`wilks test`."""

from typing import Annotated

from typer import Option

from wilks.cli import options
from wilks.cli.output import Csv, Output, Plot, Report


def test(
    file: options.File,
    formula: options.Formula,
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
    hypothesis: Annotated[
        list[str] | None, Option(help='Test this instead of each term, such as "a = 2*b". May be repeated.')
    ] = None,
    type: Annotated[str, Option(help="The type of the term table: 2 or 3.")] = "2",
    calibration: Annotated[str, Option(help="auto, asymptotic, bootstrap or robust.")] = "auto",
    n_resamples: Annotated[int, Option(help="The most resamples to draw.")] = 9999,
    rng: options.Rng = 0,
    confint: Annotated[str | None, Option(metavar="TEST", help="Add intervals: lr, rao, wald or auto.")] = None,
    level: Annotated[float, Option(help="The level of intervals.")] = 0.95,
    predict: Annotated[str | None, Option(metavar="FILE", help="Add means for this table's rows.")] = None,
    residuals: Annotated[
        str | None, Option(metavar="KIND", help="Add residuals: response, pearson or deviance.")
    ] = None,
    json: options.Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Fit a regression, and give the Rao, Wald and likelihood-ratio tests with the p-value to report."""
    from wilks.api.analysis import analyse
    from wilks.api.regression import glm
    from wilks.inference.calibration import Settings

    output = Output(json, csv, plot, report, file, predict)
    settings = Settings.checked(calibration, n_resamples, rng)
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
    result = analyse(fit, hypothesis or [], type, settings, confint, level, predict, residuals)
    output.deliver(result)
