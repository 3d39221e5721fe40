"""What every SQL gauge answers, on the real engines."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.engines.conftest import SKETCHING, on
from tests.support.exact import exact_psi, exact_sketch
from weave_airflow.engines import pushdown
from weave_airflow.engines.profiling import OUT_OF_TIME, UnmeasuredError
from weave_airflow.model.measurement import Spread
from weave_airflow.model.shift import shift

DOUBLE = "double precision"
TYPES = {"id": "integer", "price": "numeric(10,2)", "weight": DOUBLE, "units": "numeric(8,0)", "note": "text"}
SPELLED = {
    "postgres": ["integer", "numeric(10,2)", "double precision", "numeric(8,0)", "text"],
    "mysql": ["int(11)", "decimal(10,2)", "double", "decimal(8,0)", "text"],
    "sqlite": ["INTEGER", "numeric(10,2)", "double precision", "numeric(8,0)", "TEXT"],
    "duckdb": ["INTEGER", "DECIMAL(10,2)", "DOUBLE", "DECIMAL(8,0)", "VARCHAR"],
    "portable": ["int4", "numeric(10,2)", "float8", "numeric(8,0)", "text"],
}


def orders(count):
    random = np.random.default_rng(count)
    rows = [[n, round(random.uniform(0, 90), 2), random.normal(), n % 7, "x"] for n in range(count)]
    return [[None if random.random() < 0.1 * place else value for place, value in enumerate(row)] for row in rows]


def test_rows_empty_values_and_types_are_exact(site):
    site.fill(TYPES, rows := orders(700))
    counts, spread = site.after()
    assert counts.rows == spread.rows == site.before().rows == 700
    assert {c.name: c.nulls for c in counts.columns} == pd.DataFrame(rows, columns=[*TYPES]).isna().sum().to_dict()
    assert [column.type for column in counts.columns] == SPELLED[site.kind]
    if site.kind == "portable":
        assert (spread.sketches, spread.incomplete_reason) == ({}, "is on an engine where Weave only counts")
    else:
        assert [column.name for column in counts.columns if column.decimal] == ["price", "weight"]


@on(*SKETCHING)
@pytest.mark.parametrize("count", [1, 30, 2000])
def test_a_small_table_is_sketched_from_every_value(site, count):
    site.fill(TYPES, rows := orders(count))
    frame, spread = pd.DataFrame(rows, columns=[*TYPES]), site.after()[1]
    assert (list(spread.sketches), spread.incomplete_reason) == (["price", "weight"], None)
    assert spread.seconds > 0
    for name, sketch in spread.sketches.items():
        expected = exact_sketch(frame[name])
        assert sketch == expected
        assert bool(sketch.edges) == (sketch.count >= 50)
    assert site.before().sketches == spread.sketches


@on(*SKETCHING)
def test_nan_and_infinity_are_not_empty_and_leave_the_score_finite(site):
    odd = {"mysql": [], "sqlite": ["Infinity", "-Infinity"]}.get(site.kind, ["NaN", "Infinity", "-Infinity"])
    old, new = np.linspace(0, 100, 1000), np.linspace(55, 100, 1000)
    site.fill({"x": DOUBLE}, zip(old))
    before = site.before()
    site.fill({"x": DOUBLE}, zip([*new, *odd]))
    counts, after = site.after()
    assert (counts.rows, counts.columns[0].nulls, after.sketches["x"].count) == (1000 + len(odd), 0, 1000)
    score = shift(before.sketches["x"], after.sketches["x"]).score
    assert 0.25 < score < math.inf
    assert score == pytest.approx(exact_psi(old, new), abs=0.02)


@pytest.mark.slow
@on(*SKETCHING)
def test_a_sample_of_sorted_periodic_or_mostly_empty_values_is_close_and_repeatable(site):
    names = ("rising", "periodic", "rare")

    def write(bend):
        rising = f"n + {bend}e0 * n * n / 200000"
        site.run(
            "DELETE FROM t" if site.kind in ("sqlite", "duckdb") else "TRUNCATE t",
            f"INSERT INTO t SELECT {rising}, n % 60 * (1 + {bend}e0 / 3), CASE WHEN n % 500 = 0 THEN {rising} END "
            f"FROM {site.numbers(200_000)}",
        )
        n = np.arange(1, 200_001)
        rising = n + bend * n * n / 200_000
        return {"rising": rising, "periodic": n % 60 * (1 + bend / 3), "rare": rising[n % 500 == 0]}

    site.fill(dict.fromkeys(names, DOUBLE), [])
    if site.kind == "postgres":
        # A vacuum beside the INSERT can store the rows in another order, and a sample goes by where they are stored.
        site.run("ALTER TABLE t SET (autovacuum_enabled = off)")
    old, before = write(0.0), site.before()
    new, after = write(0.5), site.after()[1]
    assert after.sketches["rising"].count < 150_000
    assert after.sketches["rare"].count == 400
    # Where in its bin a much-repeated value lies is hidden, and so on which side of an earlier edge.
    for name in names:
        score = shift(before.sketches[name], after.sketches[name]).score
        assert score == pytest.approx(exact_psi(old[name], new[name]), abs=0.03 if name == "periodic" else 0.02)
    write(0.5)
    assert site.before().sketches == after.sketches


def test_a_missing_table_had_no_rows_before_and_is_unmeasured_after(site):
    site.fill({"x": DOUBLE}, [], "other")
    assert site.before() == Spread(rows=0)
    with pytest.raises(UnmeasuredError, match="did not exist"):
        site.after()


def test_an_empty_table_and_an_empty_column_have_counts_and_no_sketch(site):
    for rows in (0, 3):
        site.fill({"x": DOUBLE}, [[None]] * rows)
        counts, spread = site.after()
        assert (counts.rows, counts.columns[0].nulls, spread.sketches) == (rows, rows, {})


def test_names_with_quotes_spaces_percent_signs_and_accents_work(site):
    table, names = 'Ventes d\'été "100%" `%s` {0}?', ['a "b"', "prix à l'unité", "50% %s :x $1 ?", "`{k}` \\", "select"]
    site.fill(dict.fromkeys(names, DOUBLE), [[1.5] * 5, [None] * 5], table)
    counts, spread = site.after(table)
    assert [(column.name, column.nulls) for column in counts.columns] == [(name, 1) for name in names]
    assert list(spread.sketches) == ([] if site.kind == "portable" else names)
    assert site.before(table).rows == 2
    assert site.before(table + "'").rows == 0


@pytest.mark.slow
def test_a_table_of_a_thousand_columns_works(site):
    rows = [[None if column % 64 == row else column + row / 4 for column in range(1000)] for row in range(52)]
    site.fill({f"c{column}": "real" for column in range(1000)}, rows)
    frame, (counts, spread) = pd.DataFrame(rows), site.after()
    assert [column.nulls for column in counts.columns] == frame.isna().sum().tolist()
    if site.kind != "portable":
        assert list(spread.sketches.values()) == [exact_sketch(frame[column], 1000) for column in frame]


@on(*SKETCHING)
@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("MOST_SPREAD_ROWS", 1000, "held more than 5,000,000 rows"),
        ("MOST_SPREAD_SECONDS", 0, "took more than 10 seconds to compare"),
    ],
)
def test_past_a_limit_on_spread_the_counts_are_kept(site, monkeypatch, limit, value, reason):
    monkeypatch.setattr(pushdown, limit, value)
    site.fill(TYPES, orders(1001))
    counts, spread = site.after()
    assert (counts.rows, spread.rows, spread.sketches) == (1001, 1001, {})
    assert site.before().incomplete_reason == spread.incomplete_reason == reason


def test_nothing_is_measured_once_the_budget_is_spent(site):
    with pytest.raises(UnmeasuredError) as raised:
        site.after(seconds=0)
    assert str(raised.value) == OUT_OF_TIME


@on(*SKETCHING)
def test_a_view_is_not_measured(site):
    site.run("CREATE VIEW t AS SELECT 1.5 AS x")
    with pytest.raises(UnmeasuredError, match="is a view"):
        site.after()
