"""A scan that keeps verdicts must say what one that judges everything says, and do little else."""

import json
import os
import random
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from airflow.models.taskinstance import TaskInstance
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG
from sqlalchemy import delete, select, update

from tests.support.deployment import full_scan, judged
from tests.support.rules import DOCS
from tests.support.warehouses import Warehouse
from weave_airflow.airflow_io.metadata.dags import list_dag_ids
from weave_airflow.checks.catalogue import FAMILIES, _noting, can_be_accepted
from weave_airflow.checks.rule import DagRule
from weave_airflow.db import tables
from weave_airflow.engines.compiling import UnavailableError
from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.link import Link
from weave_airflow.engines.postgres.compiler import PostgresCompiler
from weave_airflow.findings import reports
from weave_airflow.findings.report.coverage import counts_of
from weave_airflow.findings.store import acceptances, findings
from weave_airflow.model.measurement import Columns, Counts, Measurement, TableState
from weave_airflow.model.tables import Table, TaskTables
from weave_airflow.model.verdict import Clean
from weave_airflow.policy import apply as apply_policy
from weave_airflow.scan.deployment import publish
from weave_airflow.scan.keeping import cores, new_versions

DAGS, TABLES = ("a", "b", "c", "d"), ("t0", "t1", "t2", "t3", "v")
STATEMENTS = (
    "INSERT INTO {0} (id) SELECT id FROM {1}",
    "DELETE FROM {0}; INSERT INTO {0} (id, amt) SELECT id, amt FROM {1}",
    "DROP TABLE IF EXISTS {0}; CREATE TABLE {0} AS SELECT * FROM {1}",
    "DROP TABLE IF EXISTS {0}; CREATE TABLE {0} AS SELECT id FROM {1}",
    "SELECT amt FROM {0}",
    "SELECT id FROM {{{{ var.value.source }}}}",
    "SELECT twice(id) FROM {0}",
    "INSERT INTO {0} (id) VALUES (1) ON CONFLICT (id) DO NOTHING",
)
TALLIES = ("dags", "tasks", "by_dag", "scanned_at", "notices")
one_engine = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)


class World:
    """A deployment and its warehouse, with a clock of its own. Each method that starts with `change_` does that."""

    def __init__(self, deployment, wh, monkeypatch, seed):
        self.deployment, self.session, self.wh, self.patch = deployment, deployment.session, wh, monkeypatch
        self.dice, self.now, self.defined = random.Random(seed), datetime.now(UTC) - timedelta(days=360), set()
        self.pick, self.rows = self.dice.choice, dict.fromkeys(DAGS, 1000)
        wh.run(*(f"CREATE TABLE {name} (id integer, amt integer)" for name in TABLES[:3]))
        self.at = Warehouses(()).link("wh", None, None)
        self.at.close()
        for dag_id in DAGS:
            self.change_definition(dag_id)

    def table(self):
        at = self.at.database
        return Table(at.server, at.catalog, at.search_path[0], self.pick(TABLES))

    def change_definition(self, dag_id):
        with DAG(dag_id, schedule=self.pick([None, "@daily"]), start_date=datetime(2020, 1, 1, tzinfo=UTC)) as dag:
            tasks = [BashOperator(task_id="code", bash_command="load")] * (self.dice.random() < 0.4)
            for name in self.dice.sample(("load", "tidy"), self.dice.randint(not tasks, 2)):
                sql = self.pick(STATEMENTS).format(*self.dice.sample(TABLES, 2))
                tasks.append(SQLExecuteQueryOperator(task_id=name, conn_id="wh", sql=sql, split_statements=True))
            if self.dice.random() < 0.3:
                ExternalTaskSensor(task_id="wait", external_dag_id=self.pick(DAGS), external_task_id="load")
            if len(tasks) > 1 and self.dice.random() < 0.5:
                tasks[0] >> tasks[1]
        apply_policy(dag)
        if dag_id in self.defined:
            self.deployment.version(dag, self.now)
        else:
            self.deployment.add(dag, self.now, relative_fileloc=f"{dag_id}.py")
        self.defined.add(dag_id)

    def change_runs(self, dag_id):
        table, is_daily = self.table(), self.dice.random() < 0.5
        for age in range(6 if is_daily else 0, -1, -1):
            state, ago = self.pick(["success"] * 5 + ["failed"]), datetime.now(UTC) - self.now + timedelta(age, 60)
            tasks = [(name, state, self.pick([10] * 6 + [900])) for name in ("load", "tidy", "code")]
            run_id, end = self.deployment.run(
                dag_id, state, ago=ago, tasks=tasks, run_type=self.pick(["scheduled", "manual"])
            )
            self.rows[dag_id] = 300 if self.dice.random() < 0.15 else 1000
            counted = TableState(
                table.id, table.label, end - timedelta(seconds=30), counts=Counts(self.rows[dag_id], Columns.of(()))
            )
            seen = TaskTables(frozenset([self.table()]), frozenset([table]), was_watched=True)
            self.deployment.measured(dag_id, run_id, "code", Measurement((counted,), observed=seen), 2)

    def change_a_task_by_hand(self, dag_id):
        latest = select(DagRun.run_id).where(DagRun.dag_id == dag_id).order_by(DagRun.end_date.desc()).limit(1)
        its = (TaskInstance.run_id == self.session.scalar(latest), TaskInstance.task_id == "load")
        self.session.execute(update(TaskInstance).where(*its).values(state=self.pick(["failed", "skipped", "success"])))

    def change_a_running_task(self, dag_id):
        self.deployment.run(
            dag_id, "running", ago=datetime.now(UTC) - self.now, tasks=[("load", "running", 1)], end_date=None
        )

    def change_state(self, dag_id):
        due = self.now + timedelta(hours=self.dice.randint(-30, 30))
        name, value = self.pick([("is_paused", None), ("is_stale", None), ("next_dagrun_create_after", due)])
        self.session.execute(
            update(DagModel).where(DagModel.dag_id == dag_id).values({name: value or self.pick([True, False])})
        )

    def change_import_errors(self, dag_id):
        if not self.session.execute(delete(ParseImportError)).rowcount:
            self.deployment.insert(
                ParseImportError, bundle_name="tests", filename=f"{dag_id}.py", stacktrace="KeyError: 1"
            )

    def change_warehouse(self, dag_id):
        one, other = self.dice.sample(TABLES[:4], 2)
        changes = [
            f"ALTER TABLE {one} DROP COLUMN amt",
            f"ALTER TABLE {one} ADD COLUMN amt integer",
            f"DROP TABLE {one}",
            f"CREATE TABLE {one} (id integer, amt integer)",
            f"CREATE UNIQUE INDEX i_{one} ON {one} (id)",
            f"DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT id FROM {other}",
            "CREATE FUNCTION twice(n integer) RETURNS integer LANGUAGE sql AS 'SELECT 2 * n'",
            "CREATE MACRO twice(n) AS 2 * n",
            "DROP FUNCTION twice",
        ]
        for change in self.dice.sample(changes, len(changes)):
            try:
                return self.wh.run(*change.split("; "))
            except Exception:  # noqa: BLE001
                continue
        return None

    def change_variable(self, dag_id):
        self.patch.setenv("AIRFLOW_VAR_SOURCE", self.pick(TABLES))

    def change_connection(self, dag_id):
        self.wh.define(**self.pick([{}, {}, {"host": "/nowhere"}]))

    def change_settings(self, dag_id):
        name, value = self.pick([("CONNECTIONS", "other"), ("RESTRICTED_TABLES", "t*")])
        self.patch.setenv(f"AIRFLOW__WEAVE__{name}", self.pick([value, "", ""]))

    def change_acceptances(self, dag_id):
        if open_ := [each for each in findings.open_problems(self.session) if can_be_accepted(each)]:
            found = self.pick(sorted(open_, key=lambda each: (each.dag_id, each.rule, each.text)))
            acceptances.put(self.session, [acceptances.Acceptance(found, found.id, "ann", "meant", self.now)])
            findings.resolve(self.session, [found.id], self.now)
        else:
            self.session.execute(delete(tables.acceptance))

    def change_time(self, dag_id):
        self.now += timedelta(hours=self.pick([1, 1, 5, 13, 26, 70]))

    def change_much_time(self, dag_id):
        self.now += timedelta(days=self.pick([3, 22, 29]))

    def step(self):
        names = [name for name in dir(self) if name.startswith("change_")]
        name = self.pick(names + ["change_time", "change_warehouse", "change_runs", "change_definition"] * 2)
        self.now += timedelta(seconds=2)
        getattr(self, name)(dag_id := self.pick(DAGS))
        self.session.commit()
        self.now += timedelta(seconds=2)
        return name, dag_id


def said(outcome):
    found = sorted(json.dumps([f.id, f.text, f.confidence, f.evidence], sort_keys=True) for f in outcome.findings)
    return outcome.covered, outcome.unchecked, outcome.task_ids, found, outcome.graph and outcome.graph.fingerprint


def agreement(world, steps):
    """Gives the share of verdicts that were kept."""
    session, last, kept, done = world.session, {}, 0, []
    for _ in range(steps):
        done.append(world.step())
        whole = judged(session, world.now, is_for_store=False).outcomes
        scan = judged(session, world.now)
        publish(session, scan, world.now)
        session.commit()
        last |= {(each.dag_id, each.family): said(each) for each in scan.outcomes}
        for each in whole:
            assert last[each.dag_id, each.family] == said(each), (each.dag_id, each.family, done[-3:])
        assert {each.as_of for each in findings.load(session, list_dag_ids(session, world.now))} <= {world.now}
        with patch.dict(os.environ, AIRFLOW__WEAVE__OVERDUE_MINUTES="525600"):
            short, long = (
                make(session, list_dag_ids(session, world.now)) for make in (reports.outline, reports.report_of)
            )
            assert reports.gap_counts(session, list_dag_ids(session, world.now)) == counts_of(long.gaps)
        assert [getattr(short, part) for part in TALLIES] == [getattr(long, part) for part in TALLIES]
        kept += 1 - len(scan.outcomes) / max(len(whole), 1)
    return kept / steps


@one_engine
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("sqlite", 0),
        *(
            pytest.param(kind, seed, marks=pytest.mark.slow)
            for seed, kind in enumerate(("postgres", "postgres", "mysql", "duckdb"), 1)
        ),
    ],
)
def test_after_any_changes_a_scan_says_what_a_full_one_does(deployment, request, monkeypatch, kind, seed):
    assert agreement(World(deployment, Warehouse(kind, request), monkeypatch, seed), 50) > 0.4


@pytest.fixture
def world(deployment, pg, monkeypatch):
    made = World(deployment, pg, monkeypatch, 5)
    made.change_runs("a")
    return made


def scan(world, **options):
    world.now += timedelta(seconds=1)
    publication = judged(world.session, world.now, **options)
    publish(world.session, publication, world.now)
    world.session.commit()
    return {(each.dag_id, each.family) for each in publication.outcomes}


def test_with_nothing_changed_nothing_is_judged_and_the_warehouse_is_asked_once(world, monkeypatch):
    assert len(scan(world)) == len(DAGS) * len(FAMILIES)
    scan(world)  # the first stored what the rules go on from
    asked, ask = [], Link._ask
    monkeypatch.setattr(Link, "_ask", lambda link, question: asked.append(link) or ask(link, question))
    world.wh.run(
        "TRUNCATE t0", "DROP TABLE t1", "CREATE TABLE t1 (id integer, amt integer)", "CREATE TABLE new (a int)"
    )
    assert (scan(world), len(asked)) == (set(), 1)
    every = [each for outcome in findings.load(world.session, DAGS) for each in outcome.findings]
    assert {each.last_seen for each in (*every, *findings.by_ids(world.session, [f.id for f in every]).values())} == {
        world.now
    }
    assert len(scan(world, is_full=True)) == len(DAGS) * len(FAMILIES)


@one_engine
def test_what_no_fingerprint_takes_in_is_judged_within_a_week(world):
    scan(world)
    world.now += timedelta(days=7)
    assert len(scan(world)) == len(DAGS) * len(FAMILIES)


@one_engine
def test_a_verdict_is_not_kept_if_its_warehouse_went_away_while_it_was_reached(world, monkeypatch):
    def away(*arguments):
        raise UnavailableError("closed the connection")

    with patch.object(PostgresCompiler, "prepare", away):
        scan(world)
    assert "closed the connection" in repr(findings.load(world.session, DAGS))
    scan(world)
    assert "closed the connection" not in repr(findings.load(world.session, DAGS))


def test_a_scan_on_two_cores_says_what_one_on_one_does(world, monkeypatch):
    for _ in range(25):
        world.step()
    alone = {
        (each.dag_id, each.family): said(each) for each in judged(world.session, world.now, is_for_store=False).outcomes
    }
    monkeypatch.setattr(cores, "LEAST_DAGS_A_PROCESS", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    assert {(each.dag_id, each.family): said(each) for each in judged(world.session, world.now).outcomes} == alone
    monkeypatch.setattr(cores, "_judge_share", lambda *given: os._exit(9))
    with pytest.raises(ChildProcessError, match="killed"):
        judged(world.session, world.now, is_full=True)


def test_a_dag_that_is_always_new_starts_only_so_many_scans(deployment, session, monkeypatch):
    started, lookout = [], new_versions.Lookout()
    monkeypatch.setattr(new_versions, "start_scan", lambda session, conf: started.append(conf))
    deployment.dag("weave")
    deployment.dag("restless")
    full_scan(session)
    assert not lookout.look(session)
    for _ in range(10):
        deployment.version(DAG("restless"))
        lookout.look(session)
    assert len(started) == new_versions.MOST_SCANS_AN_HOUR
    deployment.dag("another")
    deployment.run("weave", "running", end_date=None)
    assert not lookout.look(session)
    session.execute(delete(TaskInstance))
    session.execute(delete(DagRun))
    assert lookout.look(session)


@one_engine
@pytest.mark.parametrize(("reads", "is_kept"), [("once", True), ("now", False), ("index", False)])
def test_an_added_rule_that_looks_beyond_its_dag_is_asked_each_time(world, monkeypatch, reads, is_kept):
    rule = _noting(DagRule(id="runs.ours", judge=lambda dag, context: getattr(context, reads) and Clean(), **DOCS))
    monkeypatch.setitem(FAMILIES, "runs", replace(FAMILIES["runs"], rules=(rule,)))
    scan(world)
    assert (("b", "runs") not in scan(world)) is is_kept


@one_engine
def test_a_table_that_is_yet_to_be_made_is_followed_through_all_its_makers(deployment, session, pg):
    def dag(dag_id, sql):
        with DAG(dag_id) as made:
            SQLExecuteQueryOperator(task_id="load", conn_id="wh", sql=sql)
        apply_policy(made)
        return made

    deployment.add(dag("first", "CREATE TABLE one AS SELECT 1 AS amt"))
    deployment.add(dag("second", "CREATE TABLE two AS SELECT * FROM one"))
    deployment.add(dag("third", "SELECT amt FROM two"))
    full_scan(session)
    assert findings.open_problems(session) == []
    deployment.version(dag("first", "CREATE TABLE one AS SELECT 1 AS amount"))
    full_scan(session)
    assert [(each.dag_id, each.rule) for each in findings.open_problems(session)] == [("third", "config.sql")]


def loads(deployment, sql, dag_id="sales"):
    with DAG(dag_id) as made:
        SQLExecuteQueryOperator(task_id="load", conn_id="wh", sql=sql)
    apply_policy(made)
    deployment.add(made)


def broken(session):
    full_scan(session)
    return [each.dag_id for each in findings.open_problems(session) if each.rule == "config.sql"]


@one_engine
def test_the_stamps_wait_for_no_lock_and_follow_a_functions_row_type(deployment, session, pg_sales):
    pg_sales.run("CREATE VIEW v AS TABLE feed", "CREATE FUNCTION f() RETURNS SETOF sales LANGUAGE sql AS 'TABLE sales'")
    with closing(pg_sales.connect()) as holder, closing(Warehouses(())) as warehouses:
        holder.execute("BEGIN; TRUNCATE feed")
        assert "public.v" in warehouses.link("wh", None, None).stamps
    loads(deployment, "SELECT amt FROM f()")
    assert broken(session) == broken(session) == []
    pg_sales.run("ALTER TABLE sales DROP COLUMN amt")
    assert broken(session) == ["sales"]


@one_engine
def test_a_table_that_was_missing_only_while_it_was_made_again_is_no_lasting_problem(deployment, session, pg_sales):
    prepare = PostgresCompiler.prepare

    def meanwhile(*given):
        pg_sales.run("ALTER TABLE feed RENAME TO away")
        try:
            return prepare(*given)
        finally:
            pg_sales.run("ALTER TABLE away RENAME TO feed")

    loads(deployment, "SELECT id FROM feed")
    with patch.object(PostgresCompiler, "prepare", meanwhile):
        assert broken(session) == ["sales"]
    assert broken(session) == []


@one_engine
def test_a_crash_is_not_kept(deployment, session, pg_sales):
    loads(deployment, "SELECT nope FROM feed")
    with patch.object(PostgresCompiler, "prepare", side_effect=KeyError):
        assert broken(session) == broken(session) == []
    assert broken(session) == ["sales"]


@one_engine
def test_a_task_that_starts_as_a_scan_does_is_looked_at_again(world):
    run_id, _ = world.deployment.run("b", "running", tasks=[("load", "deferred", 1)], end_date=None)
    world.session.execute(
        update(DagRun).where(DagRun.run_id == run_id).values(run_after=world.now, start_date=world.now)
    )
    its = {"start_date": world.now + timedelta(minutes=1), "end_date": None}
    world.session.execute(update(TaskInstance).where(TaskInstance.run_id == run_id).values(its))
    scan(world)
    assert ("b", "runs") not in scan(world)
    world.now += timedelta(minutes=2)
    assert ("b", "runs") in scan(world)
