"""Derivatives of a user's JAX code, in float64.

The code is traced anew for each fit, since what it closes over may have changed. Compiling costs far more, so that is
done once for each distinct trace. The arrays that the code closes over are arguments, and do not make it distinct.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from wilks.errors import InputError, import_extra
from wilks.numerics.types import Array

_CHUNK = 512  # Rows to a call. It is fixed, so that one compilation serves any number of rows.


def load_jax() -> Any:
    return import_extra("jax", "jax")


@dataclass(frozen=True)
class _Program:
    """A traced function of its constants and one vector, equal to any other with the same text and origin."""

    text: str
    origin: Any  # Custom derivatives do not show in the text.
    function: Callable[..., Any] = field(compare=False)


def _trace(function: Callable[[Any], Any], size: int, origin: Any, what: str) -> tuple[_Program, list[Any]]:
    """`function` gives a tuple of arrays."""
    jax, point = load_jax(), np.zeros(size)
    try:
        closed = jax.make_jaxpr(lambda vector: function(vector))(point)  # A new function, of which JAX has no trace.
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"JAX cannot differentiate {what}. Write it with jax.numpy and jax.scipy, and jnp.where in place of if. "
            f"{str(error).splitlines()[0]:.160}"
        ) from error
    program = partial(jax.core.eval_jaxpr, closed.jaxpr)
    text = jax.jit(program, keep_unused=True).lower(closed.consts, point).as_text()
    return _Program(text, origin, program), jax.device_put(closed.consts)


def _origin(function: Any) -> Any:
    return getattr(function, "__code__", type(function))


@lru_cache(maxsize=32)
def _matching_terms(program: _Program) -> Any:
    jax = load_jax()

    def of_row(constants: Any, z: Any) -> Any:
        def along(axis: Any) -> Any:
            def slope(point: Any) -> Any:
                return jax.jvp(partial(program.function, constants), (point,), (axis,))[1]

            return jax.jvp(slope, (z,), (axis,))

        (jacobian, pull), (bends, base_bends) = jax.vmap(along)(jax.numpy.eye(len(z)))
        return jacobian, bends.sum(axis=0) + pull @ jacobian, base_bends.sum() + pull @ pull / 2

    return jax.jit(jax.vmap(of_row, in_axes=(None, 0)))


class MatchingTerms:
    """J, b and c of score matching. `labels` name the statistic's entries, if it gives a dict."""

    def __init__(self, statistic: Callable[..., Any], base: Callable[..., Any] | None, n_variables: int) -> None:
        jax = load_jax()
        self.labels: dict[str, tuple[int, ...]] | None = None

        def both(z: Any) -> Any:
            value, log_base = statistic(z), jax.numpy.asarray(0.0 if base is None else base(z), dtype=float)
            if value is None or log_base.size != 1:
                raise InputError("statistic must give numbers for one observation, and base a single number.")
            if isinstance(value, dict):
                value = {str(key): jax.numpy.squeeze(jax.numpy.asarray(part)) for key, part in value.items()}
                self.labels, value = {key: part.shape for key, part in value.items()}, list(value.values())
            entries = jax.numpy.concatenate([jax.numpy.ravel(part) for part in jax.tree.leaves(value)], dtype=float)
            self.size = len(entries)
            return entries, log_base.reshape(())

        with jax.enable_x64():
            self.program, self.constants = _trace(both, n_variables, (_origin(statistic), _origin(base)), "statistic")

    def __call__(self, values: Array) -> list[Array]:
        compiled, padded = _matching_terms(self.program), np.pad(values, [(0, -len(values) % _CHUNK), (0, 0)], "edge")
        with load_jax().enable_x64():
            parts = [compiled(self.constants, chunk) for chunk in padded.reshape(-1, _CHUNK, values.shape[1])]
        return [np.concatenate(part)[: len(values)] for part in zip(*parts, strict=True)]


@lru_cache(maxsize=32)
def _loss_functions(program: _Program) -> tuple[Any, Any, Any]:
    jax = load_jax()

    def rows(constants: Any, theta: Any, basis: Any = None) -> Any:
        return program.function(constants, theta if basis is None else basis @ theta)[0]

    def derivatives(constants: Any, theta: Any, basis: Any, kept: Any, weights: Any) -> Any:
        def total(point: Any) -> Any:
            losses = rows(constants, point, basis)
            return weights @ (losses if kept is None else jax.numpy.where(kept, losses, 0.0))

        # Only forward mode keeps the NaN of a row that was dropped within that row.
        gradient = jax.grad(total) if kept is None else jax.jacfwd(total)
        return jax.jacfwd(lambda point: (gradient(point),) * 2, has_aux=True)(theta)[::-1]

    return jax.jit(rows), jax.jit(derivatives), jax.jit(jax.jacfwd(rows, argnums=1))


class TracedLoss:
    """Each row's loss as a JAX function of the coefficients, which are `basis @ theta` if there is a basis."""

    def __init__(self, function: Callable[[Any], Any], size: int, origin: Any, what: str) -> None:
        with load_jax().enable_x64():
            self.program, self.constants = _trace(lambda theta: (function(theta),), size, _origin(origin), what)

    def _call(self, which: int, *arguments: Any) -> Any:
        jax = load_jax()
        with jax.enable_x64():
            return jax.tree.map(np.array, _loss_functions(self.program)[which](self.constants, *arguments))

    def __call__(self, theta: Array) -> Array:
        return self._call(0, theta)

    def derivatives(self, theta: Array, basis: Array | None, kept: Array | None, weights: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the weighted sum. With `kept`, there is a weight for each such row."""
        if kept is not None:
            weights, counted = np.zeros(len(kept)), weights
            weights[kept] = counted
        return self._call(1, theta, basis, kept, weights)

    def scores(self, theta: Array, basis: Array | None) -> Array:
        return self._call(2, theta, basis)
