"""Random regressions under a true null, with the model right or its variance wrong."""

from dataclasses import dataclass

import numpy as np
from scipy import special

FAMILIES = {
    "right": [
        *["gaussian"] * 3,
        *["binomial"] * 5,
        *["poisson"] * 3,
        *["gamma", "inverse_gaussian", "negative_binomial", "tweedie", "quasibinomial", "quasipoisson", "multinomial"],
    ],
    "overdispersion": ["poisson", "poisson", "binomial"],
    "unequal variances": [
        *["gaussian"] * 6,
        "gamma",
        "inverse_gaussian",
        "negative_binomial",
        "tweedie",
        "quasipoisson",
    ],
    "clusters": ["gaussian", "gaussian", "binomial", "binomial", "poisson", "poisson", "gamma", "multinomial"],
}
_INVERSE_LINKS = {
    "logit": special.expit,
    "probit": lambda eta: special.ndtr(eta / 1.7),
    "cloglog": lambda eta: -np.expm1(-np.exp(eta - 0.3)),
    "log": np.exp,
    "identity": lambda eta: eta,
}


@dataclass
class NullDesign:
    """The last `tested` columns have no effect. `spread` is each row's dispersion, or 1 + its excess."""

    kind: str
    x: np.ndarray
    tested: int
    eta: np.ndarray
    spread: np.ndarray
    options: dict
    correlation: float = 0.0

    @property
    def hypothesis(self):
        return [f"x{column}" for column in range(self.x.shape[1] - self.tested, self.x.shape[1])]

    def draw(self, rng, shift=0.0):
        family, eta, n = self.options["family"], self.eta + shift, len(self.x)
        shared = rng.standard_normal(n)[self.options["cluster"]] if self.kind == "clusters" else 0.0
        normal = np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * rng.standard_normal(n)
        if family == "multinomial":
            thresholds = special.softmax([0 * eta, eta, -self.eta / 2], axis=0).cumsum(axis=0)[:-1]
            return (special.ndtr(normal) > thresholds).sum(axis=0)
        mean, spread = _INVERSE_LINKS[self.options["link"]](eta), self.spread / self.options.get("var_weights", 1)
        if family == "gaussian":
            return mean + np.sqrt(spread) * normal
        if family.endswith("binomial") and family != "negative_binomial":
            if "trials" not in self.options:
                return 1.0 * (special.ndtr(normal) < mean)
            trials, mean = self.options["trials"], mean.clip(1e-9, 1 - 1e-9)
            size = (1 / ((spread - 1) / (trials - 1)).clip(1e-9, 0.7)) - 1
            return rng.binomial(trials, rng.beta(mean * size, (1 - mean) * size))
        return _positive(family, mean * np.exp(np.sqrt(self.correlation) * shared - self.correlation / 2), spread, rng)


def _positive(family, mean, spread, rng):
    if family == "gamma":
        return np.maximum(rng.gamma(1 / spread, mean * spread), 1e-12)
    if family == "inverse_gaussian":
        return rng.wald(mean, 1 / spread)
    if family == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean) / spread), spread * np.sqrt(mean) / 2)
    excess = (spread - 1).clip(1e-9)
    return rng.poisson(rng.gamma(mean / excess, excess))


def _column(kind, n, rng):
    if kind == "binary":
        return 1.0 * rng.permutation(np.arange(n) < max(4, n * rng.uniform(0.1, 0.5)))
    if kind == "outliers":
        return rng.standard_normal(n) * np.where(rng.permutation(n) < max(n // 50, 1), 4, 1)
    return {
        "normal": rng.standard_normal,
        "lognormal": lambda n: rng.lognormal(size=n),
        "t3": lambda n: rng.standard_t(3, n),
    }[kind](n)


def _covariates(n, width, rng, cluster):
    kinds = ["normal", "binary", "lognormal", "t3", "outliers"]
    usual = rng.choice(kinds)
    x = np.column_stack([_column(usual if rng.random() < 0.7 else rng.choice(kinds), n, rng) for _ in range(width - 1)])
    if cluster is not None:  # The last column is constant within clusters, or nearly, as a treatment is.
        groups = cluster.max() + 1
        between = rng.standard_normal(groups) if rng.random() < 0.5 else rng.permutation(groups) % 2
        x[:, -1] = between[cluster] + rng.choice([0, 0.5]) * rng.standard_normal(n)
    return np.column_stack([np.ones(n), (x - x.mean(axis=0)) / x.std(axis=0)])


def _unequal(x, rng):
    """Variances that follow a covariate, usually a tested one."""
    column = x[:, -1 if rng.random() < 0.75 else rng.integers(1, x.shape[1])]
    if len(set(column)) == 2:
        return np.where(column > 0, rng.choice([1 / 9, 1 / 4, 4, 9]), 1.0)
    column = column.clip(-3, 3)
    shapes = [np.exp(rng.choice([-1, 1, 1]) * rng.uniform(0.25, 0.6) * column), 1 + rng.uniform(0.5, 1.5) * abs(column)]
    return shapes[rng.integers(2)] ** 2


def _level(family, n, options, rng):
    """An intercept, with rare events down to about six expected."""
    if family.endswith("binomial") and family != "negative_binomial":
        draws = n * np.mean(options.get("trials", 1))
        return special.logit(np.exp(rng.uniform(np.log(min(max(6 / draws, 0.01), 0.5)), np.log(0.5))))
    if family in ("poisson", "quasipoisson", "negative_binomial"):
        return rng.uniform(np.log(max((6 if family == "poisson" else 20) / n, 0.05)), np.log(20))
    return rng.uniform(-0.5, 0.5)


def _spread(kind, family, x, eta, rng):
    mean = np.exp(eta)
    if kind == "overdispersion":
        is_quadratic = family == "poisson" and rng.random() < 0.5
        return 1 + rng.uniform(0.3, 3) * (mean / mean.mean() if is_quadratic else np.ones(len(x)))
    factor = _unequal(x, rng) if kind == "unequal variances" else np.ones(len(x))
    factor /= factor.mean()
    if family.startswith("quasi"):
        return 1 + rng.uniform(0.3, 3) * factor
    if family == "negative_binomial":
        return 1 + mean * factor / rng.uniform(0.8, 5)
    low, high = {"gamma": (0.05, 0.8), "inverse_gaussian": (0.03, 0.3), "tweedie": (0.3, 1.5)}.get(family, (1, 1))
    return rng.uniform(low, high) * factor


def null_design(is_right, rng):
    kind = "right" if is_right else rng.choice(["overdispersion", "unequal variances", "clusters"])
    family = str(rng.choice(FAMILIES[kind]))
    n, predictors = int(np.exp(rng.uniform(np.log(20), np.log(2000)))), 1 + (family == "multinomial")
    options, most_tested = {"family": family}, 6 // predictors
    if kind == "clusters":
        groups = int(np.exp(rng.uniform(np.log(6), np.log(51))))
        n = max(n, 3 * groups)
        options["cluster"] = np.sort(np.append(np.arange(2 * groups) // 2, rng.integers(groups, size=n - 2 * groups)))
        most_tested = max(min(most_tested, groups // (4 * predictors)), 1)
    width = int(rng.integers(2, min(20, n // 5) // predictors + 1))
    tested = int(min(rng.choice([1, 1, 1, 2, 3, 4, 5, 6]), width - 1, most_tested))
    x = _covariates(n, width, rng, options.get("cluster"))
    options["link"] = {"gaussian": "identity", "quasibinomial": "logit", "multinomial": "logit"}.get(family, "log")
    if family == "binomial":
        options["link"] = str(rng.choice(["logit", "logit", "logit", "probit", "cloglog"]))
    if family == "quasibinomial" or (
        family == "binomial" and rng.random() < {"right": 0.3, "clusters": 0}.get(kind, 1)
    ):
        options["trials"] = rng.integers(5, 21, n)
    if family == "tweedie":
        options["var_power"] = 1.5
    if family in ("gaussian", "gamma", "inverse_gaussian", "tweedie") and rng.random() < 0.3:
        options["var_weights"] = rng.uniform(0.5, 2, n)
    eta = (
        x[:, 1:-tested]
        @ rng.standard_normal(width - 1 - tested)
        * rng.uniform(0.2, 0.8)
        / np.sqrt(max(width - 1 - tested, 1))
    )
    eta *= min(2.5 / max(abs(eta).max(), 1e-9), 1)
    if options["link"] == "log" and rng.random() < 0.3:
        options["offset"] = rng.normal(0, 0.4, n)
    eta += options.get("offset", 0) + _level(family, n, options, rng)
    correlation = rng.uniform(0.1, 0.5) if kind == "clusters" else 0.0
    return NullDesign(str(kind), x, tested, eta, _spread(kind, family, x, eta, rng), options, correlation)
