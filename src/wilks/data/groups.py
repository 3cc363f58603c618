"""Rows that belong to groups: who is in which, which one was chosen, and what holds for a group as a whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wilks.data.columns import as_labels, python_values
from wilks.data.formula.frames import complete_rows
from wilks.data.formula.inputs import fetch, open_source, option_expressions
from wilks.data.regression import RegressionData
from wilks.errors import InputError, listed
from wilks.numerics.blocks import Block
from wilks.numerics.types import Array

_ROUNDING = 8 * np.finfo(float).eps


class Groups(NamedTuple):
    """The groups that say something, in order of their codes. Entries are positions among the rows."""

    chosen: Array
    others: Array  # Group by group.
    counts: Array  # Of the others.
    notes: tuple[str, ...]

    def differences(self, values: Array) -> Array:
        """The other rows less the chosen one. A column that differs only by rounding does not differ."""
        chosen = values.take(self.chosen, axis=0)
        gaps = values.take(self.others, axis=0)
        gaps -= chosen.repeat(self.counts, axis=0)
        if gaps.ndim == 2:
            spread, size = (np.einsum("ij,ij->j", part, part) / len(part) for part in (gaps, chosen))
            gaps[:, (spread <= _ROUNDING**2 * size) & np.isfinite(spread)] = 0
        return gaps

    def shared(self, name: str, values: Array | None) -> Array | None:
        """Each group's value of something that its rows must agree on."""
        if values is None:
            return None
        differing = np.flatnonzero(self.differences(values))
        if len(differing):
            raise InputError(f"{name} must be the same for all rows of a group, but differs within some.")
        return values[self.chosen]


def label_codes(option: str, value: Any, table: Any, sheet: Any = None) -> Array:
    """A code for each row's label, and -1 where it is missing. `value` is a column's name or an array."""
    options = {option: value}
    name = option_expressions(options)[option].label
    chunk = fetch(open_source(table, [name] * isinstance(value, str), sheet), [], options, [name])
    frame = complete_rows(chunk._replace(columns={name: chunk.columns[name]}))
    codes = np.full(chunk.n_rows, -1)
    codes[slice(None) if frame.positions is None else frame.positions] = as_labels(frame.columns[name]).codes
    return codes


def find_groups(data: RegressionData, block: Block, usable: Array | None = None) -> Groups:
    """Sort the rows into groups, which were read as clusters. Groups with a row that is not `usable` are left out."""
    assert block.cluster is not None and data.cluster_labels is not None
    codes, labels, is_chosen = block.cluster, data.cluster_labels, _chosen(data, block.y)
    sizes, taken = np.bincount(codes, minlength=len(labels)), np.bincount(codes[is_chosen], minlength=len(labels))
    several = (taken > 1) & (taken < sizes)
    if several.any():
        raise InputError(
            f"Each group must have one chosen row, but {_named(several, labels)} several. "
            "Drop such groups, or give each choice a group of its own."
        )
    reasons = {"no chosen row": taken == 0, "no row that was not chosen": taken == sizes}
    if usable is not None:
        reasons["a row with no cluster"] = np.bincount(codes[~usable], minlength=len(labels)) > 0
    kept = ~np.logical_or.reduce(list(reasons.values()))
    if not kept.any():
        raise InputError(f"No group is left to fit: {'; '.join(_left_out(reasons, labels))}.")
    order = np.argsort(codes, kind="stable")
    order = order if kept.all() else order[kept[codes[order]]]
    notes = [f"Left out, as {reason}." for reason in _left_out(reasons, labels)]
    if data.levels not in (None, (False, True)):
        notes.append(f"The chosen row is the one where {data.response} is {data.levels[-1]!r}.")
    return Groups(order[is_chosen[order]], order[~is_chosen[order]], sizes[kept] - 1, tuple(notes))


def _chosen(data: RegressionData, y: Array) -> Array:
    rule = f"{data.response} must mark the chosen row with 1, True or the later of two labels"
    if data.levels is not None and len(data.levels) != 2:
        raise InputError(f"{rule}, but has the levels {listed(data.levels)}.")
    odd = y[(y != 0) & (y != 1)]
    if len(odd):
        raise InputError(f"{rule}, but holds {odd[0]:g}.")
    return y == 1


def _left_out(reasons: dict[str, Array], labels: Array) -> Iterator[str]:
    return (f"{_named(groups, labels)} {reason}" for reason, groups in reasons.items() if groups.any())


def _named(groups: Array, labels: Array) -> str:
    """Such as "group 7 has" or "2 groups (7, 9) have"."""
    names = python_values(labels[groups])
    return f"group {names[0]} has" if len(names) == 1 else f"{len(names):,} groups ({listed(names)}) have"
