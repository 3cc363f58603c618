"""What a column of text cells means: numbers, booleans, dates or labels. Where that is in doubt, it is an error."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wilks.data.columns import DATE_TEXT, MISSING_MARKS
from wilks.errors import InputError
from wilks.numerics.limits import MAX_COEFFICIENTS
from wilks.numerics.types import Array

_SIGN, _POWER, _GAP = "[-+\u2212]?", "([eE][-+]?[0-9]+)?", "[ '\u00a0\u2009\u202f\u2019]"
_LEAD = "[1-9][0-9]{0,2}"
_DIGITS = f"([0-9]+|{_LEAD}({_GAP}[0-9]{{3}})+)"
_DAY, _MONTH, _YEAR = "[0-3]?[0-9]", "(0?[1-9]|1[0-2])", "[12][0-9]{3}"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_TIME = "([ T][0-9]{1,2}:[0-9]{2}[0-9:.]*( ?([AP]M|Z|[-+][0-9:]+))?)?"
# A cell has the first form that fits it. In "point?" and "comma?", the mark may be a decimal or a thousands mark.
_FORMS = {
    "missing": "|".join(["", *map(re.escape, MISSING_MARKS)]),
    "long": f"{_SIGN}[0-9]{{19,}}",
    "whole": f"{_SIGN}{_DIGITS}",
    "point?": rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    "comma?": f"{_SIGN}{_LEAD},[0-9]{{3}}",
    "point": rf"{_SIGN}(({_DIGITS}\.[0-9]*|\.[0-9]+){_POWER}|{_LEAD}(,[0-9]{{3}})+(\.[0-9]*)?)",
    "comma": rf"{_SIGN}(({_DIGITS},[0-9]+|,[0-9]+){_POWER}|{_LEAD}(\.[0-9]{{3}})+(,[0-9]+)?)",
    "real": f"{_SIGN}([0-9]+{_POWER}|(?i:inf|infinity))",
    "boolean": "(?i:true|false)",
    "date": f"({_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|({_DAY}[- ]{_MONTH_NAME}|{_MONTH_NAME} {_DAY},)[- ]{_YEAR}){_TIME}",
    "either first": f"{_MONTH}[-/]{_MONTH}[-/]{_YEAR}{_TIME}",
    "day first": f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_TIME}",
    "month first": f"{_MONTH}[-/]{_DAY}[-/]{_YEAR}{_TIME}",
    "other date": DATE_TEXT,
    "word": "(?s:.*)",
}
_FRACTIONS = ("point?", "comma?", "point", "comma")
_NUMBERS = ("long", "whole", "real", *_FRACTIONS)
_DATES = ("date", "day first", "month first", "either first")
_ANY_FORM = re.compile("|".join(f"(?P<_{at}>{pattern})" for at, pattern in enumerate(_FORMS.values())), re.ASCII)
_TYPES = {"whole": pa.int64(), "point": pa.float64(), "comma": pa.float64(), "date": pa.timestamp("us")}
_MISSING = pa.array(["", *MISSING_MARKS])
_MOST_MATCHED_SINGLY = 300  # Arrow matches many cells faster, but compiles each pattern anew.
_INVISIBLE = str.maketrans("\u00a0\u202f\n", "   ", "\0\r\u200b\ufeff")


class Convention(NamedTuple):
    """What the rest of a file says about decimal marks."""

    mark: str | None = None  # "point" or "comma", if some cell shows it and none contradicts it.
    trusts_points: bool = True  # False where 1.234 may be a thousand, as in files cut by semicolons.


class Evidence(NamedTuple):
    """The forms of a column's cells, each with its first (row, text). That of several stretches of rows adds up."""

    counts: Counter[str]
    examples: dict[str, tuple[int, str]]
    words: dict[str, int]  # The first row of each label.
    n_rows: int

    def __add__(self, later: Any) -> "Evidence":
        examples = {form: (row + self.n_rows, text) for form, (row, text) in later.examples.items()} | self.examples
        words = self.words
        if len(words) <= MAX_COEFFICIENTS:
            words = {word: row + self.n_rows for word, row in later.words.items()} | words
        return Evidence(self.counts + later.counts, examples, words, self.n_rows + later.n_rows)

    def count(self, *forms: str) -> int:
        return sum(self.counts[form] for form in forms)

    def first(self, *forms: str) -> str:
        row, text = min(self.examples[form] for form in forms if form in self.examples)
        return f"row {row + 1:,} has {text!r:.60}"


def _form_of(cell: str) -> str:
    return [*_FORMS][int(_ANY_FORM.fullmatch(cell).lastgroup[1:])]  # type: ignore[union-attr, index]


def convention_of(cells: Iterable[str], delimiter: str) -> Convention:
    """Judge the decimal mark from some cells of all columns."""
    marked = [cell.strip() for cell in cells if "," in cell or "." in cell][:2000]
    signs = {"point": (".", ","), "comma": (",", ".")}
    marks = [
        form
        for form, (decimal, thousands) in signs.items()
        if any(_form_of(cell) == form for cell in marked if decimal in cell or cell.count(thousands) > 1)
    ]
    return Convention(marks[0] if len(marks) == 1 else None, delimiter != ";" and "comma" not in marks)


def _encoded(cells: Any) -> Any:
    return cells if pa.types.is_dictionary(cells.type) else cells.fill_null("").dictionary_encode()


def cleaned(text: str) -> str:
    """Text without the differences that cannot be seen."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


def _normalised(words: Any) -> list[str]:
    return list(map(cleaned, words.to_pylist()))


def _bare(cells: Any, mark: str = "point") -> Any:
    """Cells without spaces around them, with null for what is missing, and with `mark` as a decimal point."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    if mark == "comma":  # A point may mark thousands, so it must not pass for a number.
        return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells


def _plainly_read(cells: Any, form: str) -> Any:
    """The cells' values if all are plainly written in this form, which is quick, and otherwise None."""
    for prepare in (lambda cells: cells, partial(_bare, mark=form))[form == "comma" :]:
        with suppress(pa.ArrowInvalid):
            prepare(cells[:16]).cast(_TYPES[form])  # Failing is slow, so fail on a few.
            values = prepare(cells).cast(_TYPES[form])
            if form in _FRACTIONS and not np.fmax.reduce(np.abs(values.to_numpy(False)), initial=np.nan) < 1e18:
                return None  # Long identifiers, perhaps.
            return values
    return None


def _likely_forms(cells: Any, convention: Convention) -> list[str]:
    top = {_form_of((cell or "").strip()) for cell in cells[:4].to_pylist()} - {"missing"}
    if not top.issubset(_NUMBERS):
        return ["date"] if top == {"date"} else []
    fractions = [convention.mark or "point"] if convention.mark or convention.trusts_points else []
    return ["whole", *fractions] if top.isdisjoint(_FRACTIONS) else fractions


def draft(cells: Any, convention: Convention) -> tuple[Any, Evidence]:
    """Arrow strings as numbers or dates if they plainly are, and otherwise as codes; and the forms of the cells."""
    for form in _likely_forms(cells, convention):
        values = _plainly_read(cells, form)
        if values is not None and (filled := len(values) - values.null_count):
            row = int(values.is_valid().to_numpy(zero_copy_only=False).argmax()) if values.null_count else 0
            return values, Evidence(Counter({form: filled}), {form: (row, cells[row].as_py())}, {}, len(cells))
    encoded = _encoded(cells)
    return encoded, _examine(encoded)


def _forms_of(distinct: Any) -> Array:
    """Each cell's form, by its position in `_FORMS`."""
    if len(distinct) <= _MOST_MATCHED_SINGLY:
        return np.array([[*_FORMS].index(_form_of(cell)) for cell in distinct.to_pylist()], dtype=np.intp)
    forms, left = np.empty(len(distinct), dtype=np.intp), np.arange(len(distinct))
    for at, pattern in enumerate(_FORMS.values()):
        fits = pc.match_substring_regex(distinct, f"^({pattern})$").to_numpy(zero_copy_only=False)
        if fits.any():
            forms[left[fits]], left, distinct = at, left[~fits], distinct.filter(~fits)
    return forms


def _examine(encoded: Any) -> Evidence:
    distinct, codes = pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()
    forms, repeats = _forms_of(distinct), np.bincount(codes)
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct), dtype=codes.dtype))
    evidence = Evidence(Counter(), {}, {}, len(codes))
    for at, form in enumerate(_FORMS):
        chosen = np.flatnonzero(forms == at)
        if form in _DATES and len(chosen):
            exists = _dates(distinct.take(chosen), form).is_valid().to_numpy(zero_copy_only=False)
            forms[chosen[~exists]], chosen = [*_FORMS].index("other date"), chosen[exists]
        if len(chosen):
            rows, texts = first_rows[chosen].tolist(), distinct.take(chosen[:MAX_COEFFICIENTS])
            evidence.counts[form] = int(repeats[chosen].sum())
            evidence.examples[form] = (rows[0], texts[0].as_py())
            if form == "word":
                evidence.words.update(zip(_normalised(texts), rows, strict=False))
    return evidence


def decide(name: str, evidence: Evidence, convention: Convention, *, strict: bool) -> str:
    """How to read a column: "whole", "point", "comma", "boolean", "text", or the form of its dates.

    A doubtful column is an error if `strict`, and is otherwise left as text.
    """
    filled = evidence.counts.total() - evidence.count("missing")
    try:
        if evidence.count("long") and not strict:
            return "text"  # Identifiers, which floats would merge.
        if evidence.count(*_NUMBERS) == filled:
            return _number_style(name, evidence, convention)
        for form in ("boolean", "date"):
            if evidence.count(form) == filled:
                return form
        for form in ("day first", "month first"):
            if evidence.count(form) and evidence.count(form, "either first") == filled:
                return form
        _check_labels(name, evidence, filled)
    except InputError:
        if strict:
            raise
    return "text"


def _number_style(name: str, evidence: Evidence, convention: Convention) -> str:
    points, commas = evidence.count("point"), evidence.count("comma")
    if points and commas:
        raise InputError(f"Column {name!r} mixes decimal marks: {evidence.first('point')}, {evidence.first('comma')}.")
    if points or commas:
        return "point" if points else "comma"
    if not evidence.count("point?", "comma?"):
        return "whole" if evidence.count("whole") and not evidence.count("long", "real") else "point"
    if convention.mark == "point" or (convention.trusts_points and not evidence.count("comma?")):
        return "point"
    if convention.mark == "comma" and not evidence.count("point?"):
        return "comma"
    raise InputError(
        f"Column {name!r} can be read two ways: {evidence.first('point?', 'comma?')}, with a decimal or a thousands "
        "mark. Save the file with commas between fields, decimal points and no thousands marks."
    )


def _check_labels(name: str, evidence: Evidence, filled: int) -> None:
    """Refuse to make a factor of what is likely a damaged column of something else."""
    way_out = f"or write C({name if name.isidentifier() else f'`{name}`'}) if these are labels."
    if evidence.count(*_DATES, "other date") == filled or 2 * evidence.count("other date") > filled:
        example = evidence.first(*["other date"] if evidence.count("other date") else _DATES[1:])
        raise InputError(f"Column {name!r} holds dates, but not all are clear: {example}. Write YYYY-MM-DD, {way_out}")
    for kind, forms in (("numbers", _NUMBERS), ("dates", _DATES), ("TRUE and FALSE", ("boolean",))):
        if 2 * evidence.count(*forms) >= filled or (kind == "numbers" and evidence.count(*_FRACTIONS)):
            stray = evidence.first(*(_FORMS.keys() - {"missing", *forms}))
            raise InputError(f"Column {name!r} holds {kind}, but {stray}. Correct it, {way_out}")
    spellings: dict[str, str] = {}
    for word in sorted(evidence.words, key=evidence.words.__getitem__):
        if (other := spellings.setdefault(word.casefold(), word)) != word:
            rows = [f"row {evidence.words[text] + 1:,} has {text!r:.60}" for text in (other, word)]
            raise InputError(
                f"Column {name!r} has levels that differ only in case: {', '.join(rows)}. Mend one, {way_out}"
            )


def convert(cells: Any, reading: str, *, coded: bool) -> Any:
    """A draft, read as `decide` said. Text is a dictionary array if `coded`."""
    if pa.types.is_primitive(cells.type):
        return cells.cast(_TYPES[reading], safe=False)
    encoded = _encoded(cells)
    if reading == "text":
        words = pa.array([word or None for word in _normalised(encoded.dictionary)], pa.string())
        return (words.dictionary_encode() if coded else words).take(encoded.indices)
    distinct, positions = _bare(encoded.dictionary), encoded.indices
    if reading == "boolean":
        return pc.equal(pc.utf8_lower(distinct), "true").take(positions)
    if reading in _DATES:
        return _dates(distinct, reading).take(positions)
    thousands = r"\." if reading == "comma" else ","
    distinct = pc.replace_substring_regex(distinct, rf"{_GAP}|{thousands}|^\+", "")
    distinct = pc.replace_substring(pc.replace_substring(distinct, ",", "."), "\u2212", "-")
    return distinct.cast(_TYPES[reading]).take(positions)


def _dates(texts: Any, form: str) -> Any:
    """Null where there is no such day."""
    import pandas as pd

    times = pd.to_datetime(texts.to_pandas(), format="mixed", dayfirst=form == "day first", utc=True, errors="coerce")
    return pa.array(times.dt.tz_localize(None).dt.as_unit("us"))
