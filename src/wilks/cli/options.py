"""Arguments and options that several commands share. They carry the names of the keywords in Python."""

from typing import Annotated

from typer import Argument, Option

_FAMILIES = (
    "gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie, quasibinomial, quasipoisson "
    "or multinomial."
)

File = Annotated[str, Argument(metavar="FILE", help="A table, or a folder of them; - reads standard input.")]
Formula = Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + group".')]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
Family = Annotated[str, Option(help=_FAMILIES)]
Link = Annotated[str | None, Option(help="By R's name, and by default as in R.")]
Trials = Annotated[str | None, Option(metavar="COLUMN", help="The trials, if the response counts successes.")]
Exposure = Annotated[str | None, Option(metavar="COLUMN", help="Its logarithm is added to the linear predictor.")]
Offset = Annotated[str | None, Option(metavar="COLUMN", help="It is added to the linear predictor.")]
VarWeights = Annotated[str | None, Option(metavar="COLUMN", help="Precisions, as R's weights.")]
FreqWeights = Annotated[str | None, Option(metavar="COLUMN", help="Repeat counts.")]
Cluster = Annotated[str | None, Option(metavar="COLUMN", help="Labels of independent groups of rows.")]
Robust = Annotated[str | None, Option(help="HC0, HC1, HC2 or HC3.")]
Information = Annotated[str, Option(help="expected or observed.")]
VarPower = Annotated[float | None, Option(help="The Tweedie variance is the mean to this power.")]
Shape = Annotated[float | None, Option(help="A fixed negative binomial size.")]
Reference = Annotated[str | None, Option(help="The multinomial baseline class.")]
Rng = Annotated[int, Option(help="The seed for simulation.")]
Json = Annotated[bool, Option("--json", help="Print strict JSON alone.")]
