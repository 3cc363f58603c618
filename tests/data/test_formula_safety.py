"""Any text gives rows or an InputError, runs no code, and is refused before it takes much memory."""

import subprocess
import sys

import numpy as np
import pytest

from wilks import InputError
from wilks.data.formula import read_regression
from wilks.data.formula.functions import CONSTANTS, FUNCTIONS
from wilks.data.formula.transforms import LEARNERS

RNG = np.random.default_rng(0)
TABLE = {
    "y": RNG.normal(size=30),
    "x": RNG.uniform(1, 2, 30),
    "k": RNG.integers(0, 4, 30),
    "g": RNG.choice(["a", "b", "c"], 30),
    "flag": RNG.random(30) < 0.5,
    "day": np.arange(30).astype("datetime64[D]"),
}
CALLS = [*FUNCTIONS, *LEARNERS, *["C", "factor", "cut", "bs", "ns", "poly", "I", "c", "cbind", "Q"] * 8]
ATOMS = [*[*TABLE] * 8, *CONSTANTS, *["0", "1", "2", "3", "0.5", "1e400", "9" * 30, "'a'", "''", "None", "[]"] * 2]
OPERATORS = [*"+-*/^:<>&|", "==", "%in%", "%%", "**"]
KEYWORDS = ["levels", "labels", "df", "knots", "degree", "raw", "ref", "base", "center", "sep", "Boundary.knots"]
SYMBOLS = [*"~+-*/^:.,()[]{}`'\"\\=!$#@;\n\0é²٣ ", *TABLE, "log(", "cbind(", "I(", "lambda", "if", "1", "0", "..."]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def expression(rng, depth):
    form = rng.integers(6) if depth else 0
    if form < 2:
        return pick(rng, ATOMS)
    if form == 2:
        return f"{expression(rng, depth - 1)} {pick(rng, OPERATORS)} {expression(rng, depth - 1)}"
    arguments = [pick(rng, [*TABLE])] * (rng.random() < 0.6)
    arguments += [expression(rng, depth - 1) for _ in range(rng.integers(3))]
    if rng.random() < 0.3:
        arguments.append(f"{pick(rng, KEYWORDS)}={expression(rng, depth - 1)}")
    return f"{pick(rng, CALLS)}({', '.join(arguments)})"


def random_formula(rng):
    side = expression(rng, 3) if rng.random() < 0.7 else "".join(pick(rng, SYMBOLS) for _ in range(rng.integers(8)))
    return f"{side} ~ x" if rng.random() < 0.4 else f"y ~ {side}"


def gives_rows(formula):
    try:
        data = read_regression(formula, TABLE, {})
    except InputError as error:
        assert len(str(error)) < 700, formula
        return False
    x, y = data.rows.whole.x.toarray(), data.rows.whole.y
    assert x.shape == (len(y), len(data.layout.names)) and np.isfinite(x).all() and np.isfinite(y).all(), formula
    return True


def test_any_formula_gives_finite_rows_or_an_input_error():
    rng = np.random.default_rng(1)
    assert 300 < sum(gives_rows(random_formula(rng)) for _ in range(4000)) < 3700


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(x + open({path!r}, 'w'))",
        "np.save({path!r}, x)",
        "x.tofile({path!r})",
        "I((x).tofile({path!r}))",
        "I(x + __import__('os').mkdir({path!r}))",
        "I([open({path!r}, 'w') for _ in x])",
        "I((lambda: x)())",
        "I(x.__class__)",
        "np.exp(x, x)",
        "np.exp(x, out=x)",
    ],
)
def test_a_formula_runs_no_code(code, tmp_path):
    code = code.format(path=str(tmp_path / "made"))
    assert not gives_rows(f"y ~ {code}") and not gives_rows(f"{code} ~ x")
    assert not any(tmp_path.iterdir()) and TABLE["x"].max() < 2


PAST_THE_LIMITS = """
import resource
import numpy as np, pandas, scipy.sparse, scipy.interpolate
from wilks import InputError
from wilks.data.formula import read_regression

n = 200_000
table = {f"x{at}": np.arange(n) % (at + 2) for at in range(40)} | {"y": np.ones(n), "id": np.arange(n)}
long = {"y": np.broadcast_to(1.0, 20_000_000), "id": np.arange(20_000_000) / 2}
every = " + ".join(f"x{at}" for at in range(40))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
for right in [
    "C(id)",
    f"({every})**20",
    every.replace("+", "*"),
    "C(x30):C(x31):C(x32)",
    ":".join(f"C(x0 + {at})" for at in range(30)),
    "poly(id, 1000000)",
    "bs(id, df=1000000)",
    "cut(id, seq(0, 1e12))",
    "bs(id, df=200):ns(id, df=200)",
    "(" * 5000 + "x0" + ")" * 5000,
    "I(" + "x0 + " * 20_000 + "1)",
    "x0 + " * 100_000 + "1",
]:
    try:
        read_regression("y ~ " + right, table, {})
    except InputError as error:
        print(error)
try:
    read_regression("y ~ C(id)", long, {})
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], capture_output=True, text=True, check=True)
    causes = ["identifier", "terms", "terms", "coefficients", "factors in one", "degree", "df", "sequence"]
    causes += ["coefficients", "nested brackets", "nested operations", "characters", "identifier"]
    for cause, line in zip(causes, done.stdout.splitlines(), strict=True):
        assert cause in line
