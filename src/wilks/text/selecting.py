"""Searches over sub-models and over lags, as tables and plain sentences."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from wilks.inference.estimate import Estimate
from wilks.numerics.types import Array
from wilks.text.document import Table, number
from wilks.text.fit import summary

AFTER_SELECTION = (
    "P-values after selection are too small, and intervals too narrow: the data that chose the terms cannot also "
    "test them. Test in the whole model, or on new data."
)
CHOSEN = "These terms were selected on the same data, so their p-values are too small."
_CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "hq": "HQ", "tic": "TIC"}
_MOST_ROWS_PRINTED = 40


def joined(terms: Sequence[str]) -> str:
    return " + ".join(terms) or "(none)"


def search_notes(estimate: Estimate, loglik: float, n_failed: int) -> list[str]:
    sentences = []
    if not estimate.model.is_likelihood:
        sentences.append("Twice the loss stands for -2 log-likelihood.")
    elif math.isnan(loglik):
        sentences.append("The deviance over the whole model's dispersion stands for -2 log-likelihood, as in QAIC.")
    if estimate.model.n_clusters:
        sentences.append("The criteria take rows as independent. With clusters they keep too many terms.")
    if n_failed:
        sentences.append(f"{n_failed:,} fits did not converge, and those models were passed over.")
    return sentences


def selection_section(figures: Mapping[str, Any]) -> list[str | Table]:
    criterion, lines = figures["criterion"], figures["table"]
    labels = [joined(line["terms"]) for line in lines]
    if figures["search"] != "exact":
        labels = ["start", *(_change(*pair) for pair in pairwise(lines))]
    rows = [
        [label, str(line["k"]), _figure(line["loglik"]), _figure(line[criterion]), _figure(line["delta"])]
        for label, line in zip(labels, lines, strict=True)
    ]
    hidden, best = len(rows) - _MOST_ROWS_PRINTED, figures["best"]
    return [
        f"{figures['search'].capitalize()} search by {_CRITERIA[criterion]} within {figures['formula']}",
        f"Best: {joined(figures['terms'])}. Fits made: {figures['n_fitted']:,}.",
        Table(
            [
                "terms" if figures["search"] == "exact" else "step",
                "k",
                "log-likelihood",
                _CRITERIA[criterion],
                "excess",
            ],
            rows[:_MOST_ROWS_PRINTED],
        ),
        *[f"{hidden:,} more models are in table."] * (hidden > 0),
        *(summary(best | {"notes": [note for note in best["notes"] if note != CHOSEN]}) if best else []),
        *figures["notes"],
    ]


def _change(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    added = [f"+ {term}" for term in after["terms"] if term not in before["terms"]]
    return " ".join(added + [f"- {term}" for term in before["terms"] if term not in after["terms"]])


def _figure(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e12 else number(value)


def lag_notes(order: int, loglik: Array, n_lost: int) -> list[str]:
    sentences = [f"Left out {n_lost:,} times at which the value or a lag is missing."] * (n_lost > 0)
    if loglik[order] == math.inf:
        sentences.append(f"From order {order} the past predicts the series, or a combination of them, exactly.")
    elif 0 < order == len(loglik) - 1:
        sentences.append("The highest order tried is the best, so a higher max_order may do better.")
    return sentences


def lag_section(figures: Mapping[str, Any]) -> list[str | Table]:
    table, orders, chosen = figures["table"], figures["orders"], figures["order"]
    first = max(min(chosen - _MOST_ROWS_PRINTED // 2, len(table["k"]) - _MOST_ROWS_PRINTED), 0)
    rows = [
        [
            str(order),
            _figure(table["loglik"][order]),
            *(_figure(table[name][order]) + ("*" if order == best else " ") for name, best in orders.items()),
        ]
        for order in range(len(table["k"]))[first : first + _MOST_ROWS_PRINTED]
    ]
    kind = "Autoregression" if figures["n_series"] == 1 else f"Autoregression of {figures['n_series']} series"
    return [
        f"{kind}: order {chosen} by {_CRITERIA[figures['criterion']]}, on {figures['n']:,} times.",
        Table(["order", "log-likelihood", *(f"{_CRITERIA[name]} " for name in orders)], rows),
        " ".join(["A star marks each criterion's choice.", *figures["notes"]]),
    ]
