"""A table that grows by a day's rows, on every engine that is measured."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.engines.conftest import SKETCHING, Site, database, emptied_database  # noqa: F401
from tests.engines.lakehouse.conftest import catalog_file, delta, iceberg  # noqa: F401
from tests.support.feed import Feed, sure
from tests.support.orders import DAY, FAULTS, JOINS, TODAY, TYPES, past, rows_of
from tests.support.warehouses import insert
from weave_airflow.engines.connections import open_profiler
from weave_airflow.engines.registry import table_of_asset
from weave_airflow.model.definition import Use
from weave_airflow.model.tables import KnownBy, Table, Write


class Sql:
    def __init__(self, kind, request, types=TYPES):
        self.site, self.types = Site(kind, request), types
        self.table, self.profiler = Table("", "", self.site.schema, "t"), self.site.profiler
        self.site.fill({"id": "integer"}, [(n,) for n in range(40)], "shops")
        self.replace([])

    def replace(self, rows):
        self.site.fill(self.types, [[row[name] for name in self.types] for row in rows])

    def append(self, rows):
        self.site.run(*insert("t", [[row[name] for name in self.types] for row in rows]) or ["SELECT 1"])


class Files:
    def __init__(self, kind, request):
        self.rows, self.path = [], request.getfixturevalue("tmp_path") / "t.parquet"
        self.lake = request.getfixturevalue(kind) if kind != "parquet" else None
        uri = self.lake.uri if self.lake else str(self.path)
        self.table = table_of_asset(uri)
        self.profiler = partial(open_profiler, Write(self.table, Use.APPENDS, KnownBy.OUTLET, uri=uri), ())

    def replace(self, rows):
        self.rows, data = rows, pa.Table.from_pylist(rows)
        self.lake.replace(data) if self.lake else pq.write_table(data, self.path)

    def append(self, rows):
        self.replace(self.rows + rows)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*SKETCHING, "portable", "delta", "iceberg", "parquet"])
def test_on_every_engine_each_fault_is_found_in_the_first_run_and_a_healthy_day_is_clean(kind, request):
    store = (Files if kind in ("delta", "iceberg", "parquet") else Sql)(kind, request)
    said, expected = {}, {}
    for name, (spoil, rules) in FAULTS.items():
        store.replace(past() + spoil(rows_of(TODAY)))
        findings = Feed(store.profiler, store.table, others=JOINS).run(TODAY)
        # Files have no other table to be joined to.
        said[name], expected[name] = (
            sure(findings),
            [rule for rule in rules if rule != "orphans" or isinstance(store, Sql)],
        )
        assert {f.rule for f in findings if f.answer == "unchecked"} == {"data.columns"}
        for finding in (f for f in findings if f.answer == "problem"):
            assert (finding.evidence["batch"], len(finding.evidence["history"])) == ("2026-06-17", 20)
            assert 'whose "day" is 2026-06-17' in finding.text
    assert said == expected


@pytest.fixture
def lite(request):
    return Sql("sqlite", request)


def days(store, feed, *deliveries, first=TODAY, **options):
    """Each is given its day's healthy rows."""
    dates = [first + number * DAY for number in range(len(deliveries))]
    return [
        sure(feed.run(day, partial(store.append, each(rows_of(day))), **options))
        for day, each in zip(dates, deliveries, strict=True)
    ]


def fed(store, **options):
    store.replace(past())
    return Feed(store.profiler, store.table, **options)


def test_a_change_of_unit_is_named_as_a_factor(lite):
    findings = fed(lite).run(TODAY, partial(lite.append, FAULTS["cents"][0](rows_of(TODAY))))
    [finding] = [f for f in findings if f.answer == "problem"]
    assert "about 100 times larger than before, as after a change of unit" in finding.text


@pytest.mark.parametrize("is_seen_first", [False, True])
def test_a_week_with_its_weekend_is_clean_and_no_delivery_or_an_old_file_is_stale(lite, is_seen_first):
    feed, old = fed(lite, is_seen_first=is_seen_first), lambda rows: rows_of(TODAY - 3 * DAY)
    assert days(lite, feed, *[list] * 6, lambda rows: [], list, old, list) == [
        *[[]] * 6,
        ["rows", "stale"],
        [],
        ["rows", "stale"],
        [],
    ]


def test_a_finding_about_rows_that_are_still_there_stays_until_they_are_mended(lite):
    feed = fed(lite)
    first = feed.run(TODAY, partial(lite.append, rows_of(TODAY) * 2))
    later = [feed.run(TODAY + n * DAY, partial(lite.append, rows_of(TODAY + n * DAY))) for n in range(1, 6)]
    [twice] = [f for f in first if f.rule == "data.duplicates"]
    assert [[f.id for f in findings if f.answer == "problem"] for findings in later] == [[twice.id]] * 5
    lite.site.run("DELETE FROM t WHERE rowid NOT IN (SELECT min(rowid) FROM t GROUP BY order_id)")
    assert days(lite, feed, list, list, first=TODAY + 6 * DAY) == [[], []]


def test_a_rerun_an_old_day_and_late_rows_are_not_faults(lite):
    feed = fed(lite, is_seen_first=True)

    def reload(day, due_at, **options):
        sql = [f"DELETE FROM t WHERE day = '{day:%Y-%m-%d}'", "INSERT INTO t SELECT * FROM staged"]
        return sure(feed.run(due_at, lambda: (lite.site.run(sql[0]), lite.append(rows_of(day))), sql, **options))

    assert [reload(TODAY, TODAY), reload(TODAY, TODAY), reload(TODAY, TODAY + DAY / 9, is_dated=False)] == [[], [], []]
    assert reload(TODAY - 4 * DAY, TODAY - 4 * DAY) == []
    assert feed.measured.state.batches.series[0].key == "2026-06-13"
    late = [row | {"order_id": row["order_id"] + 50_000} for row in rows_of(TODAY - DAY)[:20]]
    ahead = [rows_of(TODAY + 2 * DAY)[0] | {"order_id": 7}]
    assert days(lite, feed, lambda rows: rows + late + ahead, list, first=TODAY + DAY) == [[], []]


def test_a_task_that_replaces_one_regions_day_is_judged_by_that_region(lite):
    sql = [f"DELETE FROM t WHERE day = '{TODAY:%Y-%m-%d}' AND region = 'north'"]
    north = [row for row in rows_of(TODAY) if row["region"] == "north"]
    feed = fed(lite)
    assert sure(feed.run(TODAY, partial(lite.append, north), sql)) == []
    assert feed.measured.state.batches.series[0].rows == len(north)


def test_a_lasting_change_of_level_and_a_month_end_are_learned(lite):
    doubled = [lambda rows: rows_of(datetime.fromisoformat(rows[0]["day"]), 700)] * 12
    assert days(lite, fed(lite), *doubled) == [*[["rows"]] * 3, *[[]] * 9]
    end = datetime(2026, 6, 30, tzinfo=UTC)
    dates = [end - age * DAY for age in range(65)]
    lite.replace([row for day in dates for row in rows_of(day, 900 if (day + DAY).day == 1 else 300)])
    assert sure(Feed(lite.profiler, lite.table).run(end)) == []


@pytest.mark.parametrize(
    "types",
    [{"id": "integer", "note": "text", "amount": "real"}, {"note": "text", "amount": "real"}],
    ids=["serial", "none"],
)
@pytest.mark.parametrize("fault", ["healthy", "half", "NULLs", "blanks"])
def test_without_a_date_a_serial_column_or_the_difference_tells_the_batch(types, fault, request):
    store = Sql("sqlite", request, types)
    feed = Feed(store.profiler, store.table, is_seen_first=True)
    store.append([row | {"id": n} for n, row in enumerate(rows_of(TODAY, 20_000))])
    for number in range(1, 8):
        rows = [row | {"id": number * 30_000 + n} for n, row in enumerate(rows_of(TODAY + 7 * number * DAY))]
        findings = feed.run(
            TODAY + number * DAY / 24, partial(store.append, FAULTS[fault][0](rows) if number == 7 else rows)
        )
    assert (sure(findings), feed.memory.column) == (FAULTS[fault][1], "id" if "id" in types else None)


@pytest.mark.parametrize("kind", SKETCHING)
def test_rows_that_each_load_stamps_are_cut_at_the_last_runs_and_no_stamp_is_kept(kind, request):
    store = Sql(
        kind, request, {"loaded_at": "datetime(3)" if kind == "mysql" else "timestamp", "amount": "double precision"}
    )

    def load(hour, spoil=list):
        at = TODAY + timedelta(hours=hour, minutes=7, seconds=13 + hour % 5)
        store.append([row | {"loaded_at": f"{at:%Y-%m-%d %H:%M:%S}"} for row in spoil(rows_of(TODAY + 7 * hour * DAY))])

    for hour in range(8):
        load(hour)
    feed, said = Feed(store.profiler, store.table, step=timedelta(hours=1)), []
    for hour, fault in enumerate(["healthy", "healthy", "half", "NULLs", "healthy"], 8):
        at = TODAY + timedelta(hours=hour)
        said.append(sure(feed.run(at, partial(load, hour, FAULTS[fault][0]), now=at + timedelta(minutes=9))))
    assert said == [[], [], ["rows"], ["empty_values"], ["empty_values"]]
    assert b":07:" not in feed.stored


def test_a_setting_names_the_column_and_a_declared_key_needs_no_baseline(request):
    store = Sql("sqlite", request, TYPES | {"shipped": "date"})
    store.replace([row | {"shipped": "2026-06-01"} for row in rows_of(TODAY) + rows_of(TODAY)[:1]])
    feed = Feed(store.profiler, store.table, column="SHIPPED", key=("order_id", "Day"))
    assert (sure(feed.run(TODAY)), feed.memory.column) == (["duplicates"], "shipped")
    [reason] = [f.text for f in Feed(store.profiler, store.table, column="nope").run(TODAY) if f.rule == "data.stale"]
    assert reason == '"t" has no column "nope", which the [weave] settings name'


def test_a_date_that_does_not_follow_the_runs_is_given_up(request):
    store = Sql("sqlite", request, {"born": "date", "amount": "real"})
    feed, dice = Feed(store.profiler, store.table), random.Random(1)
    for number in range(8):
        people = [
            {"born": f"{TODAY - dice.randint(7000, 25_000) * DAY:%Y-%m-%d}", "amount": dice.random()}
            for _ in range(300)
        ]
        assert sure(feed.run(TODAY + number * DAY, partial(store.append, people))) == []
        assert feed.memory.day is None
    assert feed.memory.rejected == ("born",)


def replaced(store, tables):
    feed = Feed(store.profiler, store.table, is_replaced=True, is_seen_first=True)
    monday = TODAY - 9 * DAY
    return [feed.run(monday + number * DAY, partial(store.replace, rows)) for number, rows in enumerate(tables)], feed


@pytest.mark.parametrize(
    ("rows", "usual", "drift"), [(3, 1.1, 0.002), (12, 250_000, 0.05), (50, 9000, 0.03), (400, 1.1, 0.002)]
)
def test_small_tables_that_drift_are_healthy_until_they_jump_or_stand_still(rows, usual, drift, request):
    store, dice = Sql("sqlite", request, {"name": "text", "amount": "real"}), random.Random(rows)
    week = [
        [{"name": f"n{n}", "amount": usual * (1 + drift * (day + dice.random()))} for n in range(rows)]
        for day in range(9)
    ]
    jumped = [row | {"amount": row["amount"] * 15.4} for row in week[-1]]
    said, feed = replaced(store, [*week[:8], jumped])
    assert list(map(sure, said)) == [*[[]] * 8, ["spread"] if rows >= 5 else []]
    assert rows < 5 or any("times larger" in finding.text for finding in said[-1])
    assert sure(replaced(store, [*week[:8], week[7]])[0][-1]) == ["stale"]
    kept = feed.stored.decode() + repr(feed.measured.state.batches)
    assert not any(f"{row['amount']:.5g}"[:6] in kept for row in jumped if usual > 2)


@pytest.mark.parametrize(
    ("fault", "rules"), [("blanks", ["empty_values"]), ("4% again", ["duplicates"]), ("renamed", ["categories"])]
)
def test_a_replaced_table_is_its_own_batch(lite, fault, rules):
    tables = [rows_of(TODAY + 7 * number * DAY) for number in range(6)]
    said, _ = replaced(lite, [*tables[:5], FAULTS[fault][0](tables[5])])
    assert [rule for rule in sure(said[-1]) if rule != "rows"] == rules
    assert all("the whole of" in f.text for f in said[-1] if f.rule == f"data.{rules[0]}")


@pytest.mark.parametrize(
    ("ids", "aside"),
    [({}, ""), ({"id": "integer"}, ' (not "id")'), ({"loaded_at": "timestamp"}, ' (not "loaded_at")')],
    ids=["none", "a row number", "a load time"],
)
def test_rows_that_repeat_are_not_said_to_do_so_in_a_column_where_they_differ(ids, aside, request):
    store = Sql("sqlite", request, ids | {"kind": "text", "amount": "real"})
    feed = Feed(store.profiler, store.table, is_replaced="loaded_at" not in ids, is_seen_first=True)
    for number, copies in enumerate([1] * 6 + [2]):
        day, rows = TODAY + number * DAY, [{"kind": f"k{n % 3}", "amount": n + number / 7} for n in range(200)]
        rows = [
            row | {"id": n, "loaded_at": f"{day + timedelta(seconds=n):%Y-%m-%d %H:%M:%S}"}
            for n, row in enumerate(rows * copies)
        ]
        write = partial(store.replace if feed.is_replaced else store.append, rows)
        said = feed.run(day, write, now=day + timedelta(minutes=10))
    [text] = [finding.text for finding in said if finding.rule == "data.duplicates"]
    assert f"200 repeat another row in every compared column{aside}, where" in text


@pytest.mark.parametrize(("distinct", "answers"), [(200, []), (100, ["unchecked"])])
def test_a_key_that_repeats_before_it_has_a_baseline_of_its_own_is_unchecked(distinct, answers, request):
    store = Sql("sqlite", request, {"id": "integer", "kind": "text", "amount": "real"})
    feed = Feed(store.profiler, store.table, is_replaced=True, is_seen_first=True)
    for number, (name, ids) in enumerate([*[("id", 200)] * 5, ("sale_id", 200), ("sale_id", distinct)]):
        store.types = {name: "integer", "kind": "text", "amount": "real"}
        rows = [{name: n % ids, "kind": f"k{n % 3}", "amount": n + number / 7} for n in range(200)]
        said = [f for f in feed.run(TODAY + number * DAY, partial(store.replace, rows)) if f.rule == "data.duplicates"]
    assert [finding.answer for finding in said] == answers
    assert all('"sale_id"' in finding.text for finding in said)


def test_a_large_table_is_not_measured_whole_and_is_still_seen_to_shrink(lite):
    feed = fed(lite, is_seen_first=True)
    lite.site.run(f"INSERT INTO t (day, amount) SELECT '2020-01-01', n FROM {lite.site.numbers(60_000)}")
    assert days(lite, feed, *[list] * 5) == [[]] * 5
    assert (feed.measured.state.counts.only_rows, feed.measured.state.after) == (True, None)
    lite.site.run("DELETE FROM t WHERE day < '2021-01-01'")
    assert days(lite, feed, list, first=TODAY + 5 * DAY) == [["rows"]]
