"""What must be known of all the rows before any is coded: each variable's kind and levels, and what was dropped."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import Labels, python_values
from wilks.data.formula.contrasts import level_position, reduced_coding
from wilks.data.formula.frames import Variable
from wilks.data.formula.scope import blaming
from wilks.data.formula.structure import Coding
from wilks.data.formula.transforms import Basis
from wilks.errors import InputError
from wilks.numerics.limits import MAX_COEFFICIENTS
from wilks.numerics.types import Array

# Keys beside the variables' labels, which cannot clash with them: no label holds a backtick at its start.
RESPONSE, CLUSTER = "`the response`", "`cluster`"


class Kind(NamedTuple):
    """A variable as some rows show it. A factor has `labels`, with the levels in use and no codes."""

    name: str
    endings: list[str]
    labels: Labels | None = None
    order: Array | None = None  # All declared levels, used or not.


def check_levels(label: str, labels: Labels | None) -> None:
    """Refuse an identifier used as a factor, as soon as some rows show it."""
    if labels is not None and label != CLUSTER and len(labels.levels) > MAX_COEFFICIENTS:
        raise InputError(
            f"Too many levels in a factor: at least {len(labels.levels):,}, and the limit is {MAX_COEFFICIENTS:,}. "
            f"Is {label.strip('`'):.200} an identifier? For grouped rows, give it as `cluster`."
        )


def kind_of(values: Variable, declared: Any = None) -> Kind:
    if isinstance(values, Labels):
        order = declared.levels if values.declared and declared is not None else None
        return Kind("labels", [], replace(values, codes=values.codes[:0].copy()), order)
    if isinstance(values, Basis):
        return Kind("numbers", [f"[{values.first + at}]" for at in range(len(values.values))])
    return Kind({"b": "booleans", "M": "dates", "m": "durations"}.get(values.dtype.kind, "numbers"), [""])


class Survey(NamedTuple):
    n_read: int
    n_complete: int
    n_rows: int
    missing: Counter[str]
    kinds: dict[Any, Kind]


def merge_surveys(left: Survey, right: Survey) -> Survey:
    kinds = left.kinds | right.kinds
    for key in left.kinds.keys() & right.kinds.keys():
        kinds[key] = kind = _merge_kinds(key, left.kinds[key], right.kinds[key])
        check_levels(key, kind.labels)
    counts = (left.n_read + right.n_read, left.n_complete + right.n_complete, left.n_rows + right.n_rows)
    return Survey(*counts, left.missing + right.missing, kinds)


def _merge_kinds(label: Any, left: Kind, right: Kind) -> Kind:
    import pandas as pd

    if left.name != right.name:
        raise InputError(f"{label} holds {left.name} in one part of the data, and {right.name} in another.")
    if left.labels is None or right.labels is None:
        return left
    pair = (left.labels, right.labels)
    if left.order is None or right.order is None or not np.array_equal(left.order, right.order):
        # Parts that declare different levels were each given their own, so no order was meant.
        with blaming(str(label)):
            levels = _union(*(np.sort(item.levels) if item.declared else item.levels for item in pair))
        return Kind(left.name, [], replace(left.labels, levels=levels, declared=False))
    used = pd.Index(left.order).isin(np.concatenate([item.levels for item in pair]))
    return left._replace(labels=replace(left.labels, levels=left.order[used]))


def _union(known: Array, others: Array) -> Array:
    """Merge sorted levels without sorting them again, since there may be millions of clusters."""
    places = np.searchsorted(known, others)
    is_new = known.take(places, mode="clip") != others
    if not is_new.any():
        return known
    return np.insert(known.astype(np.result_type(known, others), copy=False), places[is_new], others[is_new])


def final_levels(label: str, labels: Labels) -> Array:
    """A factor's levels, with its baseline first."""
    if labels.baseline is None:
        return labels.levels
    with blaming(label):
        first = level_position(labels.baseline, python_values(labels.levels))
    return labels.levels[[first, *(at for at in range(len(labels.levels)) if at != first)]]


def coding_of(label: str, kind: Kind) -> Coding:
    if kind.labels is None:
        return Coding(kind.endings, is_boolean=kind.name == "booleans")
    levels = final_levels(label, kind.labels)
    names = python_values(levels)
    with blaming(label):
        matrix, endings = reduced_coding(kind.labels.contrast, names)
    return Coding(endings, levels, [f"[{name}]" for name in names], matrix)
