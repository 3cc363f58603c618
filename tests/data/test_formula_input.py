"""Tables from every library, what R users type, and the inputs that formula libraries get silently wrong."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from wilks import InputError
from wilks.data.formula import read_regression

COLUMNS = {
    "y": [1.0, 3, 2, 5, 4, 8, 6, 7],
    "s": [0, 1, 2, 3, 0, 1, 2, 3],
    "f": [4, 3, 2, 1, 1, 2, 3, 4],
    "z": [0.5, None, 1.5, 2, 3, 1, 4, 2.5],
    "g": ["b", "a", "c", "a", None, "b", "c", "a"],
    "flag": [True, False, True, None, False, False, True, True],
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 4, 8, 9, 12, 20, 30)],
}
TABLE = pd.DataFrame(COLUMNS)
S, F = np.array(COLUMNS["s"]), np.array(COLUMNS["f"])


def block(formula, table=TABLE, **options):
    return read_regression(formula, table, options).rows.whole


def column(term, table=TABLE):
    return block(f"y ~ 0 + {term}", table).x.toarray().squeeze()


def names(formula, table=TABLE, **options):
    return read_regression(formula, table, options).layout.names


LIBRARIES = {
    "dict": lambda: COLUMNS,
    "records": lambda: TABLE.to_dict("records"),
    "pandas": lambda: TABLE,
    "pandas with repeated labels": lambda: TABLE.set_axis([0] * 8),
    "nullable": TABLE.convert_dtypes,
    "pandas on arrow": lambda: TABLE.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda: TABLE.astype({"g": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars with NaN": lambda: pl.DataFrame(COLUMNS).with_columns(pl.col("z").fill_null(np.nan)),
    "polars categorical": lambda: pl.DataFrame(COLUMNS).cast({"g": pl.Categorical}),
    "lazy": lambda: pl.LazyFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow in chunks": lambda: pa.concat_tables([pa.table(COLUMNS)[:3], pa.table(COLUMNS)[3:]]),
    "arrow batch": lambda: pa.record_batch(COLUMNS),
}


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_every_library_gives_the_same_rows(make):
    data = read_regression("y ~ z + g + flag + day", make(), {"var_weights": "f", "offset": S})
    assert data.layout.names == ("Intercept", "z", "g[T.b]", "g[T.c]", "flag", "day")
    expected = [[0.5, 1, 0, 1, 0], [1.5, 0, 1, 1, 3], [1, 1, 0, 0, 11], [4, 0, 1, 1, 19], [2.5, 0, 0, 1, 29]]
    rows = data.rows.whole
    np.testing.assert_array_equal(rows.x.toarray()[:, 1:] - [0, 0, 0, 0, 18262], expected)
    assert [list(rows.y), list(rows.weight), list(rows.offset)] == [[1, 2, 8, 6, 7], [4, 2, 2, 3, 4], [0, 2, 1, 2, 3]]
    assert data.notes == (
        "Dropped 3 of 8 rows with missing values in z (1), g (1), flag (1).",
        "day is counted in days since 1970-01-01.",
    )


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_a_response_models_true_or_the_later_level(make):
    data = read_regression("flag ~ 1", make(), {})
    assert data.levels == (False, True) and list(data.rows.whole.y) == [1, 0, 1, 0, 0, 1, 1]
    data = read_regression("g ~ 1", make(), {})
    assert data.levels == ("a", "b", "c") and list(data.rows.whole.y) == [1, 0, 2, 0, 1, 2, 0]


def test_transforms_learn_from_the_complete_rows():
    z = TABLE.z.dropna()
    np.testing.assert_allclose(column("scale(z)"), (z - z.mean()) / z.std())


def test_transforms_count_repeated_rows():
    repeated = TABLE.loc[TABLE.index.repeat(S)]
    formula = "f ~ scale(y) + poly(y, 2) + ns(y, df=2) + I(y - median(y))"
    weighted = block(formula, freq_weights="s").x.toarray()
    np.testing.assert_allclose(weighted.repeat(S[S > 0], axis=0), block(formula, repeated).x.toarray(), atol=1e-12)


def test_digits_held_as_text_are_a_factor():
    assert len(names("y ~ s", TABLE.astype({"s": "string"}))) == 4


def test_small_integers_do_not_overflow():
    table = {"y": [1, 2], "g": np.int8([2, 100]), "h": np.int8([80, 100])}
    for term in ("g:h", "I(g * h)"):
        assert list(column(term, table)) == [160, 10_000]


@pytest.mark.parametrize(
    ("response", "expected"), [("s/f", S / F), ("s - f", S - F), ("s + f", S + F), ("s > 1", S > 1), ("s^2", S**2)]
)
def test_the_response_is_arithmetic(response, expected):
    np.testing.assert_array_equal(block(f"{response} ~ y").y, expected)


def test_cbind_and_offsets():
    rows = block("cbind(s, f) ~ y + offset(log(f)) + offset(s)", exposure="y")
    np.testing.assert_array_equal([rows.y, rows.trials], [S, S + F])
    np.testing.assert_allclose(rows.offset, np.log(F) + S + np.log(TABLE.y))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(s^2)", S**2),
        ("I(-s^2)", -(S**2)),
        ("I(s > 0 & f > 2)", (S > 0) & (F > 2)),
        ("I(!s > 1 | f == 4)", (S <= 1) | (F == 4)),
        ("I(s %in% c(1, 3))", S % 2),
        ("I(s %% 2 + f %/% 2)", S % 2 + F // 2),
        ("ifelse(s > 1, f, 0)", F * (S > 1)),
        ("as.integer(f / 2)", F // 2),
        ("as.logical(s)", S > 0),
        ("base::log(f, 2)", np.log2(F)),
        ("I(s / sum(s) + var(f))", S / 12 + 10 / 7),
        ("I(day > '2020-01-08')", np.arange(8) > 3),
        ("I(day - min(day))", [0, 1, 3, 7, 8, 11, 19, 29]),
    ],
)
def test_r_expressions(term, expected):
    np.testing.assert_allclose(column(term), expected)


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("factor(s)", "0 1 2 3"),
        ("factor(s, levels=3:0)", "3 2 1 0"),
        ("factor(s, c(1, 0, 2, 3), labels=c('p', 'q', 'r', 't'))", "p q r t"),
        ("relevel(factor(g), ref='c')", "c a b"),
        ("cut(y, seq(0, 9, 3))", "(0,3] (3,6] (6,9]"),
        ("interaction(g, s > 1)", "a.False a.True b.False c.True"),
    ],
)
def test_r_factors(term, levels):
    assert [name[name.index(")[") + 2 : -1] for name in names(f"y ~ 0 + {term}")] == levels.split()


def test_natural_splines_span_the_truncated_power_basis():
    x = np.linspace(0, 1, 41)
    ours = block("x ~ splines::ns(t, df=3)", {"x": x, "t": x}).x.toarray()
    ramps = [(np.maximum(x - knot, 0) ** 3) / (1 - knot) for knot in (0, 1 / 3, 2 / 3)]
    theirs = np.column_stack([x**0, x, ramps[0] - ramps[2], ramps[1] - ramps[2]])
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-10)


@pytest.mark.parametrize("name", ["Sepal.Length", "class", "C", "scale", "log", "T", "größe", "in"])
def test_awkward_names_work_bare_and_in_calls(name):
    x = block(f"y ~ 0 + {name} + log({name}) + scale({name})", {"y": S, name: F}).x.toarray()
    np.testing.assert_allclose(x.T, [F, np.log(F), (F - F.mean()) / F.std(ddof=1)])


def test_dot_leaves_out_the_response_and_the_options():
    assert names("cbind(s, f) ~ . - z - day - flag", cluster="g") == ("Intercept", "y")


def test_levels_follow_the_declared_order_and_only_used_ones_count():
    order = ["unused", "c", "b", "a"]
    tables = [TABLE.astype({"g": pd.CategoricalDtype(order)}), pl.DataFrame(COLUMNS).cast({"g": pl.Enum(order)})]
    for table in tables:
        assert names("y ~ C(g)", table) == ("Intercept", "C(g)[T.b]", "C(g)[T.a]")
    assert names("y ~ g", var_weights=(TABLE.g != "a") * 1.0) == ("Intercept", "g[T.c]")


def test_dates_in_any_unit_or_zone_are_days():
    times = pd.to_datetime(TABLE.day)
    for day in (times.astype("datetime64[ns]"), times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")):
        np.testing.assert_array_equal(column("day", TABLE.assign(day=day)), column("day"))
    assert column("day", TABLE.assign(day=times - times[0]))[-1] == 29


def test_the_rows_do_not_change_with_the_callers_table():
    table = {"y": np.ones(3), "x": np.ones(3), "w": np.ones(3)}
    rows = block("y ~ 0 + x", table, var_weights="w", offset=table["w"])
    for values in table.values():
        values[:] = 9
    assert np.all(np.array([rows.y, rows.weight, rows.offset, rows.x.toarray()[:, 0]]) == 1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(s)", {}, r"log\(s\) must be finite, but row 1 has -inf"),
        ("y ~ z + log(3 - s)", {}, "row 4 has -inf"),
        ("y ~ C(g, levels=['a', 'b'])", {}, "level 'c' is not among"),
        ("y ~ s + s^2", {}, r"write I\(x\^2\)"),
        ("y ~ s + y", {}, "also a term"),
        ("y ~ (1 | g)", {}, "Random effects"),
        ("y ~ flog", {}, "Did you mean 'flag'"),
        ("y ~ log(g)", {}, "holds labels"),
        ("~ s", {}, "needs a response"),
        ("cbind(s, s - f) ~ y", {}, "failures .* must be zero or more"),
        ("y ~ s", {"var_weights": [1, 2]}, "each of the 8 rows"),
        ("y ~ s", {"offset": TABLE.f[::-1]}, "different orders"),
        ("y ~ s", {"cluster": "h"}, "no column 'h'"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(InputError, match=message):
        block(formula, **options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{at}.5" for at in range(19)] + ["0.25 mg"], "but also '0.25 mg'"),
        ([f"${at},000" for at in range(20)], r"unit '\$'"),
        ([f"{at}%" for at in range(20)], "unit '%'"),
        ([f"2020-01-{at + 1:02}" for at in range(20)], "dates as text"),
        ([*range(19), "?"], "row 20 has '[?]'"),
        ([1j] * 20, "complex"),
        ([1.0] * 19 + [np.inf], "row 20 has inf"),
    ],
)
def test_damaged_numbers_are_not_a_factor(values, message):
    with pytest.raises(InputError, match=message):
        block("y ~ x", {"y": range(20), "x": values})


def test_doubtful_levels_are_noted():
    notes = read_regression("y ~ C(g)", {"y": range(4), "g": ["NA", "eu", "eu ", "NA"]}, {}).notes
    assert "'NA', which is taken as a label" in notes[0] and "'eu' and 'eu '" in notes[1]


def test_new_rows():
    layout = read_regression("y ~ g + C(s) + offset(f)", TABLE, {"exposure": "y"}).layout
    new = layout.encode(pl.DataFrame({"g": ["c", None], "s": [2.0, 1.0], "f": [3, 1], "y": [np.e, 1]}), {})
    assert new.x.toarray().tolist() == [[1, 0, 1, 0, 1, 0]]
    assert list(new.offset) == [4] and list(new.complete) == [True, False]
    with pytest.raises(InputError, match="g has the level 'd' in row 3"):
        layout.encode({"g": [None, "a", "d"], "s": [1] * 3, "f": [1] * 3, "y": [1] * 3}, {})
    with pytest.raises(InputError, match="no column 'f'"):
        layout.encode({"g": ["a"], "s": [1], "y": [1]}, {})


def test_a_single_value_in_a_dict_stands_for_every_row():
    layout = read_regression("y ~ x + g", {"y": [1, 2, 4], "x": [1, 2, 3], "g": ["no", "yes", "no"]}, {}).layout
    assert layout.encode({"x": [5, 6], "g": "yes"}, {}).x.toarray().tolist() == [[1, 5, 1], [1, 6, 1]]
    assert layout.encode({"x": 5, "g": "no"}, {}).x.toarray().tolist() == [[1, 5, 0]]
