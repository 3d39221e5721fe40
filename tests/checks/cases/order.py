from tests.checks.cases import Case
from tests.support.projects import PLAIN, as_tasks, rebuild


def pair(finding):
    """A suggestion is "writer > reader", with * if ticked, and a reversed pair "reader < writer"."""
    said = finding.evidence
    if finding.answer == "unchecked":
        return f"unchecked {finding.rule}"
    if finding.rule == "order.missing":
        return f"{said['writer']} > {said['reader']}{'*' * said['ticked']}"
    return f"{said['reader']} < {said['writer']}"


def by_both_rules(said):
    return [
        *(each for each in said if each != "unchecked"),
        *[f"unchecked {rule}" for rule in BOTH.split()] * ("unchecked" in said),
    ]


BOTH = "order.missing order.reversed"
APPENDS = {"a": "INSERT INTO daily SELECT * FROM feed", "b": "INSERT INTO yearly SELECT * FROM daily"}
TEMP = "CREATE TEMP TABLE w AS SELECT * FROM feed; INSERT INTO {} SELECT * FROM w"
SWAP = "ALTER TABLE dim RENAME TO dim_old; ALTER TABLE dim_new RENAME TO dim; DROP TABLE dim_old"
WATERMARK = {
    "stage": rebuild("s", "feed WHERE d > (SELECT d FROM etl.marks)"),
    "load": "INSERT INTO t TABLE s",
    "mark": "UPDATE etl.marks SET d = (SELECT max(d) FROM t)",
}

# Each task's SQL, the dependencies, and what is said.
DAGS = {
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

CASES = [
    Case(BOTH, {"sales": as_tasks(edges, **statements)}, by_both_rules(said), pair, name)
    for name, (statements, edges, said) in DAGS.items()
]
