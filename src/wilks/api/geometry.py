"""The poster's constants at a fit."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from wilks.inference.estimate import Estimate
from wilks.inference.geometry import Constants, constants_at
from wilks.text import geometry as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Geometry(Result):
    """The constants of Liu and Harchaoui's bounds. Those that need self-concordance are NaN for a loss without it."""

    R: float
    """The self-concordance constant of one row's loss. For logistic regression, the length of the longest row."""
    nu: float
    """The order of self-concordance: the third derivative is bounded by the second to the power `nu / 2`."""
    lambda_min: float
    """The least eigenvalue of the mean observed Hessian. Like `R`, it depends on the columns' units."""
    hessian_error: float
    """With a chance of about 95%, the sample's Hessian is within this share of the population's in every direction."""
    critical_n: float
    """`log(2 d / 0.05) + d R^2 / lambda_min^(3 - nu)`, in the coordinates where the Hessian is the identity.

    It is free of units. The poster states it up to a constant factor, so judge a test by its `trust`.
    """
    n: float
    """The number of rows."""
    notes: tuple[str, ...]
    """Why any figure is missing."""

    @classmethod
    def of(cls, estimate: Estimate) -> "Geometry":
        return cls(*constants_at(estimate), estimate.model.n, wording.geometry_notes(estimate))

    def to_frame(self) -> "pd.DataFrame":
        """The constants, in one column."""
        import pandas as pd

        return pd.DataFrame({"value": {name: getattr(self, name) for name in Constants._fields}})

    def _figures(self) -> dict[str, Any]:
        return asdict(self)

    def _document(self) -> Document:
        return wording.geometry_section(self._figures())
