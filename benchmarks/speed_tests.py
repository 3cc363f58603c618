"""What follows a fit: term tables, the default p-value, the bootstrap, intervals, sandwiches and the printout."""

import subprocess
import sys
from functools import partial

import numpy as np
import peers
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import Job
from scipy import optimize, special
from speed_formula import LEVELS, counts_table
from speed_regression import design, response

import wilks

ROWS = {"small": 200, "usual": 100_000, "large": 1_000_000}


def close(ours, peer, rtol=1e-4):
    return np.allclose(ours, peer, rtol=rtol)


def refit_with_glum(terms, table):
    def deviance(kept):
        formula = "y ~ " + " + ".join(kept)
        model = GeneralizedLinearRegressor(
            family="poisson", alpha=0, formula=formula, drop_first=True, gradient_tol=1e-8
        )
        return model.family_instance.deviance(table.y.to_numpy(float), model.fit(table).predict(table))

    return np.array([deviance([other for other in terms if other != term]) for term in terms]) - deviance(terms)


def term_table_job(n):
    table = counts_table(max(n, 2000), LEVELS)
    table = table.assign(u=np.cos(table.index), v=np.sin(table.index))
    terms = [*LEVELS, "x", "z", "u", "v"]

    def ours():
        return wilks.glm("y ~ " + " + ".join(terms), table, family="poisson").anova().lr

    peer = {"glum refits": partial(refit_with_glum, terms, table)}
    goal = 8 if n >= ROWS["usual"] else 2
    return Job(f"Three tests and p for 10 terms, {len(table):,} rows", ours, peer, goal, partial(close, rtol=1e-3))


def many_levels_job(n):
    levels = min(max(n // 50, 100), 2000)
    table, terms = counts_table(max(n, 2000), {"a": levels, "b": 5}), ["a", "b", "x"]

    def ours():
        return wilks.glm("y ~ a + b + x", table, family="poisson").anova().lr

    peer = {"glum refits": partial(refit_with_glum, terms, table)}
    name = f"Three tests and p for a factor of {levels:,} levels, {len(table):,} rows"
    return Job(name, ours, peer, 2, partial(close, rtol=1e-3))


def clustered_table_job(n):
    """The peer has only Wald's test, which needs no null fit."""
    table, formula = counts_table(n, {"a": 3, "b": 12}), "y ~ a + b + x + z"
    table["group"] = table.index % 40
    options = {"cov_type": "cluster", "cov_kwds": {"groups": table.group}}

    def ours():
        return wilks.glm(formula, table, family="poisson", cluster="group").anova().wald

    def theirs():
        return smf.poisson(formula, table).fit(disp=0, **options).wald_test_terms(scalar=True).table.statistic[1:]

    name = f"Three tests and p for 4 terms, 40 clusters, {n:,} rows"
    return Job(name, ours, {"statsmodels, Wald alone": theirs}, 2, partial(close, rtol=0.1))


def three_tests_job(x, y):
    def ours():
        result = wilks.glm_xy(x, y, family="binomial").test("x7")
        return result.rao.statistic, result.wald.statistic, result.lr.statistic, result.pvalue

    def theirs():
        full, null = sm.Logit(y, x).fit(disp=0), sm.Logit(y, x[:, :-1]).fit(disp=0)
        return null.score_test(x[:, -1:]).statistic[0], full.tvalues[-1] ** 2, 2 * (full.llf - null.llf)

    name, peer = f"Fit, three tests and p, {len(x):,} x 8", {"statsmodels, the textbook tests": theirs}
    return Job(name, ours, peer, 2, lambda ours, theirs: close(ours[:3], theirs))


def region_job(x, y):
    """Whether each of 20 points is in the LR region of two coefficients."""
    fit = sm.Logit(y, x).fit(disp=0)
    points = fit.params[-2:] + fit.bse[-2:] * np.random.default_rng(0).standard_normal((20, 2))

    def ours():
        return wilks.glm_xy(x, y, family="binomial").region(["x6", "x7"], test="lr").pvalue(points)

    def theirs():
        refits = (sm.Logit(y, x[:, :-2], offset=x[:, -2:] @ point).fit(fit.params[:-2], disp=0) for point in points)
        return [np.exp(refit.llf - fit.llf) for refit in refits]

    return Job(f"Joint LR region at 20 points, {len(x):,} x 8", ours, {"statsmodels refits": theirs}, 2, close)


def bootstrap_job(rng):
    """Each of the 9,999 resamples is fitted twice, for the three tests. The peer's time is scaled from a tenth."""
    x, eta = design(200, 8, rng)
    y = response("binomial", eta, rng)
    null = sm.Logit(y, x[:, :-1]).fit(disp=0).predict()

    def loop():
        for draw in rng.random((1000, 200)) < null:
            sm.Logit(draw, x[:, :-1]).fit(disp=0)
            sm.Logit(draw, x).fit(disp=0)

    def ours():
        return wilks.glm_xy(x, y, family="binomial").test("x7", calibration="bootstrap").pvalue

    return Job("Bootstrap, 9,999 resamples of 200 x 8", ours, {"statsmodels loop": loop}, 50, peer_scale=9.999)


def profile_by_refits(x, y):
    """No peer has profile intervals, so this is root finding on refits. It does two ends, and is scaled up."""
    fit = sm.Logit(y, x).fit(disp=0)

    def excess(value):
        refit = sm.Logit(y, x[:, :-1], offset=value * x[:, -1]).fit(fit.params[:-1], disp=0)
        return np.sqrt(2 * (fit.llf - refit.llf)) - special.ndtri(0.975)

    ends = fit.conf_int()[-1]
    return [optimize.newton(excess, end, x1=end + 0.01 * fit.bse[-1], tol=1e-7 * fit.bse[-1]) for end in ends]


def script(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def jobs(size):
    rng, n = np.random.default_rng(2), ROWS[size]
    yield term_table_job(n)
    yield many_levels_job(n)
    yield clustered_table_job(n)
    x, eta = design(n, 8, rng)
    y, shape, logistic = response("binomial", eta, rng), f"{n:,} x 8", partial(wilks.glm_xy, family="binomial")
    yield three_tests_job(x, y)
    yield region_job(x, y)
    profile = {"statsmodels refits": partial(profile_by_refits, x, y)}
    yield Job(f"Profile intervals, {shape}", lambda: logistic(x, y).confint().iloc[-1], profile, 2, close, peer_scale=8)
    cluster = rng.integers(n // 10, size=n)
    by_cluster = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}}
    peer = {"statsmodels": lambda: peers.statsmodels_model(x, y, "binomial", "logit", **by_cluster).bse}
    yield Job(
        f"Errors for {n // 10:,} clusters, {shape}",
        lambda: logistic(x, y, cluster=cluster).se,
        peer,
        2,
        partial(close, rtol=0.03),
    )
    peer = {"statsmodels": lambda: sm.OLS(eta + y, x).fit(cov_type="HC3").bse}
    yield Job(f"HC3 errors, gaussian, {shape}", lambda: wilks.glm_xy(x, eta + y, robust="HC3").se, peer, 2, close)
    table, formula = counts_table(n, {"a": 3, "b": 5}), "y ~ a + b + x + z"
    peer = {"statsmodels summary": lambda: str(smf.glm(formula, table, family=sm.families.Poisson()).fit().summary())}
    yield Job(f"Fit and print, 4 terms, {n:,} rows", lambda: str(wilks.glm(formula, table, family="poisson")), peer)
    fit, theirs = (
        wilks.glm(formula, table, family="poisson"),
        smf.glm(formula, table, family=sm.families.Poisson()).fit(),
    )
    peer = {"statsmodels": lambda: theirs.get_prediction(table).summary_frame()["mean_ci_upper"]}
    yield Job(f"Predict with intervals, {n:,} rows", lambda: fit.predict(table, level=0.95)["upper"], peer, 2, close)
    peer = {
        "statsmodels": lambda: theirs.model.family.resid_dev(theirs.model.endog, theirs.model.predict(theirs.params))
    }
    yield Job(f"Deviance residuals, {n:,} rows", fit.residuals, peer, 2, close)
    if size == "usual":
        yield bootstrap_job(rng)
        peer = {"import statsmodels.api": script("-c", "import statsmodels.api")}
        yield Job("import wilks", script("-c", "import wilks"), peer)
        yield Job("wilks --help", script("-m", "wilks", "--help"), peer)
