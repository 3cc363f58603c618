"""How a factor's levels become columns. All codings but the default are formulaic's, which is slow to import."""

from typing import Any, NamedTuple

import numpy as np

from wilks.errors import InputError, unknown

MOST_DENSE_LEVELS = 400

_KINDS = {"treatment": "Treatment", "sum": "Sum", "helmert": "Helmert", "diff": "Diff", "poly": "Poly"}
CONTRASTS = {
    **{f"contr.{kind}": kind for kind in (*_KINDS, "SAS", "custom")},
    **{alias: kind for kind, alias in _KINDS.items()},
}


class Contrast(NamedTuple):
    """A coding as written in a formula. Calling it gives it arguments, as in `contr.treatment("b")`."""

    kind: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> "Contrast":
        return Contrast(self.kind, arguments, keywords)


def as_contrast(given: Any) -> Contrast | None:
    if given is None or isinstance(given, Contrast):
        return given
    if isinstance(given, str):
        name = given if given in CONTRASTS else f"contr.{given}"
        if name not in CONTRASTS:
            raise unknown("contrast", given, CONTRASTS)
        return Contrast(CONTRASTS[name])
    return Contrast("custom", (given,))


def indicators(n_levels: int, without: int | None = None) -> Any:
    """One column for each level, or for each but one."""
    kept = [level for level in range(n_levels) if level != without]
    if n_levels <= MOST_DENSE_LEVELS:
        return np.eye(n_levels).take(kept, axis=1)
    from scipy.sparse import eye_array

    return eye_array(n_levels, format="csr")[:, kept]


def reduced_coding(contrast: Contrast | None, levels: list[Any]) -> tuple[Any, list[str]]:
    """The (levels, levels - 1) coding that stands beside an intercept, and what its columns' names end in."""
    if contrast is None or contrast.kind == "treatment" or len(levels) == 1:
        base = _baseline(contrast, levels) if contrast and contrast.kind == "treatment" else 0
        return indicators(len(levels), base), [f"[T.{level}]" for at, level in enumerate(levels) if at != base]
    from formulaic.transforms.contrasts import ContrastsRegistry
    from scipy.sparse import csr_array

    coder = getattr(ContrastsRegistry, contrast.kind)(*contrast.arguments, **(contrast.keywords or {}))
    sparse = len(levels) > MOST_DENSE_LEVELS
    if sparse and contrast.kind not in ("sum", "SAS"):
        raise InputError(f"contr.{contrast.kind} is limited to {MOST_DENSE_LEVELS} levels")
    matrix = coder.get_coding_matrix(levels, sparse=sparse)
    matrix = csr_array(matrix) if sparse else matrix.to_numpy(dtype=np.float64)
    if matrix.shape[1] != len(levels) - 1 or not np.isfinite(matrix.sum()):
        raise InputError(f"the contrasts of {len(levels)} levels must be {len(levels) - 1} columns of finite numbers")
    pattern = coder.get_factor_format(levels)
    return matrix, [pattern.format(name="", field=field) for field in coder.get_coding_column_names(levels)]


def _baseline(contrast: Contrast, levels: list[Any]) -> int:
    keywords = contrast.keywords or {}
    given = [*contrast.arguments, *keywords.values()]
    if len(given) > 1 or not set(keywords) <= {"base", "reference"}:
        raise InputError("treatment coding takes one argument, the base level")
    return level_position(given[0], levels) if given else 0


def level_position(level: Any, levels: list[Any]) -> int:
    """Where a level that the user named stands. As in R, "2" names the level 2."""
    if level in levels:
        return levels.index(level)
    for position, known in enumerate(levels):
        if level in (str(known), str(known).removesuffix(".0")):
            return position
    raise unknown("level", level, levels)
