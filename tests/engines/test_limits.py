"""Measuring waits on nothing for long, and reads nothing that it should not."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from airflow.providers.duckdb.hooks.duckdb import DuckDBHook

from tests.engines.conftest import SKETCHING, on
from tests.support.profiling import counts_and_spread
from weave_airflow.engines import pushdown
from weave_airflow.engines.profiling import OUT_OF_TIME, Budget, UnmeasuredError
from weave_airflow.model.measurement import Spread
from weave_airflow.model.tables import Table

ENDLESS = "SELECT sum(a.x * b.x + c.x * d.x) FROM t a, t b, t c, t d"


@pytest.fixture
def filled(site):
    site.fill({"x": "double precision"}, [[n + 0.5] for n in range(2000)])
    return site


def reason(ask, *arguments, **options):
    with pytest.raises(UnmeasuredError) as raised:
        ask(*arguments, **options)
    return str(raised.value)


@on(*SKETCHING)
def test_the_engine_stops_a_query_when_the_budget_ends(filled):
    with closing(filled.profiler().connect()) as engine:
        assert reason(engine.rows, ENDLESS, Budget(0.2)) == OUT_OF_TIME
        if filled.kind == "postgres":
            assert filled.run("SELECT pid FROM pg_locks WHERE relation = 't'::regclass") == []


@on(*SKETCHING)
def test_the_session_cannot_write(filled):
    with (
        closing(filled.profiler().connect()) as engine,
        pytest.raises(Exception, match=r"25006|1792|READONLY|read-only"),
    ):
        engine.rows("DELETE FROM t", Budget(60))
    assert filled.before().rows == 2000


@on(*SKETCHING)
def test_a_budget_that_ends_after_counting_keeps_the_counts(filled, monkeypatch):
    budget, count = Budget(60), pushdown.count

    def count_to_the_last_moment(*arguments):
        counts = count(*arguments)
        budget.__init__(0)
        return counts

    monkeypatch.setattr(pushdown, "count", count_to_the_last_moment)
    counts, spread = counts_and_spread(filled.profiler(), Table("", "", filled.schema, "t"), budget)
    assert (counts.rows, spread.incomplete_reason) == (2000, OUT_OF_TIME)


@on("duckdb")
def test_an_engine_that_fails_while_sketching_keeps_the_counts(site):
    site.run(f"CREATE TABLE t AS SELECT {', '.join(['n / 7'] * 30)} FROM {site.numbers(100_000)}")
    site.define(extra={"memory_limit": "20MB", "threads": 1, "temp_directory": ""})
    counts, spread = site.after()
    assert (counts.rows, spread.incomplete_reason) == (100_000, "could not be measured (OutOfMemoryException)")


@on("postgres", "mysql", "sqlite")
def test_a_locked_table_is_given_up(filled):
    lock = {"postgres": "BEGIN; LOCK t", "mysql": "LOCK TABLES t WRITE", "sqlite": "BEGIN EXCLUSIVE"}[filled.kind]
    with closing(filled.connect()) as holder:
        holder.cursor().execute(lock)
        assert reason(filled.after) == "was locked"


@on("portable")
def test_the_portable_gauge_leaves_a_waiting_query_and_cancels_it(filled):
    with filled.connect() as holder:
        holder.execute("BEGIN; LOCK t")
        assert reason(filled.after, seconds=0.5) == OUT_OF_TIME
        filled.run(
            "SET statement_timeout = '20s'",
            "DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP END LOOP; END $$",
        )


@on("duckdb")
def test_a_duckdb_file_is_free_between_questions_and_is_locked_while_another_process_has_it(filled):
    profiler, table = filled.profiler(), Table("", "", "main", "t")
    assert profiler.before(table, Budget(60)).spread.rows == 2000
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print('held', flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, filled.connection["host"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "held\n"
        assert reason(profiler.after, table, None, Budget(60)) == "was locked"


@on("duckdb")
def test_a_duckdb_file_that_the_task_left_open_is_measured_and_stays_open(filled):
    with closing(DuckDBHook(duckdb_conn_id="wh").get_conn()) as left_open:
        assert filled.after()[0].rows == 2000
        left_open.execute("DELETE FROM t")


@on("sqlite", "duckdb")
def test_a_missing_file_had_no_rows_and_is_not_created(site):
    assert site.before() == Spread(rows=0)
    assert reason(site.after) == "did not exist when the task ended"
    assert not Path(site.connection["host"]).exists()


@on(*SKETCHING)
def test_a_table_that_the_catalogue_says_is_too_large_is_not_scanned(filled, monkeypatch):
    filled.run("ANALYZE TABLE t" if filled.kind == "mysql" else "ANALYZE t")
    with closing(filled.profiler().connect()) as engine:
        assert engine.schema_of(Table("", "", filled.schema, "t"), Budget(60)).estimated_rows == pytest.approx(
            2000, 0.3
        )
    monkeypatch.setattr(type(engine), "cells_per_second", 10)
    monkeypatch.delattr(pushdown, "count")
    assert reason(filled.after) == reason(filled.before) == "is too large to count within [weave] measure_seconds"


@on("postgres")
@pytest.mark.parametrize(("guarded", "asked"), [("t", "t"), ("t", "part"), ("part", "t")])
def test_row_level_security_on_a_table_or_its_family_is_found_before_anything_is_read(
    site, monkeypatch, guarded, asked
):
    site.run(
        "CREATE TABLE t (x float8) PARTITION BY RANGE (x)",
        "CREATE TABLE part PARTITION OF t DEFAULT",
        f"ALTER TABLE {guarded} ENABLE ROW LEVEL SECURITY",
    )
    monkeypatch.delattr(pushdown, "count")
    for ask in (site.before, site.after):
        with pytest.raises(UnmeasuredError, match="row-level security") as raised:
            ask(asked)
        assert raised.value.restricted


@on("postgres", "mysql")
def test_a_table_that_the_login_may_not_read_says_so(filled):
    login = filled.connection["schema"]
    if filled.kind == "postgres":
        filled.run(f"CREATE ROLE {login} LOGIN", f"GRANT INSERT ON t TO {login}")
    else:
        filled.run(f"CREATE USER {login}@localhost", f"GRANT INSERT ON t TO {login}@localhost")
    filled.define(login=login)
    assert reason(filled.after) == "may not be read by the task's connection"


@on("postgres", "mysql", "portable")
def test_a_refused_login_is_not_quoted(site):
    site.define(login="secret-name", password="secret-word")
    assert "secret" not in reason(site.after)


@on("sqlite")
def test_a_file_that_is_no_database_is_unmeasured(site):
    Path(site.connection["host"]).write_text("secret " * 100)
    assert reason(site.after) == "is in a file that could not be read"
