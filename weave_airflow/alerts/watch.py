"""The alerts that no scan can raise: a dead scheduler, scans that have stopped, and a snooze that has ended."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.heartbeats import scheduler_is_alive, scheduler_stopped_at
from weave_airflow.alerts import store
from weave_airflow.alerts.alert import SCAN_OVERDUE, SCHEDULER_DOWN, Alert, Followed, Incident, State
from weave_airflow.alerts.outbox import queue
from weave_airflow.db.state import installed_at, take_turn
from weave_airflow.findings.store.findings import oldest_reading
from weave_airflow.model.finding import stable_id
from weave_airflow.model.wording import moment
from weave_airflow.settings import settings

_SCHEDULER = Incident(stable_id(SCHEDULER_DOWN), SCHEDULER_DOWN)
_SCAN = Incident(stable_id(SCAN_OVERDUE), SCAN_OVERDUE)


def watch(session: Session, now: datetime) -> None:
    """Only reads, unless there is news. The caller commits."""
    channels = settings().alert_channels
    queue(session, now, store.dags_woken(session, channels, now))
    if not _news(session, now):
        return
    take_turn(session)
    news = _news(session, now)  # another server may have had the turn first
    before = store.followed(session, channels, None)
    after = dict(before)
    for name, alert in news:
        if alert.state is State.PROBLEM:
            after[name, alert.incident.id] = Followed(alert.incident, now)
        else:
            del after[name, alert.incident.id]
    store.follow(session, before, after)
    store.post(session, news)


def _news(session: Session, now: datetime) -> list[tuple[str, Alert]]:
    channels = settings().alert_channels
    told = store.followed(session, channels, None)
    return [
        (name, Alert(incident, state, message, now))
        for incident, state, message in _health(session, now)
        for name in channels
        if ((name, incident.id) in told) != (state is State.PROBLEM)
    ]


def _health(session: Session, now: datetime) -> Iterator[tuple[Incident, State, str]]:
    config = settings()
    grace = timedelta(seconds=config.scheduler_grace_seconds)
    if scheduler_is_alive(session):
        yield _SCHEDULER, State.CLEARED, "Airflow's scheduler has a heartbeat again."
    elif (stopped := scheduler_stopped_at(session)) and now - stopped >= grace:
        said = f"Airflow's scheduler has had no heartbeat since {moment(stopped)}."
        yield _SCHEDULER, State.PROBLEM, f"{said} No DAG runs without it, Weave's own included."

    last = oldest_reading(session)
    if now - (last or installed_at(session)) > config.overdue_after:
        said = f"Weave has stored no whole scan since {moment(last)}" if last else "Weave has never stored a scan"
        yield _SCAN, State.PROBLEM, f'{said}, so problems may go untold. Is the "weave" DAG running?'
    elif last:
        yield _SCAN, State.CLEARED, "Weave's scans are being stored again."
