"""The poster's constants and joint regions, in words."""

from typing import Any

from wilks.inference.estimate import Estimate
from wilks.text.document import Document, Table, number

_MEANINGS = {
    "R": "self-concordance constant of a row's loss",
    "nu": "its order",
    "lambda_min": "least eigenvalue of the mean Hessian",
    "hessian_error": "the Hessian's relative error, at 95%",
    "critical_n": "the poster's sample size, up to a constant factor",
}
_SOURCES = {
    "bound": "the Dikin ellipsoid of the estimation bound, which does not rely on the model being right",
    "lr": "the values that the likelihood-ratio test does not reject",
    "rao": "the values that Rao's test does not reject",
    "wald": "the values that Wald's test does not reject",
}


def geometry_notes(estimate: Estimate) -> tuple[str, ...]:
    """Why the theory does not apply, if it does not."""
    model, optimum, notes = estimate.model, estimate.optimum, []
    if model.concordance is None and not model.is_quadratic:
        notes.append(
            "This loss is outside the theory: it is not known to be generalised self-concordant, "
            "so it has no R, nu or critical sample size."
        )
    if not model.has_units:
        notes.append("The Hessian's error needs each row's own Hessian, which this model does not give.")
    if optimum.flat is not None:
        notes.append("The Hessian is singular at this fit, as some estimate is infinite or not identified.")
    elif not optimum.is_regular:
        notes.append("The fit is not an interior minimum, which the theory needs.")
    return tuple(notes)


def geometry_section(figures: dict[str, Any]) -> Document:
    rows = [(name, number(figures[name]), meaning) for name, meaning in _MEANINGS.items()]
    table = Table(("", "value", ""), rows, left=(2,))
    return [f"The geometry of the loss at the estimate, from {figures['n']:,.0f} rows", table, *figures["notes"]]


def region_section(figures: dict[str, Any]) -> Document:
    columns = [column for column in ("centre", "lower", "upper") if column in figures]
    rows = [(name, *(number(figures[column][name]) for column in columns)) for name in figures["centre"]]
    title = f"A {100 * figures['level']:g}% joint confidence region: {_SOURCES[figures['test']]}."
    extent = [f"Its squared radius is {number(figures['radius'])}; lower and upper are how far it reaches."]
    return [title, Table(("", *columns), rows), *(extent if "lower" in figures else [])]
