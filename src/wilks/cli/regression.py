"""`wilks test`."""

from typing import Annotated

from typer import Option

from wilks.cli import options
from wilks.cli.output import Output


def test(
    file: options.File,
    formula: options.Formula,
    *,
    model: options.Regression,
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
    output: Output,
) -> None:
    """Fit a regression, and give the Rao, Wald and likelihood-ratio tests with the p-value to report."""
    from wilks.api.analysis import analyse
    from wilks.inference.calibration import Settings

    output.check(file, predict)
    settings = Settings.checked(calibration, n_resamples, rng)
    fit = model.fit(formula, file)
    output.deliver(analyse(fit, hypothesis or [], type, settings, confint, level, predict, residuals))
