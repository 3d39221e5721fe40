"""One short delivery, an unrelated failure and a dead connection, in a running Airflow."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.alerts.conftest import no_proxy, web  # noqa: F401
from tests.support.homes import SELDOM, command, found, new_home, query, weave_json
from tests.support.servers import free_port

pytestmark = pytest.mark.e2e

DAGS = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, Variable, chain, task

def copy(table, source):
    sql = [f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} AS SELECT id FROM {source}"]
    return SQLExecuteQueryOperator(task_id=table, conn_id="wh", sql=sql)

with DAG("sales", tags=["close"], default_args={"owner": "ann"}):
    chain(copy("orders", "feed"), copy("lines", "orders"), copy("totals", "lines"))
with DAG("finance", tags=["close"]):
    chain(copy("revenue", "totals"), copy("margins", "revenue"))
with DAG("rates"):
    @task
    def fetch(dag_run=None):
        print("asking with", Variable.get("rates_password"))
        if dag_run.conf.get("source") == "backup":
            raise LookupError("no rates for " + Variable.get("rates_password"))
    fetch()
with DAG("crm_sql"):
    SQLExecuteQueryOperator(task_id="read", conn_id="crm", sql="SELECT 1")
with DAG("crm_code"):
    @task
    def read():
        PostgresHook("crm").get_first("SELECT 1")
    read()
"""


def test_a_person_on_call_is_told_of_each_cause_once_and_can_act_on_it(tmp_path, web):  # noqa: F811
    weave = {"alert_channels": json.dumps({"ops": {"webhook": "hook"}}), "alert_wait_seconds": 2}
    airflow = new_home(
        tmp_path, {"weave": weave, "dag_processor": SELDOM, "core": {"min_serialized_dag_update_interval": 0}}
    )
    warehouse, file = tmp_path / "wh.db", airflow.dags / "shop.py"
    file.write_text(DAGS)
    airflow.env |= {
        "AIRFLOW_CONN_WH": json.dumps({"conn_type": "sqlite", "host": str(warehouse)}),
        "AIRFLOW_CONN_CRM": f"postgres://user:hunter3@127.0.0.1:{free_port()}/crm",
        "AIRFLOW_CONN_HOOK": web.connection("/ops"),
    }
    airflow.run("db", "migrate")
    airflow.run("variables", "set", "rates_password", "hunter2")

    def deliver(rows):
        with closing(sqlite3.connect(warehouse)) as connection, connection:
            connection.executescript("DROP TABLE IF EXISTS feed; CREATE TABLE feed (id int)")
            connection.executemany("INSERT INTO feed VALUES (?)", [(n,) for n in range(rows)])
        assert [admin.run(dag_id) for dag_id in ("sales", "finance")] == ["success"] * 2

    def heard():
        weave_json(airflow, "scan", status=int(bool(query(airflow, "SELECT 1 FROM weave_finding WHERE tier < 2"))))
        airflow.wait_for("the alerts", lambda: not query(airflow, "SELECT 1 FROM weave_alert"))
        alerts = [alert for body in web.accepted("/ops") for alert in body["alerts"]]
        # How long a task takes here depends on what else the machine is doing.
        return [(a["state"], a["rule"], a["dag_id"]) for a in alerts if not a["rule"].startswith("runs.slow")]

    def evaluated():
        count = "SELECT (SELECT count(*) FROM weave_run_end) = (SELECT count(*) FROM dag_run)"
        airflow.wait_for("the runs to be evaluated", lambda: query(airflow, count) == [(1,)])

    try:
        airflow.start()
        admin = airflow.sign_in("admin")
        admin.wait_for_dags("sales", "finance", "rates", "crm_sql", "crm_code")
        assert admin.run("rates", source="main", api_key="old-key") == "success"
        for rows in (1000, 1004, 998, 1002, 1001):
            deliver(rows)
        evaluated()
        assert heard() == []
        version = len(query(airflow, "SELECT 1 FROM dag_version"))
        file.write_text(DAGS.replace('copy("orders", "feed")', 'copy("orders", "feed WHERE id >= 0")'))
        airflow.run("dags", "reserialize")
        assert len(query(airflow, "SELECT 1 FROM dag_version")) > version
        deliver(400)
        assert admin.run("rates", source="backup", api_key="new-key") == "failed"
        evaluated()
        assert heard() == [("problem", "data.rows", "sales"), ("problem", "runs.failed", "rates")]

        problems = found(admin.get("/weave/report"), answer="problem", confidence="high")
        delivery, failure = (each for each in problems if not each["caused_by"])
        shrunk = {each["task_id"]: each["caused_by"] for each in problems if each["rule"] == "data.rows"}
        assert shrunk == {"orders": None} | dict.fromkeys(["lines", "totals", "revenue", "margins"], delivery["id"])
        text = command(airflow, "weave", "report").stdout
        assert len(text.split()) < 200, text
        assert text.index(delivery["id"]) < text.index(failure["id"])
        everything = command(airflow, "weave", "report", "--all").stdout
        assert all(each["id"] in everything for each in admin.get("/weave/report")["findings"])

        told = admin.get("/weave/explain", id=delivery["id"])
        assert [each["task_id"] for each in told["rerun"]] == ["orders", "lines", "totals", "revenue", "margins"]
        assert [each["kind"] for each in told["changes"]] == ["sql", "dag"]
        assert "+CREATE TABLE orders AS SELECT id FROM feed WHERE id >= 0" in told["changes"][0]["diff"]
        assert told["owners"] == ["ann"]
        for said in (
            command(airflow, "weave", "explain", failure["id"]).stdout,
            admin.http.get("/weave/explain", params={"id": failure["id"]}).text.replace("\\", ""),
        ):
            for part in (
                "LookupError: no rates for ***",
                "asking with ***",
                '"source" went from "main" to "backup"',
                "api_key",
            ):
                assert part in said
            assert [secret for secret in ("hunter2", "old-key", "new-key") if secret in said] == []

        assert command(airflow, "weave", "ready", "close", status=1).stdout.startswith("Not ready")
        assert "Say why" in command(airflow, "weave", "accept", delivery["id"], "--user", "ann", status=2).stderr
        done = command(airflow, "weave", "accept", f"[{delivery['id']}]", "--user", "ann", "--reason", "A shop closed")
        assert done.stdout == "Accepted 1 problem and 5 symptoms for ann.\n"
        deliver(401)
        runs = {dag_id: admin.trigger(dag_id) for dag_id in ("crm_sql", "crm_code")}
        assert [admin.wait_for_run(*run) for run in runs.items()] == ["failed"] * 2
        evaluated()
        assert [alert[:2] for alert in heard()[2:]] == [("closed", "data.rows"), ("problem", "runs.failed")]
        report = admin.get("/weave/report")
        assert found(report, answer="problem", rule="data.rows") == []
        first, second = (
            each for each in found(report, rule="runs.failed", answer="problem") if "crm" in each["dag_id"]
        )
        assert (second["caused_by"], first["evidence"]["cause"]) == (
            first["id"],
            'the connection "crm" could not be opened',
        )
    finally:
        airflow.stop()
