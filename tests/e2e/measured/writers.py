"""Tasks that write tables in every way that Weave measures. The run's conf says how many rows."""

import os
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.duckdb.hooks.duckdb import DuckDBHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, Asset, Metadata, task

HOME = Path(os.environ["AIRFLOW_HOME"])
HELD = []
NOTED = Asset("noted")
SOURCE = "SELECT id, amt + {{ params.shift }} AS amt FROM feed WHERE id <= {{ params.rows }}"


def rebuild(table):
    return f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {SOURCE}"


def note(name):
    with (HOME / "hooks_ran").open("a") as file:
        print(name, file=file)


class Deferring(SQLExecuteQueryOperator):
    def execute(self, context):
        super().execute(context)
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="done")

    def done(self, context, event=None):
        pass

    def post_execute(self, context, result=None):
        note("method")
        yield Metadata(NOTED, {"from": "a generator"})


class FailingFirst(SQLExecuteQueryOperator):
    def execute(self, context):
        if context["ti"].try_number == 1:
            self.get_db_hook().run("DROP TABLE IF EXISTS retried; CREATE TABLE retried AS SELECT 1 AS id, 0.5 AS amt")
            raise ValueError("planted")
        super().execute(context)


with DAG("writers", params={"rows": 1000, "shift": 0}):

    def sql(task_id, text, operator=SQLExecuteQueryOperator, **more):
        return operator(task_id=task_id, conn_id="wh", sql=text, **more)

    plain = sql(
        "plain", rebuild("plain"), pre_execute=lambda context: note("pre"), post_execute=lambda *_: note("post")
    )
    plain >> sql("spoil", "DELETE FROM plain")
    sql("deferred", rebuild("deferred"), Deferring, outlets=[NOTED])
    sql("retried", rebuild("retried"), FailingFirst, retries=1, retry_delay=timedelta(0))
    sql("restricted", [rebuild("salaries"), rebuild("secured"), "ALTER TABLE secured ENABLE ROW LEVEL SECURITY"])
    sql("turned_off", rebuild("turned_off"))
    sql("half_off", [rebuild("scratch_rows"), rebuild("kept")])

    sql("empty_parts", "DROP TABLE IF EXISTS parts; CREATE TABLE parts (id int, amt numeric)") >> (
        SQLExecuteQueryOperator.partial(task_id="mapped", conn_id="wh", post_execute=lambda *_: note("mapped")).expand(
            sql=[f"INSERT INTO parts {SOURCE} AND mod(id, 2) = {half}" for half in (0, 1)]
        )
    )

    @task
    def taskflow(params=None):
        hook = PostgresHook("wh")
        rows = hook.get_records("SELECT id, amt + %(shift)s FROM feed WHERE id <= %(rows)s", dict(params))
        hook.run('CREATE TABLE IF NOT EXISTS "Où ça" (id int, amt numeric); TRUNCATE "Où ça"')
        hook.insert_rows('"Où ça"', rows, executemany=True)

    @task(outlets=[Asset(f"delta://{HOME}/lake")])
    def lakehouse(params=None):
        import pyarrow
        from deltalake import write_deltalake

        amounts = [1.5 * n + params["shift"] for n in range(params["rows"])]
        write_deltalake(HOME / "lake", pyarrow.table({"amt": amounts}), mode="overwrite")

    @task.run_if(lambda context: False)
    @task
    def skipped():
        raise AssertionError

    taskflow()
    lakehouse()
    skipped()


class Guarded(SQLExecuteQueryOperator):
    def __init__(self, **arguments):
        super().__init__(pre_execute=lambda context: (HOME / "guarded").touch(), **arguments)


with DAG("awkward"):
    Guarded.partial(task_id="guarded", conn_id="wh").expand(sql=["CREATE TABLE guarded AS SELECT 1"])

    @task
    def written_out():
        hook = PostgresHook("wh")
        hook.run("CREATE TABLE written_out (n int, note text)")
        for batch in range(20):
            hook.run("INSERT INTO written_out VALUES " + ", ".join(f"({batch}, 'a;{n}')" for n in range(5000)))

    @task(outlets=[Asset("postgres://elsewhere:5432/dw/public/unseen")])
    def partly_seen():
        PostgresHook("wh").run("CREATE TABLE partly_seen AS SELECT 1")

    @task
    def locked():
        hook = PostgresHook("wh")
        hook.run("CREATE TABLE locked AS SELECT 1.5 AS amt")
        HELD.append(hook.get_conn())
        HELD[0].execute("LOCK TABLE locked")

    @task
    def vanished():
        PostgresHook("wh").run("CREATE TABLE vanished AS SELECT 1.5 AS amt")
        with PostgresHook("wh").get_conn() as connection:
            connection.pgconn.exec_(b"DROP TABLE vanished")  # beneath what Weave hears

    @task
    def through_a_view():
        PostgresHook("wh").run(["CREATE VIEW v AS SELECT id FROM feed", "INSERT INTO v SELECT 0 WHERE false"])

    @task
    def duck():
        hook = DuckDBHook(duckdb_conn_id="duck")
        hook.run("CREATE OR REPLACE TABLE t AS SELECT n / 2 AS amt FROM range(50) r(n)")

    @task(outlets=[Asset("iceberg://no_such_catalog/a/b")])
    def no_catalog():
        pass

    def refuse(*arguments):
        raise ValueError("the user's own")

    SQLExecuteQueryOperator(
        task_id="refused", conn_id="wh", sql=rebuild("refused"), params={"rows": 1, "shift": 0}, post_execute=refuse
    )
    for each in (written_out, partly_seen, locked, vanished, through_a_view, duck, no_catalog):
        each()

with DAG("untouched", tags=["weave:no-measure"]):
    SQLExecuteQueryOperator(task_id="load", conn_id="wh", sql="CREATE TABLE untouched AS SELECT 1")

with DAG("readers"):
    SQLExecuteQueryOperator(task_id="read", conn_id="wh", sql='SELECT * FROM "Où ça", deferred')
