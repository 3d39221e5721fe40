"""The commands, as a user follows them: install, migrate, run, scan, read."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.homes import ROOT, command, found, new_home, query, shell, weave_json

pytestmark = pytest.mark.e2e


def has_a_scheduler(airflow):
    return "No alive jobs" not in shell(airflow, "airflow jobs check --job-type SchedulerJob 2>&1 || true").stdout


def test_from_installing_into_an_existing_airflow_to_reading_a_finding(tmp_path):
    airflow = new_home(tmp_path)
    shutil.copy(Path(__file__).parent / "dags" / "pipelines.py", airflow.dags)
    airflow.run("db", "migrate")
    assert weave_json(airflow, "scan")["summary"] == dict.fromkeys(
        ("total", "checked", "unchecked", "no_rule", "wrote_nothing", "by_names", "problems"), 0
    )
    for (table,) in query(airflow, "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%weave%'"):
        query(airflow, f"DROP TABLE {table}")

    # Until the migration has run, Weave says so and the user's DAGs go on.
    assert "airflow db migrate" in command(airflow, "weave", "init").stdout
    assert (airflow.dags / "weave.py").read_text() == (ROOT / "dags" / "weave.py").read_text()
    for arguments in (["scan"], ["digest", "--user", "ann"]):
        done = command(airflow, "weave", *arguments, status=2)
        assert (done.stdout, "Run `airflow db migrate`" in done.stderr) == ("", True)
    try:
        airflow.start()
        admin = airflow.sign_in("admin")
        admin.wait_for_dags("nightly", "weave")
        refusal = admin.http.get("/weave/report")
        assert (refusal.status_code, "airflow db migrate" in refusal.text) == (503, True)
        assert (admin.run("nightly"), admin.run("nightly", fail=1)) == ("success", "failed")
    finally:
        airflow.stop()
    # A scheduler that was still waiting for a task has been killed, and passes for alive until its heartbeat is old.
    airflow.wait_for("Airflow to miss its scheduler", lambda: not has_a_scheduler(airflow))
    diagnosis = command(airflow, "weave", "doctor", status=1).stdout
    assert "airflow db migrate" in diagnosis
    assert "Nothing answers at" in diagnosis

    airflow.run("db", "migrate")
    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    assert found(weave_json(airflow, "scan", "--at", yesterday), answer="problem") == []
    assert query(airflow, "SELECT * FROM weave_outcome") == []
    report = weave_json(airflow, "scan", status=1)
    [problem] = found(report, dag_id="nightly", answer="problem")
    assert "scheduler has had no heartbeat" in report["notices"][0]

    done = command(airflow, "airflow", "weave", "report", "--dag", "nightly", "--format", "json")
    assert found(json.loads(done.stdout), answer="problem") == [problem]
    assert "No DAG has the id" in command(airflow, "weave", "report", "--dag", "nope", status=2).stderr
    assert '"nope"' in command(airflow, "weave", "read", problem["id"], "nope", "--user", "ann", status=2).stderr
    assert found(weave_json(airflow, "digest", "--user", "ann"), id=problem["id"])
    command(airflow, "weave", "read", problem["id"], "--user", "ann")
    assert problem["id"] not in command(airflow, "weave", "digest", "--user", "ann").stdout


def test_init_takes_a_windows_copy_as_its_own_and_leaves_any_other_file(tmp_path):
    airflow = new_home(tmp_path)
    target = airflow.dags / "weave.py"
    target.write_text((ROOT / "dags" / "weave.py").read_text(), "utf-8-sig", newline="\r\n")
    assert "up to date" in command(airflow, "weave", "init").stdout
    target.write_text("mine")
    assert "was left" in command(airflow, "weave", "init", status=2).stderr
    assert target.read_text() == "mine"
