"""DAGs as the metadata database has them: the source of `weave scan`, of a run's end and of the `weave` DAG's pages."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.assets import read_awaited
from weave_airflow.airflow_io.metadata.attempts import read_attempts, read_next_due
from weave_airflow.airflow_io.metadata.dags import read_dag_status
from weave_airflow.airflow_io.metadata.definitions import read_definitions, stored_definitions
from weave_airflow.airflow_io.metadata.runs import read_runs, run_window
from weave_airflow.airflow_io.metadata.unfinished import read_unfinished
from weave_airflow.checks.data import DATA
from weave_airflow.checks.rule import Needs
from weave_airflow.checks.tables import TABLES
from weave_airflow.engines.registry import table_of_asset
from weave_airflow.findings.store import acceptances, findings
from weave_airflow.graph import store as graph_store
from weave_airflow.lineage.across import faults_among
from weave_airflow.measure.history import read_measurements, read_observed, take_in
from weave_airflow.model.across.graph import DagGraph
from weave_airflow.model.across.history import Across, Past, Question
from weave_airflow.model.definition import TaskDefinition
from weave_airflow.model.finding import Outcome
from weave_airflow.model.measurement import Measurement
from weave_airflow.model.snapshot import RECENT_RUNS, Dag, Run, Task
from weave_airflow.model.tables import TaskTables
from weave_airflow.scan import parse_store
from weave_airflow.scan.keeping import store as kept
from weave_airflow.scan.protocol import PAGE_SIZE, KeptSource, KnownPage, Learnt, SnapshotPage, Sought, Survey
from weave_airflow.schedules.changes import track_changes
from weave_airflow.schedules.events import read_schedules


@dataclass
class DatabaseSource(KeptSource):
    session: Session
    dag_ids: Sequence[str]
    now: datetime
    # The outcomes will be stored, so those may leave out a graph that is.
    is_for_store: bool = True

    def pages(self, needs: Needs) -> Iterator[SnapshotPage]:
        for start in range(0, len(self.dag_ids), PAGE_SIZE):
            dag_ids = self.dag_ids[start : start + PAGE_SIZE]
            take_in(self.session, dag_ids)
            if Needs.SCHEDULES in needs:
                track_changes(self.session, dag_ids)
            dags = snapshot(self.session, dag_ids, self.now, needs)
            parses = parse_store.load(self.session, dag_ids) if Needs.TABLES in needs else {}
            graphs = (
                graph_store.fingerprints(self.session, dag_ids) if Needs.GRAPH in needs and self.is_for_store else {}
            )
            self.session.commit()  # a warehouse or a cluster may be slow, and a transaction should not wait on it
            yield SnapshotPage(self.now, dags, parses, graphs)

    def only(self, dag_ids: Collection[str]) -> DatabaseSource:
        return replace(self, dag_ids=list(dag_ids))

    def definition(self, dag_id: str) -> Dag:
        return next(self.only([dag_id]).pages(Needs.DEFINITIONS)).dags[0]

    def survey(self, dag_ids: Collection[str] | None) -> Survey:
        return kept.survey(self.session, self.dag_ids if dag_ids is None else dag_ids, self.now)

    def known_page(self, after: str) -> KnownPage:
        return kept.known_page(self.session, after) if self.is_for_store else KnownPage({}, None)

    def known_part(self, sought: Sought) -> KnownPage:
        return kept.known_part(self.session, sought)

    def keep_known(self, learnt: Learnt) -> None:
        if self.is_for_store:
            kept.save(self.session, learnt)
            self.session.commit()

    def past(self, question: Question) -> Past:
        former = graph_store.former_writers(self.session, self.now, question.unwritten)
        tasks = dict(question.tasks)
        for dag_id, task_id in former.values():
            tasks[dag_id] = tasks.get(dag_id, frozenset()) | {task_id}
        attempts = read_attempts(self.session, tasks, question.now)
        faults = faults_among(findings.about_tables(self.session, tasks, [DATA.name]))
        resting = {
            dag_id: frozenset(task_id for task_id in tasks[dag_id] if its.get(task_id, question.now) > question.now)
            for dag_id, its in read_next_due(self.session, tasks, question.now).items()
        }
        self.session.commit()
        return Past(attempts, faults, former, resting=resting)

    def keep_parses(self, by_dag: Iterable[tuple[str, str]]) -> None:
        parse_store.save(self.session, dict(by_dag))
        self.session.commit()

    def keep_graphs(self, outcomes: Sequence[Outcome]) -> Sequence[Outcome]:
        if not self.is_for_store:
            return outcomes
        graph_store.save(self.session, outcomes)
        # Should this scan die, the stored verdicts must not vouch for graphs that are not theirs.
        if changed := [each.dag_id for each in outcomes if each.graph and not each.graph.is_stored]:
            findings.expire(self.session, TABLES.name, changed)
        self.session.commit()
        return [replace(o, graph=DagGraph(o.graph.fingerprint, is_stored=True)) if o.graph else o for o in outcomes]


def snapshot(session: Session, dag_ids: Collection[str], now: datetime, needs: Needs = Needs.RUNS) -> tuple[Dag, ...]:
    """It only reads, and makes no query for each DAG."""
    history = read_runs(session, dag_ids, now) if Needs.RUNS in needs else {}
    recent = {dag_id: Dag(dag_id, runs=runs).recent_runs(now, backfills=False) for dag_id, runs in history.items()}
    judged = {dag_id: runs[0].run_id if runs else None for dag_id, runs in recent.items()}
    measured = read_measurements(session, run_window(dag_ids, now), judged) if history else {}
    unfinished = read_unfinished(session, dag_ids, now) if Needs.RUNS in needs else {}
    observed = read_observed(session, dag_ids)
    stored = dict(stored_definitions(session, dag_ids))
    events = read_schedules(session, stored, now) if Needs.SCHEDULES in needs else {}
    across = _across(session, dag_ids, now) if Needs.GRAPH in needs else {}
    accepted = acceptances.of_dags(session, dag_ids) if needs & (Needs.RUNS | Needs.GRAPH | Needs.COMPILED) else {}
    remembered = findings.remembered(session, dag_ids) if Needs.COMPILED in needs else {}
    faulty = findings.faulty_writes(session, dag_ids, DATA.name) if measured else {}
    dags = []
    for dag in read_definitions(session, dag_ids, stored.items()):
        runs = tuple(
            _with_measurements(run, measured.get((dag.dag_id, run.run_id))) for run in history.get(dag.dag_id, ())
        )
        tasks = tuple(_with_history(task, runs, observed.get((dag.dag_id, task.task_id))) for task in dag.tasks)
        tasks = tuple(
            replace(t, remembered=figures) if (figures := remembered.get((dag.dag_id, t.task_id))) else t for t in tasks
        )
        schedules = events.get(dag.dag_id, dag.schedules)
        dag = replace(dag, tasks=tasks, runs=runs, schedules=schedules, across=across.get(dag.dag_id, dag.across))
        its = tuple(each.finding for each in accepted.get(dag.dag_id, ()))
        bad = frozenset(faulty.get(dag.dag_id, ())).difference((each.task_id, each.happened_at) for each in its)
        dags.append(replace(dag, unfinished=unfinished.get(dag.dag_id, ()), accepted=its, faulty_writes=bad))
    return tuple(dags)


def _across(session: Session, dag_ids: Collection[str], now: datetime) -> dict[str, Across]:
    next_due, awaited = read_next_due(session, dag_ids, now), read_awaited(session, dag_ids, now)
    return {
        dag_id: Across(status.paused, next_due.get(dag_id, {}), dag_id in awaited, awaited.get(dag_id, ()))
        for dag_id, status in read_dag_status(session, dag_ids).items()
    }


def _with_measurements(run: Run, measured: Mapping[str, Measurement] | None) -> Run:
    if not measured:
        return run
    seconds = {t: max(s - measured[t].seconds, 0.0) if t in measured else s for t, s in run.task_seconds.items()}
    return replace(run, task_seconds=seconds, measurements=measured)


def _with_history(task: Task, runs: Sequence[Run], observed: TaskTables | None) -> Task:
    ran = [(run, each) for run in runs[:RECENT_RUNS] if (each := run.measurements.get(task.task_id))]
    measured = [each for run, each in ran if task.task_id not in run.failed_tasks]
    writes_data = _writes_data(task.definition, measured)
    return replace(
        task,
        observed=observed,
        writes_data=writes_data,
        wrote_nothing=bool(measured) and measured[0].wrote_nothing and not writes_data,
        dbt=next((each.dbt for _, each in ran if each.dbt), None),
    )


def _writes_data(definition: TaskDefinition, measured: Sequence[Measurement]) -> bool:
    if any(each.tables for each in measured) or any(map(table_of_asset, definition.outlets)):
        return True
    # Its words suggest a write, until a run has shown whether there is one.
    return measured[0].incomplete_reason is not None if measured else definition.may_write or definition.is_remote
