"""Weave on DAGs that were not written for it: the examples that ship with Airflow."""

import json
from pathlib import Path

import pytest

from tests.support.homes import command, found, new_home, query, weave_json

pytestmark = pytest.mark.e2e

RUN = [
    "example_dynamic_task_mapping",
    "example_failed_dag",
    "example_setup_teardown",
    "example_skip_dag",
    "example_task_group_decorator",
    "tutorial_taskflow_api",
]
OFF, ON = {"AIRFLOW__WEAVE__POLICY": "False"}, {}


def parse(airflow, env):
    """Each DAG's number of versions, hash and definition."""
    command(airflow, "airflow", "dags", "reserialize", **env)
    rows = query(
        airflow,
        "SELECT v.dag_id, v.version_number, s.dag_hash, s.data FROM dag_version v "
        "JOIN serialized_dag s ON s.dag_version_id = v.id ORDER BY v.version_number",
    )
    return {dag_id: (number, hash_, json.loads(data)["dag"]) for dag_id, number, hash_, data in rows}


def results(airflow, env):
    out = airflow.home / "results.json"
    command(airflow, "python", Path(__file__).parent / "run_dags.py", out, *RUN, **env)
    return json.loads(out.read_text())


def structure(definition):
    tasks = [task["__var"] for task in definition["tasks"]]
    return {t["task_id"]: (t["task_type"], t.get("trigger_rule"), t.get("downstream_task_ids")) for t in tasks}


def test_airflows_examples_are_all_accounted_for_and_unchanged(tmp_path):
    airflow = new_home(tmp_path, {"core": {"load_examples": True, "min_serialized_dag_update_interval": 0}})
    airflow.run("db", "migrate")
    first = parse(airflow, OFF)
    without = results(airflow, OFF)
    before, installed = parse(airflow, OFF), parse(airflow, ON)
    assert results(airflow, ON) == without
    again = parse(airflow, ON)

    assert len(before) > 60
    assert installed.keys() == before.keys()
    # Some examples put the time of parsing in their definition, with or without Weave.
    steady = [dag_id for dag_id in before if first[dag_id][1] == before[dag_id][1]]
    assert len(steady) > 0.9 * len(before)
    for dag_id, (_, _, definition) in installed.items():
        assert structure(definition) == structure(before[dag_id][2])
        assert (definition["has_on_success_callback"], definition["has_on_failure_callback"]) == (True, True)
    for dag_id in steady:
        assert installed[dag_id][0] - before[dag_id][0] == (dag_id in RUN)
        assert again[dag_id][:2] == installed[dag_id][:2]

    report = weave_json(airflow, "scan", status=1)
    summary = report["summary"]
    # One of the provider's examples needs a later Airflow.
    broken = sorted(file for (file,) in query(airflow, "SELECT filename FROM import_error"))
    assert sorted(f["evidence"]["file"] for f in found(report, rule="config.import")) == broken
    assert summary["total"] == len(broken) + sum(1 + len(definition["tasks"]) for _, _, definition in again.values())
    assert summary["checked"] + summary["unchecked"] + summary["no_rule"] == summary["total"]
    assert [
        f for f in report["findings"] if "crash" in f["message"] or "timetable" in f["message"].partition("—")[2]
    ] == []
    assert sorted((f["dag_id"], f["rule"]) for f in found(report, answer="problem") if f["dag_id"]) == [
        # These wait for assets that no example produces, the second for two.
        ("asset_consumes_1_never_scheduled", "tables.abandoned"),
        *[("asset_consumes_unknown_never_scheduled", "tables.abandoned")] * 2,
        ("consume_1_or_both_2_and_3_with_asset_expressions", "tables.abandoned"),
        # It waits for a task group that its parent does not have.
        ("example_external_task_marker_child", "config.reference"),
        ("example_failed_dag", "runs.failed"),
    ]
