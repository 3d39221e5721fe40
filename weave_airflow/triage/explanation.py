"""All that Weave can say of one finding: its cause or symptoms, what changed, what to do, and its history."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.logs import read_log_end
from weave_airflow.airflow_io.metadata.dags import owners_of
from weave_airflow.airflow_io.metadata.run_facts import RunFacts, last_success, ran_since
from weave_airflow.airflow_io.parts import DagPart
from weave_airflow.checks.catalogue import RULES
from weave_airflow.checks.causes.explaining import is_of_rows
from weave_airflow.checks.causes.links import TaskKey
from weave_airflow.checks.obstacles import OTHER, obstacle_of
from weave_airflow.findings.reports import Reader, open_causes
from weave_airflow.findings.store import acceptances
from weave_airflow.findings.store.acceptances import Acceptance
from weave_airflow.findings.store.history import Event, history_of
from weave_airflow.graph.walking import MOST_TASKS, from_there_on
from weave_airflow.isolation import in_thread
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.triage.changes import Change, changes_since

MOST_LOGS = 3
LOG_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Failure:
    task_id: str
    exception: str | None = None
    lines: tuple[str, ...] = ()
    # Why there are none.
    no_log: str | None = None


@dataclass(frozen=True, slots=True)
class Explanation:
    finding: Finding
    is_open: bool
    owners: tuple[str, ...]
    advice: str | None
    cause: Finding | None = None
    symptoms: tuple[Finding, ...] = ()
    good_run: RunFacts | None = None
    changes: tuple[Change, ...] = ()
    failures: tuple[Failure, ...] = ()
    rerun: tuple[TaskKey, ...] = ()
    is_rerun_cut: bool = False
    accepted: Acceptance | None = None
    history: tuple[Event, ...] = ()


def explain(session: Session, reader: Reader, found: Finding, is_open: bool, parts: Collection[DagPart]) -> Explanation:
    """`parts` are what the reader may see of the finding's DAG."""
    visible, rule = reader.dag_ids(session), RULES.get(found.rule)
    owners = tuple(owners_of(session, [found.dag_id]).get(found.dag_id, ()))
    if found.answer is Answer.UNCHECKED:
        obstacle = obstacle_of(found.text)
        return Explanation(found, is_open, owners, None if obstacle is OTHER else obstacle.step)
    causes = open_causes(session, visible) if is_open else []
    good = last_success(session, found.dag_id, found.began_at or found.first_seen or datetime.now(UTC))
    changes = tuple(changes_since(session, good, found, visible, parts)) if good else ()
    rerun, is_cut = _to_run_again(session, found, visible) if is_open and is_of_rows(found) else ((), False)
    accepted = [each for each in acceptances.of_findings(session, [found.id]) if each.finding.id == found.id]
    history = history_of(session, found)
    session.rollback()  # a log may be slow to come
    return Explanation(
        found,
        is_open,
        owners,
        rule.advice if rule else None,
        next((cause.finding for cause in causes if any(each.id == found.id for each in cause.symptoms)), None),
        next((cause.symptoms for cause in causes if cause.finding.id == found.id), ()),
        good,
        changes,
        tuple(_failure(found, task_id, parts) for task_id in found.tasks[:MOST_LOGS] if rule and rule.is_failure),
        rerun,
        is_cut,
        accepted[-1] if accepted else None,
        tuple(history),
    )


def _to_run_again(session: Session, found: Finding, visible: Collection[str]) -> tuple[tuple[TaskKey, ...], bool]:
    """A task that has not run since has not read the bad rows. Also says whether there may be more."""
    first = found.dag_id, found.task_id or ""
    tasks = from_there_on(session, first, found.about.table_id or "", visible)
    ran = ran_since(session, {dag_id for dag_id, _ in tasks}, found.began_at) if found.began_at else set(tasks)
    return tuple(task for task in tasks if task == first or task in ran), len(tasks) > MOST_TASKS


def _failure(found: Finding, task_id: str, parts: Collection[DagPart]) -> Failure:
    if DagPart.LOGS not in parts:
        return Failure(task_id, no_log="you may not read its log")
    try:
        end = in_thread(partial(read_log_end, found.dag_id, found.about.run_id or "", task_id), LOG_SECONDS)
    except Exception as error:  # noqa: BLE001
        # The error's own text may quote the address of the logs, with its login.
        why = f"within {LOG_SECONDS} seconds" if isinstance(error, TimeoutError) else f"({type(error).__name__})"
        return Failure(task_id, no_log=f"its log could not be read {why}")
    return Failure(task_id, end.exception, end.lines) if end else Failure(task_id, no_log="no log of it was found")
