import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import ROUND_HALF_UP, Decimal
from operator import sub

import pytest

from tests.allocation.tables import SPLIT, exact, fill, result, split, table
from tests.support.warehouses import quoted
from weave_airflow.allocation.allocating import AllocationError
from weave_airflow.engines.writing import Writer

THIRDS = [("IT", "a", 1), ("IT", "b", 1), ("IT", "c", 1)]
MIXED = [("IT", "a", 3), ("IT", "b", -1)]


def parts(wh):
    return [amount for _, _, amount, _ in result(wh)]


@pytest.mark.parametrize("amount", ["numeric(12,2)", "integer", "double precision"])
def test_a_value_is_shared_by_its_weights(wh, amount):
    fill(wh, [("IT", 1000)], [("IT", "a", 40), ("IT", "b", 35), ("IT", "c", 25)], amount=amount)
    assert split() == {"source_rows": 1, "result_rows": 3, "unallocated_rows": 0}
    assert result(wh) == [("IT", "a", 400, 1), ("IT", "b", 350, 1), ("IT", "c", 250, 1)]


@pytest.mark.parametrize(
    ("amount", "value", "expected"),
    [("numeric(12,2)", 100, ["33.33", "33.34", "33.33"]), ("bigint", -100, ["-33", "-34", "-33"])],
)
def test_fixed_point_parts_add_up_exactly(wh, amount, value, expected):
    fill(wh, [("IT", value)], THIRDS, amount=amount)
    split()
    assert parts(wh) == list(map(Decimal, expected))


@pytest.mark.parametrize(
    ("amount", "value"), [("numeric", "100.00"), ("bigint", 2**63 - 1), ("numeric(30,4)", "10.0001")]
)
def test_no_digit_is_lost(wh, amount, value):
    fill(wh, [("IT", Decimal(value))], THIRDS, amount=amount)
    split()
    assert sum(parts(wh)) == Decimal(value)


@pytest.mark.parametrize("amount", ["numeric(12,2)", "numeric(38,2)", "bigint", "numeric(9,-2)"])
def test_a_half_is_rounded_away_from_zero_whatever_the_size_and_the_sign_rule(pg, amount):
    unit = Decimal(1).scaleb(-int(amount.partition(",")[2].rstrip(")") or 0))
    sizes = [*range(-50, 50), *([10**12 - 5, 10**12 + 5, 10**17 + 5] if amount in ("numeric(38,2)", "bigint") else [])]
    fill(pg, [("IT", size * unit) for size in sizes], [("IT", "a", 3), ("IT", "b", 7)], amount=amount)
    firsts = [(size * Decimal("0.3")).to_integral(ROUND_HALF_UP) for size in sizes]
    for rule in ("error", "warn"):
        split(sign_rule=rule)
        assert parts(pg) == [each * unit for each in (*firsts, *map(sub, sizes, firsts))]


def test_a_long_number_is_shared_to_its_last_place(pg):
    fill(pg, [("IT", 1_000_000)], THIRDS, amount="numeric(38,18)")
    split()
    assert parts(pg) == [Decimal(f"333333.{'3' * 17}{last}") for last in (3, 4, 3)]


@pytest.mark.parametrize(
    ("hours", "weights", "expected"), [("float8", ("1e-200", "1e200"), [0, 100]), ("real", ("3e38", "3e38"), [50, 50])]
)
def test_weights_at_the_ends_of_their_types_range_are_shared_by(pg, hours, weights, expected):
    fill(pg, [("IT", 100)], [("IT", "a", weights[0]), ("IT", "b", weights[1])], hours=hours)
    split()
    assert parts(pg) == expected


def test_a_row_that_cannot_be_allocated_passes_through_once(wh):
    drivers = [("IT", "a", 1), ("IT", "b", -1), (None, "a", 5), ("HR", "a", 0), ("HR", "b", None)]
    fill(wh, [("IT", 70), (None, 5), ("HR", 6), ("Legal", 7)], drivers)
    assert split(sign_rule="warn")["unallocated_rows"] == 4
    assert result(wh) == [("HR", None, 6, 0), ("IT", None, 70, 0), ("Legal", None, 7, 0), (None, None, 5, 0)]


@pytest.mark.parametrize("hours", ["real", "double precision"])
def test_weights_that_total_zero_but_for_rounding_allocate_nothing(wh, hours):
    fill(wh, [("IT", 70)], [("IT", "a", 0.1), ("IT", "b", 0.2), ("IT", "c", -0.3)], hours=hours)
    split(sign_rule="warn")
    assert result(wh) == [("IT", None, 70, 0)]


@pytest.mark.parametrize(
    ("rule", "expected"), [("warn", [150, -50]), ("positive", [100]), ("negative", [100]), ("absolute", [75, 25])]
)
def test_sign_rules(wh, caplog, rule, expected):
    fill(wh, [("IT", 100)], MIXED)
    with caplog.at_level(logging.WARNING):
        split(sign_rule=rule)
    assert parts(wh) == expected
    assert ("both signs" in caplog.text) == (rule == "warn")


def test_mixed_signs_are_refused_by_default_where_a_source_row_meets_them(wh):
    fill(wh, [("IT", 100), ("HR", 1)], [*MIXED, ("HR", "a", 2), ("HR", "a", -1)])
    with pytest.raises(AllocationError, match=r'both signs for dept "IT"\. '):
        split()
    split(source_filter="dept = 'HR'")
    assert result(wh) == [("HR", "a", 1, 1)]


def test_each_side_has_its_own_filter(wh):
    fill(wh, [("IT", 90), ("IT%?", 5)], THIRDS)
    split(source_filter="costs.dept <> 'IT%?' -- a comment; (", driver_filter="\"product\" NOT LIKE 'c%'")
    assert parts(wh) == [45, 45]


def test_a_rerun_replaces_and_keeps_the_tables_views_and_an_append_adds(wh):
    fill(wh, [("IT", 90)], THIRDS)
    split()
    wh.run("CREATE VIEW total AS SELECT sum(amount) AS amount FROM allocated")
    split()
    assert wh.run("SELECT amount FROM total") == [(90,)]
    split(append=True)
    assert wh.run("SELECT amount FROM total") == [(180,)]


@pytest.mark.parametrize("columns", ["dept text, amount integer, product text, alloc_status integer", "name text"])
def test_a_table_that_weave_did_not_make_is_never_dropped(wh, columns):
    fill(wh, [("IT", 100)], THIRDS)
    wh.run(f"CREATE TABLE allocated ({columns})", f"INSERT INTO allocated ({columns.split()[0]}) VALUES ('mine')")
    with pytest.raises(AllocationError, match=r'"allocated" has other columns.*drop the table yourself'):
        split()
    assert [row[0] for row in wh.run("SELECT * FROM allocated")] == ["mine"]


def test_its_own_table_follows_its_source_until_someone_adds_a_column(wh):
    fill(wh, [("IT", 100)], THIRDS, amount="integer")
    split()
    if wh.dialect == "postgres":
        wh.run("ALTER TABLE allocated ENABLE ROW LEVEL SECURITY")
    wh.run(f"DROP TABLE {SPLIT['source_table']}", f"DROP TABLE {SPLIT['driver_table']}")
    fill(wh, [("IT", 100)], THIRDS)
    split()
    assert parts(wh)[0] == Decimal("33.33")
    if wh.dialect == "postgres":
        assert wh.run("SELECT relrowsecurity FROM pg_class WHERE relname = 'allocated'") == [(True,)]
    wh.run("ALTER TABLE allocated ADD COLUMN approved_by text")
    with pytest.raises(AllocationError, match="as Weave made it"):
        split()
    assert wh.run("SELECT count(*), count(approved_by) FROM allocated") == [(3, 0)]


@pytest.mark.parametrize("append", [False, True])
def test_a_failure_part_way_leaves_the_earlier_result(wh, append):
    fill(wh, [("IT", 90), ("IT", 9000)], THIRDS)
    columns = "dept text, amount numeric(12,2) CHECK (amount < 100), product text, alloc_status integer"
    columns = columns.replace("text", "varchar") if wh.dialect == "duckdb" else columns
    wh.run(*table("allocated", columns, [("old", 1, "a", 1)]))
    with pytest.raises(Exception, match=r"(?i)check constraint"):
        split(append=append)
    assert result(wh) == [("old", "a", 1, 1)]


def test_a_result_that_does_not_tie_out_is_not_published(pg):
    fill(pg, [("IT", 90)], THIRDS)
    split()
    pg.run(
        "CREATE FUNCTION skim() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN NEW.amount := NEW.amount - 0.01; RETURN NEW; END $$",
        "CREATE TRIGGER skim BEFORE INSERT ON allocated FOR EACH ROW EXECUTE FUNCTION skim()",
    )
    with pytest.raises(AllocationError, match=r"source totals 90\.00 and its result 89\.97"):
        split()
    assert parts(pg) == [30, 30, 30]


@pytest.mark.parametrize("amount", ["numeric(12,2)", "real"])
@pytest.mark.parametrize(("append", "words"), [(False, "does not tie out"), (True, "grew by 1 rows, of the 3")])
def test_rows_that_the_result_table_swallows_are_noticed(lite, amount, append, words):
    fill(lite, [("IT", 90)], THIRDS, amount=amount)
    columns = f"dept text UNIQUE ON CONFLICT REPLACE, amount {amount}, product text, alloc_status integer"
    lite.run(*table("allocated", columns, [("old", 1, "a", 1)]))
    with pytest.raises(AllocationError, match=words):
        split(append=append)
    assert result(lite) == [("old", "a", 1, 1)]


def test_odd_names_stay_names(wh):
    key, value, target, weight = "select", 'A "%s" ?', "x`; DROP TABLE t; --", "$1 :é.{0}"
    source, result_table = quoted("Costs.2026 %"), quoted("r'?")
    wh.run(
        *table(source, f"{quoted(key)} text, {quoted(value)} integer, weight text", [("k", 9, "w")]),
        *table(
            '"order by"',
            f"{quoted(key)} text, {quoted(target)} text, {quoted(weight)} integer",
            [("k", "a", 1), ("k", "b", 2)],
        ),
    )
    for append in (False, False, True):
        split(
            source_table=f"{'public' if wh.dialect == 'postgres' else 'main'}.{source}",
            driver_table="order by",
            result_table=result_table,
            source_columns={"WEIGHT": "pass_through", value: "value"},
            driver_columns={key: "source_relation", target: "allocation_target", weight: "split_value"},
            append=append,
        )
    rows = wh.run(f"SELECT {quoted(target)}, weight, sum({quoted(value)}) FROM {result_table} GROUP BY 1, 2 ORDER BY 1")
    assert rows == [("a", "w", 6), ("b", "w", 12)]


def test_a_source_that_is_a_view_of_the_result_is_read_before_that_is_emptied(wh):
    fill(wh, [("IT", 90)], THIRDS)
    split()
    wh.run("CREATE VIEW again AS SELECT dept, amount FROM allocated")
    split(source_table="again")
    assert parts(wh) == [10] * 9


def test_a_filter_that_selects_by_chance_still_ties_out(pg):
    fill(pg, [("IT", 3)] * 200, THIRDS)
    counts = split(source_filter="random() < 0.5")
    assert sum(parts(pg)) == 3 * counts["source_rows"]


@pytest.mark.parametrize("source_filter", [None, "amount > 0"])
def test_a_source_that_is_written_to_meanwhile_still_ties_out(pg, source_filter):
    fill(pg, [("IT", 3)] * 200, THIRDS)
    done, seen = threading.Event(), set()

    def write():
        with pg.connect() as connection:
            while not done.wait(0.001):
                connection.execute("INSERT INTO costs VALUES ('IT', 3)")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        try:
            for _ in range(5):
                seen.add(rows := split(source_filter=source_filter)["source_rows"])
                assert sum(parts(pg)) == 3 * rows
        finally:
            done.set()
    assert len(seen) > 1


def test_a_source_that_holds_the_result_as_a_child_is_read_before_that_is_emptied(pg):
    fill(pg, [("IT", 90)], THIRDS)
    pg.run(
        "CREATE TABLE allocated (product text, alloc_status integer) INHERITS (costs)",
        "INSERT INTO allocated VALUES ('IT', 9, 'a', 1)",
    )
    split()
    assert parts(pg) == [3, 30] * 3


@pytest.mark.parametrize(
    "attached",
    [
        "CREATE RULE r AS ON INSERT TO allocated DO ALSO DELETE FROM costs",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM costs; RETURN NULL; END';"
        "CREATE TRIGGER t AFTER TRUNCATE ON allocated EXECUTE FUNCTION f()",
    ],
)
def test_a_rule_or_trigger_on_the_result_runs_after_the_source_is_read(pg, attached):
    fill(pg, [("IT", 90)], THIRDS)
    split()
    pg.run(attached)
    split()
    assert (parts(pg), pg.run("TABLE costs")) == ([30] * 3, [])


def test_floats_that_net_to_nothing_tie_out_though_the_source_is_emptied_meanwhile(pg, monkeypatch):
    costs = [(dept, n * 1.37 * sign) for n in range(1, 200) for dept, sign in (("IT", 1), ("HR", -1))]
    drivers = [("IT", "a", 1), ("IT", "b", 2), ("IT", "c", 4), ("HR", "a", 3), ("HR", "b", 8)]
    fill(pg, costs, drivers, amount="double precision")
    rows = Writer.rows

    def then_empty_the_source(db, query, *values):
        found = rows(db, query, *values)
        if "INSERT INTO" in query:
            pg.run("DELETE FROM costs")
        return found

    monkeypatch.setattr(Writer, "rows", then_empty_the_source)
    assert (split()["source_rows"], pg.run("TABLE costs")) == (len(costs), [])


def test_two_runs_at_once_leave_one_result(pg):
    fill(pg, [("IT", 90)] * 2000, THIRDS)
    done = []
    threads = [threading.Thread(target=lambda: done.append(split())) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(done), sum(parts(pg))) == (3, 180_000)


def test_a_key_that_matches_twice_across_types_doubles_nothing(lite):
    # The values cancel, so their total would not show it.
    lite.run(
        *table("costs", "dept integer, amount integer", [(1, 5), (1, -5)]),
        *table("drivers", "dept text, product text, hours integer", [("1", "a", 1), ("01", "a", 1)]),
    )
    with pytest.raises(AllocationError, match="more than one set of drivers"):
        split()


def test_a_fixed_point_nan_is_refused(pg):
    fill(pg, [("IT", 1), ("IT", "NaN")], THIRDS)
    with pytest.raises(AllocationError, match='"amount" holds a value that is not a finite number'):
        split()


@pytest.mark.parametrize("column", ["amount", "hours"])
def test_what_is_no_finite_number_is_refused(wh, column):
    odd = "NaN" if column == "amount" else "Infinity"
    value, weight = (odd, 1) if column == "amount" else (1, odd)
    fill(wh, [("IT", value)], [("IT", "a", weight)], amount="double precision", hours="double precision")
    with pytest.raises(AllocationError, match=f'"{column}" holds a value that is not a finite number'):
        split()


@pytest.mark.parametrize("amount", ["numeric(12,2)", "integer", ""])
def test_sqlite_keeps_decimals_that_the_type_does_not_declare(lite, amount):
    fill(lite, [("IT", 1.005)], THIRDS, amount=amount)
    split()
    assert [float(part) for part in parts(lite)] == pytest.approx([0.335] * 3)


def test_a_domain_counts_as_its_type(pg):
    pg.run("CREATE DOMAIN cash AS numeric(12,2)")
    fill(pg, [("IT", 100)], THIRDS, amount="cash")
    split()
    assert parts(pg)[0] == exact(33.33)


def test_a_result_can_be_the_next_allocations_source(wh):
    fill(wh, [("IT", 100)], THIRDS)
    split(result_table="first")
    split(source_table="first", source_columns=SPLIT["source_columns"])
    assert (len(parts(wh)), sum(parts(wh))) == (9, 100)
