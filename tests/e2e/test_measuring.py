"""Real tasks measure real tables. They run as `airflow dags test` runs them, with no server to call."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.homes import command, found, new_home, query, weave_json

pytestmark = pytest.mark.e2e
HERE = Path(__file__).parent
WRITERS = {"plain", "deferred", "retried", "mapped", "taskflow", "lakehouse", "half_off"}


@pytest.fixture(scope="module")
def measured(postgres, tmp_path_factory):
    """Four healthy runs, then one with a third of the rows and shifted amounts. Then a scan."""
    database = postgres.new_warehouse()
    settings = {
        "restricted_tables": "Public.SAL*",
        "unmeasured_tasks": "writers/turned_*",
        "unmeasured_tables": "Scratch_*",
    }
    airflow = new_home(tmp_path_factory.mktemp("measured"), {"weave": settings})
    airflow.env["AIRFLOW_CONN_WH"] = postgres.connection(database)
    airflow.env["AIRFLOW_CONN_DUCK"] = json.dumps({"conn_type": "duckdb", "host": str(airflow.home / "duck.db")})
    shutil.copy(HERE / "measured" / "writers.py", airflow.dags)
    airflow.run("db", "migrate")
    airflow.run("dags", "reserialize")
    confs = [*[{}] * 4, {"rows": 300, "shift": 900}]
    out = airflow.home / "results.json"
    command(airflow, "python", HERE / "run_dags.py", out, *(f"writers={json.dumps(conf)}" for conf in confs))
    assert [state for state, _ in json.loads(out.read_text())] == ["success"] * 5
    xcom = query(airflow, "SELECT task_id, value FROM xcom WHERE key = 'weave_measurement'")
    return airflow, xcom, weave_json(airflow, "scan", status=1)


def test_every_kind_of_task_is_measured_once_before_the_next_task_changes_its_table(measured):
    _, _, report = measured
    rows = {
        f["task_id"]: (f["evidence"]["rows"], f["evidence"]["mean"], f["evidence"]["runs"])
        for f in found(report, rule="data.rows", answer="problem")
    }
    assert rows == dict.fromkeys(WRITERS, (300, 1000, 4))


def test_spread_is_compared_with_the_table_as_it_was_before_the_tasks_first_try(measured):
    _, _, report = measured
    shifted = {f["task_id"]: f for f in found(report, rule="data.spread", answer="problem", confidence="high")}
    assert shifted.keys() == WRITERS
    assert all("median went from about 7" in finding["message"] for finding in shifted.values())


def test_a_finding_lists_who_reads_the_table(measured):
    _, _, report = measured
    for task_id in ("taskflow", "deferred"):
        [finding] = found(report, rule="data.rows", task_id=task_id)
        assert finding["evidence"]["downstream"] == [{"dag_id": "readers", "task_id": "read"}]
        assert 'Downstream, "readers/read" reads that table' in finding["message"]


def test_nothing_of_a_restricted_table_is_in_xcom_or_the_store(measured):
    airflow, xcom, report = measured
    texts = [value for task_id, value in xcom if task_id == "restricted"]
    texts += [
        str(row)
        for row in query(airflow, "SELECT counts, sketches FROM weave_measurement WHERE task_id = 'restricted'")
    ]
    assert len(texts) == 10
    assert not any("amt" in text or '"rows' in text for text in texts)
    reasons = [f["message"] for f in found(report, task_id="restricted", rule="data.rows", answer="unchecked")]
    assert sum("restricted by row access" in reason for reason in reasons) == 2


def test_only_the_last_memories_are_left_in_xcom_and_old_sketches_are_dropped(measured):
    airflow, _, _ = measured
    left = "SELECT key FROM xcom WHERE key LIKE 'weave%' UNION SELECT key FROM task_state_store"
    assert query(airflow, left) == [("weave_memory",)]
    assert query(airflow, "SELECT count(*) FROM xcom WHERE (task_id, key) = ('plain', 'weave_memory')") == [(3,)]
    assert query(airflow, "SELECT count(*), count(sketches) FROM weave_measurement WHERE task_id = 'plain'") == [(5, 4)]


def test_a_task_that_is_turned_off_is_unchecked_and_one_that_writes_nothing_has_no_data_rule(measured):
    _, xcom, report = measured
    assert {task_id for task_id, _ in xcom} == WRITERS | {"restricted"}
    assert "no counts were recorded" in found(report, task_id="turned_off", rule="data.rows")[0]["message"]
    assert found(report, task_id="spoil", rule="data.rows") == []


def test_a_table_that_is_turned_off_is_unchecked_and_its_tasks_other_table_is_judged(measured):
    _, _, report = measured
    for rule in ("data.rows", "data.empty_values", "data.spread", "data.columns"):
        [unchecked] = found(report, task_id="half_off", rule=rule, answer="unchecked")
        assert '"public.scratch_rows" is not measured, as [weave] unmeasured_tables asks' in unchecked["message"]
    [problem] = found(report, task_id="half_off", rule="data.rows", answer="problem")
    assert "public.kept" in problem["message"]


def test_measuring_never_fails_a_task_and_the_users_own_error_still_does(measured):
    airflow, _, _ = measured
    command(airflow, "python", HERE / "run_dags.py", airflow.home / "results.json", "awkward", "untouched")
    [(_, instances), _] = json.loads((airflow.home / "results.json").read_text())
    assert {task_id for task_id, _, state in instances if state != "success"} == {"refused"}
    report = weave_json(airflow, "scan", status=1)
    reasons = {
        f["task_id"]: f["message"] for f in report["findings"] if f["rule"] == "data.rows" and f["dag_id"] != "writers"
    }
    assert (airflow.home / "guarded").exists()
    assert any("public.unseen" in f["message"] for f in found(report, task_id="partly_seen", rule="data.rows"))
    expected = {
        "locked": "was locked",
        "vanished": "exist",
        "through_a_view": "is a view",
        "no_catalog": "a.b",
        "duck": "was counted in no finished run before the last",
        "guarded": "was counted in no finished run",
        "written_out": "was counted in no finished run",
        "refused": "it failed",
        "load": "no counts were recorded",
    }
    assert {task_id: reasons[task_id] for task_id, part in expected.items() if part not in reasons[task_id]} == {}


def test_the_users_own_hooks_still_run(measured):
    airflow, _, _ = measured
    ran = (airflow.home / "hooks_ran").read_text().split()
    assert {name: ran.count(name) for name in ran} == {"pre": 5, "post": 5, "method": 5, "mapped": 10}
    assert "a generator" in str(query(airflow, "SELECT extra FROM asset_event"))
    assert query(airflow, "SELECT DISTINCT state FROM task_instance WHERE task_id = 'skipped'") == [("skipped",)]
