"""What the user should know of how the data were read, and text that is surely not meant as a factor."""

import re
from collections import Counter
from collections.abc import Iterator

from wilks.data.columns import DATE_TEXT, MISSING_MARKS, Labels, python_values
from wilks.data.formula.survey import Survey
from wilks.data.formula.terms import Formula
from wilks.data.regression import uncounted_note
from wilks.errors import InputError, listed

_MOST_PLAIN_LEVELS = 10  # Up to here, text that looks like numbers or dates is taken to be labels.
_NUMBER = r"\s*[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\s*"
_AMOUNT = r"\s*-?([$£€¥]?) ?[-+]?\d[\d.,]*\s*([^\d\s.,]{0,6})\s*"


def reading_notes(formula: Formula, survey: Survey) -> tuple[str, ...]:
    """Say what was dropped or converted, and refuse data that leave nothing to fit."""
    lacking = listed(f"{name} ({count:,})" for name, count in survey.missing.items())
    if not survey.n_rows:
        cause = f"each has a missing value, in {lacking}" if not survey.n_complete else "each has zero weight"
        raise InputError(f"No rows are left to fit: {cause}." if survey.n_read else "The table has no rows.")
    notes = []
    if dropped := survey.n_read - survey.n_complete:
        notes.append(f"Dropped {dropped:,} of {survey.n_read:,} rows with missing values in {lacking}.")
    if uncounted := survey.n_complete - survey.n_rows:
        notes.append(uncounted_note(uncounted))
    for label, (_, root) in formula.variables.items():
        kind = survey.kinds[label]
        if kind.name in ("dates", "durations"):
            notes.append(f"{label} is counted in days{' since 1970-01-01' * (kind.name == 'dates')}.")
        elif kind.labels is not None:
            notes += _factor_notes(label, kind.labels, is_bare=root.kind == "name")
    return tuple(notes)


def _factor_notes(label: str, labels: Labels, *, is_bare: bool) -> Iterator[str]:
    if len(labels.levels) == 1:
        yield f"{label} has only one level, {python_values(labels.levels)[0]!r}, so it has no effect."
        return
    if labels.declared or not isinstance(labels.levels[0], str):
        return
    levels = labels.levels[:: max(len(labels.levels) // 5000, 1)].tolist()
    if is_bare and (note := _check_text(label, levels)):
        yield note
    spellings: dict[str, str] = {}
    for level in levels:
        if level in MISSING_MARKS or not level.strip():
            yield f"{label} has a level {level!r}, which is taken as a label and not as a missing value."
        if (other := spellings.setdefault(level.strip().casefold(), level)) != level:
            yield f"{label} has levels that differ only in case or spaces, such as {other!r:.60} and {level!r:.60}."
            return


def _check_text(name: str, levels: list[str]) -> str | None:
    """Refuse a text column that is surely meant as numbers or dates, or return a note if it may be."""
    if len(levels) <= _MOST_PLAIN_LEVELS:
        return None
    shown = levels[:: max(len(levels) // 100, 1)]
    written = name if name.replace(".", "_").isidentifier() else f"`{name}`"
    way_out = f"or write C({written}) for a factor."
    if 2 * sum(bool(re.fullmatch(DATE_TEXT, level.strip())) for level in shown) > len(shown):
        raise InputError(f"{name} holds dates as text, such as {shown[1]!r}. Convert it to dates, {way_out}")
    units = Counter("".join(found.groups()) for level in shown if (found := re.fullmatch(_AMOUNT, level)))
    for unit, count in units.items():
        if unit and 2 * count > len(shown):
            raise InputError(f"{name} holds numbers with the unit {unit!r}. Remove the unit, {way_out}")
    if 2 * sum(bool(re.fullmatch(_NUMBER, level)) for level in shown) <= len(shown):
        return None
    stray = next((level for level in levels if not re.fullmatch(_NUMBER, level)), None)
    if stray is not None:
        raise InputError(f"{name} holds numbers, but also {stray!r:.60}. Correct it, {way_out}")
    return f"{name} is text, so it is a factor. For a slope, write as.numeric({written})."
