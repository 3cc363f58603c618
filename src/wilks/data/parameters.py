"""A user's named parameters, which may be arrays, as one vector."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.data.layouts import entry_names
from wilks.errors import InputError, unknown
from wilks.numerics.limits import MAX_CUSTOM_PARAMETERS, check_limit
from wilks.numerics.types import Array


class Parameters(NamedTuple):
    """`places` has each name's stretch of the vector and its shape, and `limits` is (2, entries)."""

    places: dict[Any, tuple[slice, tuple[int, ...]]]
    names: dict[str, list[str]]
    start: Array
    limits: Array

    def unpack(self, vector: Any) -> dict[Any, Any]:
        return {
            key: vector[place].reshape(shape) if shape else vector[place.start]
            for key, (place, shape) in self.places.items()
        }


def read_parameters(start: Any, bounds: Any) -> Parameters:
    """Check the starting values and the bounds."""
    start = start.to_dict() if hasattr(start, "iloc") else start
    if not isinstance(start, Mapping) or not start:
        raise InputError('start must be a dict of starting values, such as {"shape": 1.0, "beta": [0, 0]}.')
    places, names, values, size = {}, {}, [], 0
    for key, value in start.items():
        array = _numbers(f"The start of {key}", value)
        if not array.size or not np.isfinite(array).all():
            raise InputError(f"The start of {key} must be a finite number, or an array of them.")
        places[key], size = (slice(size, size + array.size), array.shape), size + array.size
        check_limit("parameters", size, MAX_CUSTOM_PARAMETERS)
        is_labelled = hasattr(value, "iloc") and array.ndim == 1
        labels = [f"{key}[{label}]" for label in value.index] if is_labelled else entry_names(str(key), array.shape)
        names[str(key)] = labels
        values.append(array.ravel())
    parameters = Parameters(places, names, np.concatenate(values), _limits(bounds, places, size))
    outside = (parameters.start < parameters.limits[0]) | (parameters.start > parameters.limits[1])
    if outside.any():
        place = int(outside.argmax())
        name, (low, high) = [name for each in names.values() for name in each][place], parameters.limits[:, place]
        raise InputError(
            f"The start of {name}, {parameters.start[place]:g}, is outside its bounds ({low:g}, {high:g})."
        )
    return parameters


def _numbers(what: str, value: Any) -> Array:
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold real numbers: {error}.") from error


def _limits(bounds: Any, places: dict[Any, tuple[slice, tuple[int, ...]]], size: int) -> Array:
    limits = np.repeat([[-math.inf], [math.inf]], size, axis=1)
    if bounds is not None and not isinstance(bounds, Mapping):
        raise InputError('bounds must be a dict of pairs, such as {"scale": (0, None)}.')
    for key, pair in (bounds or {}).items():
        if key not in places:
            raise unknown("parameter", key, places)
        place, shape = places[key]
        try:
            low, high = pair
            for side, (end, default) in enumerate([(low, -math.inf), (high, math.inf)]):
                ends = np.array(end, dtype=object)
                limits[side, place] = np.broadcast_to(
                    np.where(np.equal(ends, np.array(None)), default, ends), shape
                ).ravel()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The bounds of {key} must be a pair (lower, upper), each None, a number or one for each entry."
            ) from error
        if not (limits[0, place] < limits[1, place]).all():
            raise InputError(f"The lower bound of {key} must be below its upper bound.")
    return limits
