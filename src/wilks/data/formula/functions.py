"""The operators and row-by-row functions that a formula may use. Nothing else can be reached from its text."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wilks.data.columns import Labels, Values, as_labels, as_numbers, python_values
from wilks.data.formula.contrasts import CONTRASTS, Contrast, as_contrast
from wilks.data.formula.transforms import Basis
from wilks.errors import InputError
from wilks.numerics.limits import MAX_COEFFICIENTS, check_limit
from wilks.numerics.types import Array


def numbers(value: Any) -> Any:
    """A column or a single number in float64, so that integers neither overflow nor grow without bound."""
    if isinstance(value, np.ndarray | Labels):
        return as_numbers(value)
    if isinstance(value, int | float | np.number | np.bool_):
        return np.float64(value)
    kind = "several columns" if isinstance(value, Basis) else f"{value!r:.60}"
    raise InputError(f"a column or a number is needed, not {kind}")


def _numeric(function: Callable[..., Any], count: int, *arguments: Any) -> Any:
    """Call a NumPy function on exactly its inputs: one more would be written to."""
    if len(arguments) != count:
        raise InputError(f"it takes {count} argument{'s' * (count > 1)}, not {len(arguments)}")
    return function(*map(numbers, arguments))


def _ufunc(function: np.ufunc) -> Callable[..., Any]:
    return partial(_numeric, function, function.nin)


def _arithmetic(function: np.ufunc, *arguments: Any) -> Any:
    """Whole constants stay whole, since they may name a level, as -1 does."""
    result = _numeric(function, function.nin, *arguments)
    return int(result) if all(type(value) is int for value in arguments) and result.is_integer() else result


def _compare(function: np.ufunc, left: Any, right: Any) -> Any:
    def plain(value: Any, other: Any) -> Any:
        if isinstance(value, Labels):
            if function not in (np.equal, np.not_equal):
                raise InputError("labels can only be compared with ==, != or %in%")
            if not isinstance(other, Labels) and isinstance(other, str) != isinstance(value.levels[0], str):
                raise InputError("text cannot be compared with a number")
            return value.levels.take(value.codes)
        if isinstance(value, str) and isinstance(other, np.ndarray) and other.dtype.kind == "M":
            return as_numbers(np.array(value, dtype="datetime64"))
        return value if isinstance(other, Labels) and isinstance(value, str) else _defined(numbers(value))

    return function(plain(left, right), plain(right, left))


def _defined(values: Any) -> Any:
    """Refuse NaN where it would quietly count as false."""
    if np.isnan(values).any():
        raise InputError("a value that it compares is undefined")
    return values


def _is_in(values: Any, choices: Any) -> Any:
    labels = as_labels(_column(values))
    choices = choices if isinstance(choices, list) else [choices]
    return np.array([level in choices for level in python_values(labels.levels)], dtype=bool).take(labels.codes)


def _column(value: Any) -> Values:
    if not isinstance(value, np.ndarray | Labels):
        raise InputError("its first argument must be one column")
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and not np.isfinite(value).all():
        raise InputError("a value is infinite or undefined")
    return value


def _factor(values: Any, contrasts: Any = None, *, levels: Any = None) -> Labels:
    labels = as_labels(_column(values))
    if levels is not None:
        if not isinstance(levels, list) or len(set(levels)) != len(levels):
            raise InputError("levels must be a list without repeats")
        order = np.array(levels, dtype=object)
        codes = labels.positions_in(order)
        if (codes < 0).any():
            raise InputError(f"the level {labels.level_at(int(codes.argmin()))!r:.60} is not among the levels given")
        labels = Labels(codes, order, declared=True)
    return replace(labels, contrast=as_contrast(contrasts) or labels.contrast)


def _r_factor(values: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False) -> Labels:
    factor = _factor(values, Contrast("poly") if ordered else None, levels=levels)
    if labels is None:
        return factor
    if levels is None or not isinstance(labels, list) or not len(set(labels)) == len(labels) == len(levels):
        raise InputError("give levels too, and a different label for each")
    return replace(factor, levels=np.array(labels, dtype=object))


def _interaction(*columns: Any, sep: str = ".") -> Labels:
    """One level for each combination that occurs, in alphabetical order."""
    joint, *others = (as_labels(_column(column)) for column in columns)
    for other in others:
        pairs = as_labels(joint.codes * len(other.levels) + other.codes).used()
        first, second = np.divmod(pairs.levels, len(other.levels))
        parts = zip(python_values(joint.levels[first]), python_values(other.levels[second]), strict=True)
        names = as_labels(np.array([f"{left}{sep}{right}" for left, right in parts], dtype=object))
        if len(names.levels) < len(names):
            raise InputError("two combinations would share a name, so give another sep")
        joint = names[pairs.codes]
    return joint


def _sequence(first: Any, to: Any, by: Any = None) -> list[Any]:
    """R's `seq`, which includes its end."""
    by = (1 if to >= first else -1) if by is None else by
    count = int(np.floor((numbers(to) - numbers(first)) / numbers(by) + 1e-10)) + 1
    check_limit("numbers in a sequence", count, MAX_COEFFICIENTS)
    return [first + by * step for step in range(count)]


def _as_numeric(values: Any) -> Array:
    """The numbers that labels spell, not their codes."""
    if isinstance(values, Labels):
        used = values.used()
        return used.levels.astype(np.float64).take(used.codes)
    return numbers(values)


def _where(condition: Any, yes: Any, no: Any) -> Values:
    chosen = _defined(numbers(condition)) != 0
    if isinstance(yes, str) and isinstance(no, str) and yes != no:
        return Labels((chosen == (yes > no)).astype(np.intp), np.array(sorted([yes, no]), dtype=object))
    return np.where(chosen, numbers(yes), numbers(no))


def _log(values: Any, base: Any = None) -> Any:
    return np.log(numbers(values)) if base is None else np.log(numbers(values)) / np.log(numbers(base))


def _logit(share: Any) -> Any:
    return np.log(numbers(share)) - np.log1p(-numbers(share))


def _expit(values: Any) -> Any:
    return np.exp(-np.logaddexp(0, -numbers(values)))


OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: partial(_arithmetic, function)
        for name, function in zip(
            ("Add", "Sub", "Mult", "Div", "FloorDiv", "Mod", "Pow", "UAdd", "USub"),
            (np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.mod, np.power, np.positive, np.negative),
            strict=True,
        )
    },
    **{
        name: partial(_compare, function)
        for name, function in zip(
            ("Eq", "NotEq", "Lt", "LtE", "Gt", "GtE"),
            (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
            strict=True,
        )
    },
    "BitAnd": _ufunc(np.logical_and),
    "BitOr": _ufunc(np.logical_or),
    "Invert": _ufunc(np.logical_not),
    "In": _is_in,
}

_UFUNCS = "log2 log10 log1p exp exp2 expm1 sqrt cbrt square power abs sign floor ceil sin cos tan sinh cosh tanh"
_R_NAMES = {
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "ceiling": "ceil",
    "pmin": "minimum",
    "pmax": "maximum",
}
_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: _ufunc(getattr(np, name)) for name in (*_UFUNCS.split(), *_R_NAMES.values())},
    "log": _log,
    "round": lambda values, digits=0: np.round(numbers(values), int(digits)),
    "clip": partial(_numeric, np.clip, 3),
    "where": _where,
}
FACTOR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "C": _factor,
    "factor": _r_factor,
    **dict.fromkeys(("as.factor", "as.character", "droplevels"), lambda values: _factor(values)),
    "ordered": partial(_r_factor, ordered=True),
    "interaction": _interaction,
    "relevel": lambda values, ref: replace(_factor(values), baseline=ref),
}
_CODINGS: dict[str, Any] = {name: Contrast(kind) for name, kind in CONTRASTS.items()}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_NUMPY,
    **{f"np.{name}": function for name, function in _NUMPY.items()},
    **{name: _NUMPY[numpy_name] for name, numpy_name in _R_NAMES.items()},
    **FACTOR_FUNCTIONS,
    **_CODINGS,
    "I": lambda values: values,
    "offset": numbers,
    "c": lambda *values: list(values),
    "ifelse": _where,
    "seq": _sequence,
    "as.numeric": _as_numeric,
    "as.integer": lambda values: np.trunc(_as_numeric(values)),
    "as.logical": lambda values: _defined(numbers(values)) != 0,
    "exp10": lambda values: 10 ** numbers(values),
    **dict.fromkeys(("logit", "qlogis"), _logit),
    **dict.fromkeys(("expit", "plogis"), _expit),
}
CONSTANTS: dict[str, Any] = {
    **_CODINGS,
    "TRUE": True,
    "T": True,
    "FALSE": False,
    "F": False,
    "NULL": None,
    "pi": np.pi,
    "np.pi": np.pi,
    "np.e": np.e,
    "Inf": np.inf,
    "np.inf": np.inf,
}
