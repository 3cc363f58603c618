"""The one interface that the solver and inference see.

Everything is on the sum scale: the loss is minus the log-likelihood of all rows (times the dispersion, up to a
constant). In `loss`, `derivatives`, `reach` and `drift`, `theta` is a batch, (members, parameters). Members share the
data unless the model came from `simulate`. Elsewhere `theta` is one vector.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wilks.errors import InputError
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.types import Array

Total = TypeVar("Total")

MOST_BATCH_CELLS = 1 << 22  # In the Hessians of one batch.


class Derivatives(NamedTuple):
    """The gradient and the observed information; NaN outside the model's domain."""

    gradient: Array
    hessian: Array


class Concordance(NamedTuple):
    """Generalised self-concordance of one row's loss in its linear predictor: |f'''| <= bound f''^(order / 2)."""

    bound: float
    order: float


class Cumulants(NamedTuple):
    """A centred cumulant generating function and its two derivatives; NaN or infinite outside its domain."""

    value: Array
    slope: Array
    curvature: Array


class Units(NamedTuple):
    """Independent observations, each as `m` standardised pieces, with the dispersion taken as 1.

    For one copy of a unit, z'z is its expected information and z' residual its score. With m = 1, `skew` and
    `kurtosis` are the response's standardised cumulants, and `bend` is the link's curvature mu'' sd / mu'^2. With
    m > 1 the pieces are the outcomes of one draw, and skew^2 = kurtosis is one over each outcome's probability.
    """

    z: Array  # (units, m, parameters)
    residual: Array  # (units, m)
    skew: Array
    kurtosis: Array
    bend: Array
    copies: Array  # (units,): how often each is repeated.
    cluster: Array | None = None
    cumulants: Any = None  # If the model `has_cumulants`: tilts (..., units) -> the residuals' `Cumulants`.

    def along(self, axes: Array) -> Array:
        """`z @ axes`, as one matrix product."""
        return (self.z.reshape(-1, len(axes)) @ axes).reshape(*self.z.shape[:2], axes.shape[1])


class Model(ABC):
    """A summed loss with its derivatives. What follows the abstract methods is optional."""

    n: float  # Observations, repeats included.
    size: int  # Parameters: the coefficients, then any shapes.
    coordinates: Coordinates

    bounds: tuple[Array, Array] | None = None  # Closed limits on each parameter.
    concordance: Concordance | None = None
    is_discrete: bool | None = None  # Whether the likelihood is a probability or a density, if that is known.
    is_convex = False
    is_quadratic = False
    has_several_minima = False  # Whether a small sample can give it several, so that restarts pay.
    is_defined_everywhere = False  # Whether the loss is finite for all parameters within the bounds.
    is_likelihood = True  # If not, the information does not give the estimate's variance.
    has_expected_information = False  # Whether `information` differs from the observed one.
    has_boundary = False  # Whether the maximum may lie on the edge of the domain; see `softened`.
    estimates_dispersion = False
    can_recede = False  # Whether the minimum may lie at infinity; see `drift`.
    fits_faded_cells = True  # Whether it then predicts some outcomes perfectly.
    least_unit = 1e-3  # Where it fits all rows so, this stands in for the `loss_unit`.
    is_redundant = False  # Whether some parameters can make up for others, along a ridge that may be curved.
    can_simulate = False
    has_units = False
    has_meat_along = False  # Set by a quadratic loss that is no likelihood, whose tests then have closed forms.
    can_vary_more = False  # Whether responses could have these means and another variance, as a class cannot.
    has_cumulants = False
    hessian_cost = 1.0  # In gradients. It is left at 1 where a pass over the data is too quick to matter.
    batch_size = 32  # How many members are best solved at once.
    n_clusters = 0
    row_parameters = 0  # If set, how many parameters bear on a score's entry, for corrections of degrees of freedom.

    @abstractmethod
    def starts(self) -> Iterator[Array]:
        """Starting points, the likeliest first. Later ones are tried if the solver fails from earlier ones."""

    @abstractmethod
    def loss(self, theta: Array) -> Array:
        """Each member's loss; NaN or infinite outside the domain."""

    @abstractmethod
    def derivatives(self, theta: Array) -> Derivatives:
        """Each member's gradient and Hessian."""

    @abstractmethod
    def meat(self, theta: Array) -> Array:
        """The sum of the outer products of the observations' scores."""

    def gradient(self, theta: Array) -> Array:
        """Each member's gradient alone."""
        return self.derivatives(theta).gradient

    def information(self, theta: Array) -> Array:
        """Each member's expected information."""
        return self.derivatives(theta).hessian

    def loss_unit(self, loss: Any) -> Array | float:
        """The change in the loss that amounts to about one standard error. Tolerances are relative to it.

        Unless the model `estimates_dispersion`, the loss may be None.
        """
        return 2 * loss / self.n if self.estimates_dispersion else 1.0

    # What a fit reports.

    def loglik(self, theta: Array, loss: float) -> float:
        """The log-likelihood, maximised over any dispersion."""
        return -loss if self.is_likelihood else math.nan

    def deviance(self, theta: Array, loss: float) -> float:
        """Twice the loss, measured from the saturated model where there is one."""
        return 2 * loss

    def pearson(self, theta: Array) -> Array:
        """Each member's sum of squared Pearson residuals."""
        return np.full(len(theta), math.nan)

    def nuisance(self, theta: Array) -> dict[str, float]:
        """The estimated shapes by name."""
        return {}

    def remarks(self, theta: Array) -> list[str]:
        """Sentences on this fit that only the model can write."""
        return []

    def concordance_bound(self, metric: Array) -> float:
        """The R of the worst row's loss in the coefficients, where a row x has the squared length x' metric x."""
        return math.nan

    def residuals(self, theta: Array, kind: str) -> Array:
        """Each row's "response", "pearson" or "deviance" residual."""
        raise InputError("This model has no fitted means, and so no residuals.")

    def fingerprint(self) -> frozenset[Any]:
        """A `Digest` of each observed vector that the likelihood may be of. Covariates known as such are left out.

        Two models are of the same data if they have the same `n`, and one's fingerprint holds the other's.
        """
        return frozenset()

    # Quicker and safer steps.

    def reach(self, theta: Array, step: Array) -> Array | None:
        """For a self-concordant loss of order 2, how far each step can raise log f'' in any row (m+)."""
        return None

    def subsample(self) -> "Model | None":
        """The same model on a small share of the rows, if there are enough to make that worthwhile."""
        return None

    @property
    def n_pieces(self) -> float:
        """How many pieces the units have in all, without their repeats: the measure of a pass's work."""
        return self.n

    @property
    def is_streamed(self) -> bool:
        """Whether each pass reads the data anew."""
        return False

    def prefetch(self, points: list[Array], *, scores: bool) -> None:  # noqa: B027
        """Find in one pass what tests will ask for at these points: the loss, the information and perhaps scores."""

    def softened(self, amount: float) -> "Model":
        """The model with a logarithmic barrier of this weight on the edge of its domain."""
        return self

    # Estimates that do not exist. A cell is an outcome that did not occur, whose probability can fade to zero.

    def drift(self, theta: Array, step: Array) -> Array:
        """A figure for each Newton step which, if below 1, proves that the estimate is finite."""
        return np.zeros(len(theta))

    def firm_gram(self, theta: Array, faded: float) -> Array:
        """A matrix whose null space holds the directions that move no cell but those with a loss below `faded`."""
        raise NotImplementedError

    def margins(self, theta: Array, faded: float, directions: Array) -> Array:
        """(cells, directions): how quickly each direction, a column, makes each faded cell fade further."""
        raise NotImplementedError

    def limit(self, direction: Array) -> "Model":
        """The model infinitely far along a direction: without the cells whose margin is above 1/2."""
        raise NotImplementedError

    # Robust and finite-sample inference.

    def cluster_scores(self, theta: Array) -> Array:
        """(clusters, parameters): the sum of the scores in each cluster."""
        raise NotImplementedError

    @property
    def jackknife(self) -> Array | None:
        """The estimate's covariance from leaving out each row or cluster, if the reported p-value needs it."""
        return None

    def meat_along(self, theta: Array, directions: Array) -> Array:
        """For a batch of points and (members, k, parameters) directions D, each D meat D', by cluster if need be."""
        raise NotImplementedError

    def reduce_units(self, theta: Array, function: Callable[[Units], Total], axes: Array | None = None) -> Total:
        """Apply a function to the units, a few at a time, and merge the results with `blocks.add`.

        With `axes`, a (parameters, k) matrix, the units hold `z @ axes` in place of `z`.
        """
        raise NotImplementedError

    def thinned(self, size: int) -> "Model":
        """The model on about `size` of its units, spread over all of them."""
        return self

    def simulate(self, theta: Array, dispersion: float, rng: np.random.Generator, size: int) -> "Model":
        """The model with a batch of `size` responses drawn from it."""
        raise NotImplementedError

    def members(self, chosen: Array) -> "Model":
        """The model with only the chosen members of its batch of responses."""
        return self
