"""Figures as labelled pandas objects, and the guard that every later use of a fit passes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from wilks.numerics.threads import single_blas_thread
from wilks.numerics.types import Array


@lru_cache(maxsize=64)
def _shared_index(names: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.Index(names)  # Building one costs as much as a Newton step on small data.


def index_of(names: tuple[str, ...]) -> Any:
    return _shared_index(names).view()


def series(values: Array, names: tuple[str, ...]) -> Any:
    """A new Series each time, so that editing one changes nothing in the fit."""
    import pandas as pd

    return pd.Series(values.copy(), index_of(names), copy=False)


@contextmanager
def reading(verify: Callable[[], None] | None) -> Iterator[None]:
    """Make sure that the data are as they were. Inside, overflow is judged from the results and not warned of."""
    with np.errstate(all="ignore"), single_blas_thread():
        if verify is not None:
            verify()
        yield
