"""The run policy, the loads family and the commands, through a real scheduler."""

import shutil
from pathlib import Path

import pytest

from tests.support.homes import command, found, weave_json

pytestmark = pytest.mark.e2e
TABLES = ("raw", "mart", "slow", "later", "copied")


@pytest.fixture(scope="module")
def estate(airflow, ann, postgres, warehouse):
    with postgres.connect(warehouse) as db:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, run text)")
        shutil.copy(Path(__file__).parent / "loaded" / "estate.py", airflow.dags)
        ann.wait_for_dags("estate")
        yield Estate(airflow, ann, db)


class Estate:
    def __init__(self, airflow, user, db):
        self.airflow, self.user, self.db = airflow, user, db

    def run(self, **conf):
        return self.ended(self.user.trigger("estate", **conf))

    def ended(self, run_id):
        """Airflow's state of the run, Weave's outcome of it, and each task's outcome."""
        self.run_id, state = run_id, self.user.wait_for_run("estate", run_id)
        path = f"/api/v2/dags/estate/dagRuns/{run_id}/taskInstances/run_outcome/xcomEntries/return_value"
        said = self.user.get(path, stringify=False)["value"]
        return state, said["outcome"], said["tasks"]

    def loaded(self):
        """The tables that the last run wrote."""
        query = "SELECT 1 FROM {} WHERE run = %s"
        return {table for table in TABLES if self.db.execute(query.format(table), [self.run_id]).fetchone()}

    def problem(self, rule, dag_id="estate", **fields):
        def of_this_run():
            said = found(self.user.get("/weave/report", dag_id=dag_id), rule=rule, answer="problem", **fields)
            return [each for each in said if each["evidence"]["run_id"] == self.run_id]

        [finding] = self.airflow.wait_for(f"the finding {rule}", of_this_run, 60)
        return finding


def test_a_tolerated_reject_blocks_nothing_and_ends_green(estate):
    state, outcome, tasks = estate.run(raw="reject", fault_tolerant=True)
    assert (state, outcome) == ("success", "succeeded_with_rejects")
    assert tasks == {"raw": "succeeded_with_rejects", "mart": "succeeded", "slow": "succeeded", "later": "succeeded"}
    assert estate.problem("loads.rejects", task_id="raw")["evidence"]["rejects"] == {"blank_primary_key": 1}


def test_fail_fast_starts_nothing_new_and_lets_a_running_task_finish(estate):
    run_id = estate.user.trigger("estate", raw="fail", slow="wait")
    path = f"/api/v2/dags/estate/dagRuns/{run_id}/taskInstances/raw"
    estate.airflow.wait_for("the failure", lambda: estate.user.get(path)["state"] == "failed")
    (estate.airflow.home / f"{run_id}.go").touch()
    tasks = {"raw": "failed", "mart": "blocked", "slow": "succeeded", "later": "never_scheduled"}
    assert estate.ended(run_id) == ("failed", "partially_succeeded", tasks)
    assert estate.loaded() == {"slow"}
    evidence = estate.problem("loads.partial")["evidence"]
    lists = [evidence[name] for name in ("changed", "failed", "blocked", "never_scheduled")]
    assert (lists, sorted(evidence["rerun"])) == ([["slow"], ["raw"], ["mart"], ["later"]], ["later", "mart", "raw"])
    assert estate.problem("runs.failed")["evidence"]["failed_tasks"] == ["raw"]
    health = weave_json(estate.airflow, "health", "--dag", "estate", status=1)["targets"]
    states = {"public.raw": "failed", "public.later": "stale", "public.mart": "stale", "public.slow": "established"}
    assert [(each["target"], each["state"]) for each in health] == list(states.items())


def test_fault_tolerance_goes_on_after_a_failure_but_not_after_an_invalid_task(estate):
    tasks = {"raw": "failed", "mart": "succeeded", "slow": "invalid", "later": "blocked"}
    assert estate.run(raw="fail", slow="invalid", fault_tolerant=True) == ("failed", "partially_succeeded", tasks)
    assert estate.loaded() == {"mart"}
    assert estate.problem("loads.stale", task_id="mart")["evidence"]["behind"] == ["raw"]


def test_only_the_selection_runs_and_an_operators_own_choice_governs_its_rejects(estate):
    assert estate.run(select=["later"], later="reject", fault_tolerant=True) == (
        "failed",
        "failed",
        {"later": "failed"},
    )
    assert estate.loaded() == set()
    assert estate.db.execute("SELECT weave_run_id FROM later_rejects").fetchall() == [(estate.run_id,)]


def test_a_mass_delete_is_refused_until_a_waiver_matches_the_whole_task_id(estate):
    estate.db.execute("INSERT INTO raw SELECT n, 'old' FROM generate_series(1, 4) n ON CONFLICT DO NOTHING")
    shrink = {"select": ["raw"], "raw": "shrink", "fault_tolerant": True}
    assert estate.run(**shrink, ignore_stability_threshold=["ra"])[:2] == ("failed", "failed")
    refused = estate.problem("loads.refused")
    assert "delete 3 of 4 rows (75%, over the limit of 5%)" in refused["message"]
    assert estate.run(**shrink, dry_run=True)[0] == "success"
    assert estate.db.execute("SELECT count(*) FROM raw").fetchone() == (4,)
    assert estate.run(**shrink, **refused["evidence"]["waiver"]) == ("success", "succeeded", {"raw": "succeeded"})
    assert estate.db.execute("SELECT count(*) FROM raw").fetchone() == (1,)
    assert "with its limits waived" in command(estate.airflow, "weave", "health", status=1).stdout


def test_a_conf_with_a_mistake_starts_nothing(estate):
    assert estate.run(select=["rw"]) == ("failed", "failed", {})
    assert estate.loaded() == set()


def test_any_dags_mixed_run_is_reported(estate):
    estate.run_id = estate.user.trigger("unguarded")
    evidence = estate.problem("loads.partial", "unguarded")["evidence"]
    lists = [evidence[name] for name in ("may_have_changed", "failed", "blocked", "rerun")]
    assert lists == [["first"], ["second"], ["third"], ["second", "third"]]


def test_a_source_reads_from_its_bookmark_until_that_is_reset(estate):
    home, db = estate.airflow.home, estate.db
    (home / "staged").mkdir()
    (home / "staged" / "a.csv").write_text("1")
    db.execute("CREATE TABLE events AS SELECT 1 AS id, 'first' AS run, now() - interval '9 days' AS at")
    db.execute("INSERT INTO events VALUES (0, 'first', now() - interval '8 days')")
    assert estate.user.run("since") == "success"
    assert (home / "landed" / "a.csv").read_text() == "1"
    db.execute("UPDATE events SET run = 'unseen'; INSERT INTO events VALUES (2, 'second', now() - interval '7 days')")
    assert estate.user.run("since") == "success"
    assert db.execute("SELECT run FROM copied ORDER BY id").fetchall() == [("unseen",), ("first",), ("second",)]
    assert command(estate.airflow, "weave", "bookmark", "wh", "copied", "--reset").stdout.startswith(
        "Reset since/copied: "
    )
    assert estate.user.run("since") == "success"
    assert db.execute("SELECT run FROM copied ORDER BY id").fetchall() == [("unseen",), ("unseen",), ("second",)]
    assert "does not exist" in command(estate.airflow, "weave", "bookmark", "wh", "copy", status=2).stderr
