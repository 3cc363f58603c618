"""A plan and its power, as tables and plain sentences."""

import math
from collections.abc import Mapping
from typing import Any

from wilks.inference.comparison import TESTS
from wilks.inference.estimate import Estimate
from wilks.models.population import Population
from wilks.text.document import Table, number
from wilks.text.fit import TEST_NAMES

METHODS = {
    "auto": "Power is from each test's own mean and variance or, where events or rows are too few for that, from "
    "simulated studies, with its standard error in brackets.",
    "schur": "Power is from Lemma A.2, which holds for small effects in large samples.",
    "simulate": "Power is the share of simulated studies that reject, with its standard error in brackets.",
}


def assumptions(population: Population | None) -> list[str]:
    if population is None:
        return []
    sentences = [f"Covariates are distributed as in a table of {len(population.table.y):,} distinct rows."]
    if population.exemplary.estimates_dispersion:
        sentences.append(f"The true dispersion is {population.dispersion:.4g}, and the study estimates it.")
    if population.shapes:
        size = 1 / population.shapes[0] if population.shapes[0] else math.inf
        sentences.append(f"The true size is {size:.4g}, and the study estimates it.")
    return sentences


def pilot_notes(estimate: Estimate) -> list[str]:
    model, optimum, df = estimate.model, estimate.optimum, estimate.df_resid
    if model.estimates_dispersion or not model.can_vary_more or df <= 0:
        return []
    ratio = float(optimum.model.pearson(optimum.theta[None])[0]) / df
    if not ratio > 1 + 3 * math.sqrt(2 / df):
        return []
    return [
        f"The pilot varies {ratio:.2g} times as much as its family allows, so a valid test will need about that "
        "multiple of n. Plan from a fit with a quasi family or with robust."
    ]


def plan_section(figures: Mapping[str, Any]) -> list[str | Table]:
    rows = [[name, number(value), number(figures["unit_se"][name])] for name, value in figures["coef"].items()]
    heading = f"Plan. {figures['model']}: {figures['formula']}"
    notes = [" ".join(figures["notes"])] if figures["notes"] else []
    return [heading, Table(["", "true value", "std. error x sqrt(n)"], rows), *notes]


def power_section(figures: Mapping[str, Any]) -> list[str | Table]:
    def power(line: Mapping[str, float], test: str) -> str:
        se = line.get(f"se_{test}", math.nan)
        return f"{line[test]:.3f}" + ("" if math.isnan(se) else f" ({se:.3f})")

    heading = f"Test of {figures['hypothesis']}, on {figures['df']} df at level {figures['alpha']:g}."
    if needed := figures["sample_size"]:
        sizes = ", ".join(f"{needed[test]:,} for {TEST_NAMES[test]}" for test in TESTS)
        heading += f" A power of {100 * figures['target']:g}% needs n = {sizes}."
    rows = [
        [f"{line['n']:,}", number(line["noncentrality"]), *(power(line, test) for test in TESTS)]
        for line in figures["power"]
    ]
    return [heading, Table(["n", "noncentrality", *(f"power, {TEST_NAMES[test]}" for test in TESTS)], rows)]
