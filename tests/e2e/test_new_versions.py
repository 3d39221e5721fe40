"""An Airflow whose scans are a year apart."""

import pytest

from tests.support.homes import SELDOM, command, found, new_home

pytestmark = pytest.mark.e2e

SALES = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
from airflow.sdk import DAG
with DAG("sales"):
    Sql(task_id="load", conn_id="wh", sql="SELECT {} FROM feed")
"""
MANY = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
from airflow.sdk import DAG
for number in range(30):
    with DAG(f"many_{{number}}"):
        Sql(task_id="load", conn_id="wh", sql="SELECT id FROM {}")
"""
# Its first try dies while the file "fail" is there.
FAULT = """
import os
from datetime import timedelta

def misbehave(context):
    assert context["ti"].try_number > 1 or not os.path.exists(os.environ["AIRFLOW_HOME"] + "/fail")

def task_policy(task):
    if task.task_id == "plan":
        task._pre_execute_hook, task.retry_delay = misbehave, timedelta(0)
"""
RUNS = "/api/v2/dags/weave/dagRuns"


@pytest.fixture(scope="module")
def airflow(postgres, warehouse, tmp_path_factory):
    config = {
        "database": {"sql_alchemy_conn": postgres.url(postgres.new_database())},
        "dag_processor": SELDOM | {"refresh_interval": 5},
        "weave": {"scan_schedule": "0 0 1 7 *"},
    }
    airflow = new_home(tmp_path_factory.mktemp("versions"), config)
    (airflow.dags / "sales.py").write_text(SALES.format("1"))
    (airflow.home / "config").mkdir()
    (airflow.home / "config" / "airflow_local_settings.py").write_text(FAULT)
    airflow.env["AIRFLOW_CONN_WH"] = postgres.connection(warehouse)
    airflow.run("db", "migrate")
    command(airflow, "weave", "init")
    try:
        airflow.start()
        yield airflow
    finally:
        airflow.stop()


def tasks_that_ran(admin, run_id):
    assert admin.wait_for_run("weave", run_id) == "success"
    instances = admin.get(f"{RUNS}/{run_id}/taskInstances")["task_instances"]
    return {each["task_id"] for each in instances if each["state"] != "skipped"}


def test_a_new_version_is_judged_unasked_and_a_scan_runs_only_the_tasks_that_have_work(airflow):
    admin = airflow.sign_in("admin")
    admin.wait_for_dags("weave", "sales")
    airflow.wait_for("the first scan", lambda: not admin.get("/weave/report")["notices"])

    (airflow.dags / "sales.py").write_text(SALES.format("nope"))
    [problem] = airflow.wait_for("the problem", lambda: found(admin.get("/weave/report"), answer="problem"))
    assert (problem["rule"], problem["dag_id"]) == ("config.sql", "sales")
    latest = admin.get(RUNS, order_by="-id")["dag_runs"][0]
    assert (latest["conf"], tasks_that_ran(admin, latest["dag_run_id"])) == ({"new_versions": True}, {"plan"})

    # A refusal is kept once it has been seen twice.
    assert tasks_that_ran(admin, admin.trigger("weave")) == {"plan", "check_configuration", "publish"}
    before = admin.get("/weave/report")
    assert tasks_that_ran(admin, admin.trigger("weave")) == {"plan"}
    after = admin.get("/weave/report")
    assert (after["scanned_at"] > before["scanned_at"], after["notices"]) == (True, [])
    assert found(after, id=problem["id"])[0]["last_seen"] > problem["last_seen"]

    # Its end is judged as it comes, which leaves the rules between DAGs and of schedules.
    admin.http.patch("/api/v2/dags/sales", json={"is_paused": False}).raise_for_status()
    assert admin.run("sales") == "failed"
    airflow.wait_for("the run's end", lambda: found(admin.get("/weave/report"), rule="runs.failed", answer="problem"))
    ran = tasks_that_ran(admin, admin.trigger("weave"))
    assert ran == {"plan", "check_tables", "check_schedule", "publish", "publish_schedule"}
    assert admin.get("/weave/report")["notices"] == []


def test_many_new_versions_are_judged_by_one_task_and_by_the_others_if_that_fails(airflow):
    admin = airflow.sign_in("admin")
    admin.wait_for_dags("weave", "sales")
    airflow.wait_for("the first scan", lambda: not admin.get("/weave/report")["notices"])

    def tasks_that_judged(table):
        def problems():
            return [each for each in found(admin.get("/weave/report"), answer="problem") if table in each["message"]]

        (airflow.dags / "many.py").write_text(MANY.format(table))
        airflow.wait_for("the problems", lambda: len(problems()) == 30)
        return tasks_that_ran(admin, admin.get(RUNS, order_by="-id")["dag_runs"][0]["dag_run_id"])

    assert tasks_that_judged("no_such") == {"plan"}
    (airflow.home / "fail").touch()
    assert tasks_that_judged("nor_this") >= {"plan", "check_configuration", "publish"}
    (airflow.home / "fail").unlink()
