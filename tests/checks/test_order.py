import json
import re

import pytest

from tests.support.projects import PLAIN, rebuild
from tests.support.servers import free_port
from weave_airflow.model.tables import Index


def order(project, offline=True):
    """Each suggestion as "writer > reader", with * if ticked; "reader < writer" where reversed; or "unchecked"."""
    said = set()
    for f in project.report(offline=offline).findings:
        if f.rule.startswith("order.") and f.answer == "unchecked":
            said.add("unchecked")
        elif f.rule == "order.missing":
            said.add(f"{f.evidence['writer']} > {f.evidence['reader']}{'*' * f.evidence['ticked']}")
        elif f.rule == "order.reversed":
            said.add(f"{f.evidence['reader']} < {f.evidence['writer']}")
    return sorted(said)


APPENDS = {"a": "INSERT INTO daily SELECT * FROM feed", "b": "INSERT INTO yearly SELECT * FROM daily"}
TEMP = "CREATE TEMP TABLE w AS SELECT * FROM feed; INSERT INTO {} SELECT * FROM w"
SWAP = "ALTER TABLE dim RENAME TO dim_old; ALTER TABLE dim_new RENAME TO dim; DROP TABLE dim_old"
WATERMARK = {
    "stage": rebuild("s", "feed WHERE d > (SELECT d FROM etl.marks)"),
    "load": "INSERT INTO t TABLE s",
    "mark": "UPDATE etl.marks SET d = (SELECT max(d) FROM t)",
}

CASES = {
    "appending tasks are unticked": (APPENDS, "", ["a > b"]),
    "a path through an empty task is an order": (APPENDS, "a >> EmptyOperator(task_id='e') >> b", []),
    "the wrong way round": (APPENDS, "b >> a", ["b < a"]),
    "a query before the write": ({"a": APPENDS["a"], "b": "SELECT count(*) FROM daily"}, "b >> a", ["b < a"]),
    "a guard that compares new with old": ({"a": APPENDS["a"], "b": "TABLE daily EXCEPT TABLE feed"}, "b >> a", []),
    "replacing tasks are ticked": (PLAIN, "", ["a > b*"]),
    "truncating and refilling is replacing": (
        {"a": "TRUNCATE t; INSERT INTO t SELECT * FROM feed", "b": "DELETE FROM u; INSERT INTO u SELECT * FROM t"},
        "",
        ["a > b*"],
    ),
    "what follows from the others is not suggested": (
        PLAIN | {"c": rebuild("v", "t JOIN u USING (id)")},
        "",
        ["a > b*", "b > c"],
    ),
    "what follows through an existing dependency is not suggested": (
        PLAIN | {"c": rebuild("v", "t")},
        "b >> c",
        ["a > b*"],
    ),
    "a CTE hides a table": (
        {
            "a": rebuild("orders", "x"),
            "b": "WITH orders AS (SELECT * FROM feed) INSERT INTO sales SELECT * FROM orders",
        },
        "",
        [],
    ),
    "but not from itself": (
        {"a": rebuild("orders", "x"), "b": "WITH orders AS (SELECT * FROM orders) INSERT INTO s SELECT * FROM orders"},
        "",
        ["a > b"],
    ),
    "temporary tables are each task's own": ({"a": TEMP.format("x"), "b": TEMP.format("y"), "c": "TABLE w"}, "", []),
    "a swap writes one table and reads another": (
        {"a": rebuild("dim_new", "feed"), "b": SWAP, "c": rebuild("r", "dim")},
        "",
        ["a > b*", "b > c*"],
    ),
    "another schema": (
        {"a": rebuild("stg.sales", "feed"), "b": "SET search_path TO mart; SELECT * FROM sales"},
        "",
        [],
    ),
    "the same schema": ({"a": rebuild("stg.s", "feed"), "b": "SET search_path = stg; SELECT * FROM s"}, "", ["a > b"]),
    "a path that is not known": ({"a": rebuild("stg.sales", "feed"), "b": "SELECT * FROM sales"}, "", ["unchecked"]),
    "a path of several": ({"a": rebuild("y.s", "f"), "b": "SET search_path TO x, y; TABLE s"}, "", ["unchecked"]),
    "a block": (PLAIN | {"c": "DO $$ BEGIN INSERT INTO s SELECT * FROM f; END $$"}, "", ["a > b", "unchecked"]),
    "a function": (PLAIN | {"c": "SELECT etl.refresh_all()"}, "", ["a > b", "unchecked"]),
    "a Python task": (PLAIN, "task(lambda: 1, task_id='p')()", ["a > b", "unchecked"]),
    "a table from XCom": (PLAIN | {"c": "TABLE {{ ti.xcom_pull('a') }}"}, "", ["a > b", "unchecked"]),
    "case is folded": ({"a": rebuild("Public.T", "feed"), "b": rebuild("u", '"t"')}, "", ["a > b*"]),
    "quoted case is kept": ({"a": rebuild('"T"', "feed"), "b": rebuild("u", "T")}, "", []),
    "two writers": (APPENDS | {"c": "INSERT INTO daily SELECT * FROM late"}, "", []),
    "a reader that also writes": ({"a": APPENDS["a"], "b": "UPDATE daily SET n = (SELECT max(n) FROM daily)"}, "", []),
    "a table that is cleared": (APPENDS | {"c": "TRUNCATE daily"}, "", []),
    "a table that is deleted from": (APPENDS | {"c": "DELETE FROM daily WHERE day < now()"}, "", []),
    "a table that is dropped": (APPENDS | {"c": "DROP TABLE daily"}, "", []),
    "a view": ({"a": "CREATE OR REPLACE VIEW v AS SELECT * FROM feed", "b": rebuild("u", "v")}, "", ["a > b"]),
    "a view that a task defines over a table that another fills": (
        {"a": "CREATE OR REPLACE VIEW v AS TABLE daily", "b": rebuild("u", "v"), "c": APPENDS["a"]},
        "a >> b",
        ["c > b"],
    ),
    "a watermark, with an edge missing": (WATERMARK, "load >> mark", ["stage > load"]),
    "a watermark, in order": (WATERMARK, "stage >> load >> mark", []),
    "a watermark from the clock": (WATERMARK | {"mark": "UPDATE etl.marks SET d = now()"}, "stage >> load >> mark", []),
    "a watermark, with an edge missing in the middle": (
        WATERMARK | {"clean": rebuild("c", "s"), "load": "INSERT INTO t TABLE c"},
        "stage >> clean; load >> mark",
        ["clean > load"],
    ),
    "defining a view reads no rows": ({"a": APPENDS["a"], "b": "CREATE VIEW v AS TABLE daily"}, "b >> a", []),
    "but needs the table to exist": ({"a": rebuild("t", "feed"), "b": "CREATE VIEW v AS TABLE t"}, "", ["a > b"]),
    "an empty copy reads no rows": (
        {"a": APPENDS["a"], "b": rebuild("x", "daily WHERE 1 = 0"), "c": rebuild("y", "daily LIMIT 0")},
        "[b, c] >> a",
        [],
    ),
    "an incremental load stages what its target lacks": (
        {
            "a": rebuild("s", "feed WHERE d > (SELECT max(d) FROM t)"),
            "b": rebuild("u", "s"),
            "c": "INSERT INTO t TABLE u",
        },
        "a >> b >> c",
        [],
    ),
    "a sensor waits by itself": (
        {"a": APPENDS["a"]},
        "from airflow.providers.common.sql.sensors.sql import SqlSensor\n"
        "SqlSensor(task_id='s', conn_id='wh', sql='SELECT count(*) FROM daily')",
        [],
    ),
    "creating it empty is not writing it": (APPENDS | {"c": "CREATE TABLE IF NOT EXISTS daily (n int)"}, "", ["a > b"]),
    "each reads the other's": ({"a": rebuild("t", "u"), "b": rebuild("u", "t")}, "", ["unchecked"]),
    "a cycle through existing dependencies": (
        {"a": rebuild("t", "f"), "b": rebuild("x", "t"), "c": rebuild("u", "f"), "d": rebuild("y", "u")},
        "b >> c; d >> a",
        ["unchecked"],
    ),
    "different branches": (PLAIN, "task.branch(lambda: 'a', task_id='fork')() >> [a, b]", ["unchecked"]),
}


@pytest.mark.parametrize("case", CASES)
def test_order(project, case):
    statements, edges, expected = CASES[case]
    assert order(project.tasks(edges, **statements)) == expected


def test_the_evidence_names_both_tasks_and_the_table(project):
    [finding] = project.tasks(**PLAIN).said("order.missing", offline=True)
    assert (finding.task_id, finding.text) == ("b", 'It reads "public.t", and can run before "a" has written it.')
    assert finding.evidence.items() >= {"writer": "a", "reader": "b", "table": "public.t", "ticked": True}.items()


def test_a_table_that_another_dag_writes_too_is_passed_over(project):
    project.tasks(**APPENDS).tasks(dag_id="other", late="INSERT INTO daily SELECT * FROM late")
    assert order(project) == []


def test_with_an_incomplete_index_nothing_is_ticked(project):
    (project.tasks(**PLAIN).folder / "needy.py").write_text("import airflow, a_dag_package_that_is_not_here")
    assert order(project) == ["a > b"]
    assert Index([], "a shard failed").has_every_dag is False


@pytest.mark.parametrize(
    ("second", "arguments", "expected"),
    [
        ("postgresql://other@127.0.0.1:5432/dw", "", ["a > b"]),
        ("postgres://u@localhost/archive", "", []),
        ("postgres://u@localhost:5433/dw", "", []),
        ("postgres://u@localhost/archive", ", database='dw'", ["a > b"]),
    ],
)
def test_two_connections_agree_when_they_lead_to_one_database(project, monkeypatch, second, arguments, expected):
    monkeypatch.setenv("AIRFLOW_CONN_WH", "postgres://u@LOCALHOST/dw")
    monkeypatch.setenv("AIRFLOW_CONN_SECOND", second)
    assert (
        order(project.write(f"sql('a', {APPENDS['a']!r}); sql('b', {APPENDS['b']!r}, 'second'{arguments})")) == expected
    )


def test_online_the_database_says_which_table_a_bare_name_means(project, pg_sales, monkeypatch):
    pg_sales.run("CREATE SCHEMA stg", "CREATE TABLE stg.s (id int)")
    project.tasks(a="INSERT INTO stg.s SELECT id FROM feed", b="SELECT * FROM s")
    assert order(project, offline=False) == []
    pg_sales.run(f"ALTER DATABASE {pg_sales.connection['schema']} SET search_path = public, stg")
    assert order(project, offline=False) == ["a > b"]


@pytest.mark.parametrize(
    ("conn_type", "written", "read", "same"),
    [
        ("mysql", "`T`", "dw.T", True),
        ("mysql", "T", "t", False),
        ("sqlite", '"T"', "main.t", True),
        ("snowflake", "t", '"T"', True),
        ("snowflake", "t", '"t"', False),
        ("gcpbigquery", "`p.d.T`", "p.d.T", True),
        ("gcpbigquery", "p.d.T", "p.d.t", False),
    ],
)
def test_each_engine_compares_names_in_its_own_way(project, monkeypatch, conn_type, written, read, same):
    monkeypatch.setenv("AIRFLOW_CONN_WH", json.dumps({"conn_type": conn_type, "host": "localhost", "schema": "dw"}))
    project.tasks(a=f"INSERT INTO {written} SELECT 1", b=f"SELECT * FROM {read}")
    assert order(project) == (["a > b"] if same else [])


def test_with_no_dialect_the_dag_is_unchecked(project):
    [finding] = project.tasks(**PLAIN).said("order.missing", offline=True, dialect=None)
    assert (finding.answer, "dialect" in finding.text) == ("unchecked", True)


def test_a_view_counts_as_the_tables_beneath_it(project, warehouse):
    warehouse.run("CREATE VIEW V_Sales AS SELECT * FROM sales", "CREATE VIEW outer_view AS SELECT id FROM V_Sales")
    project.tasks(a="DELETE FROM sales; INSERT INTO sales SELECT * FROM feed", b="SELECT id FROM outer_view")
    [finding] = project.said("order.missing")
    assert (finding.answer, finding.task_id, finding.evidence["writer"]) == ("problem", "b", "a")
    assert re.match(r'It reads "\S*sales" through "\S*outer_view"', finding.text)


@pytest.mark.parametrize(
    ("written", "read", "expected"),
    [("p_1", "p", ["a > b"]), ("p", "p_1", ["a > b"]), ("p_1", "p_2", []), ("v", "p_2", ["a > b"]), ("p", "m", [])],
)
def test_partitions_hold_their_parents_rows_and_a_materialized_view_its_own(project, pg_sales, written, read, expected):
    pg_sales.run("CREATE TABLE p (id int) PARTITION BY LIST (id)", "CREATE VIEW v AS TABLE p")
    pg_sales.run(*(f"CREATE TABLE p_{n} PARTITION OF p FOR VALUES IN ({n})" for n in (1, 2)))
    pg_sales.run("CREATE MATERIALIZED VIEW m AS TABLE p")
    assert order(project.tasks(a=f"INSERT INTO {written} VALUES (1)", b=f"TABLE {read}"), offline=False) == expected


def test_while_its_database_is_away_a_dags_order_is_not_clean(project, pg_sales):
    pg_sales.define(port=free_port())
    [finding] = project.tasks(a="INSERT INTO sales TABLE feed", b="TABLE v_sales").said("order.missing")
    assert (finding.answer, finding.interrupted) == ("unchecked", True)


@pytest.mark.parametrize("warehouse", ["postgres", "mysql"], indirect=True)
def test_the_server_says_who_it_is_whatever_it_is_called(project, warehouse, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_POOLED", json.dumps(warehouse.connection | {"host": "127.1"}))
    project.write("sql('a', 'CREATE TABLE t AS SELECT id FROM feed'); sql('b', 'SELECT id FROM t', 'pooled')")
    assert (order(project, offline=False), project.said("config.sql")) == (["a > b"], [])


@pytest.mark.parametrize(
    ("tasks", "edges", "why"),
    [
        (PLAIN, "task(lambda: 1, task_id='p')()", 'the tables of "p" cannot be followed'),
        (APPENDS, "", '"a" keeps rows that its table already holds'),
        (PLAIN | {"b": rebuild("u", "t, other")}, "", '"b" reads 2 tables'),
    ],
)
def test_a_suggestion_that_is_not_ticked_says_why(project, tasks, edges, why):
    [finding] = [f for f in project.tasks(edges, **tasks).said("order.missing", offline=True) if f.answer == "problem"]
    assert (finding.evidence["ticked"], finding.evidence["unticked"].startswith(why)) == (False, True)
