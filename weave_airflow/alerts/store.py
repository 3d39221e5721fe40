"""The incidents that each channel follows, and its outbox. Whoever writes here holds the writer's turn."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update
from sqlalchemy.orm import Session

from weave_airflow.alerts.alert import Alert, Backlog, Followed, Incident, State
from weave_airflow.db.bulk import insert_all
from weave_airflow.db.state import for_each
from weave_airflow.db.tables import alert, channel, finding, incident, snooze
from weave_airflow.model.finding import Tier

# A channel's name and an incident's id.
Key = tuple[str, str]


def dags_of_interest(session: Session) -> set[str]:
    """Those with a problem that could be told, or an incident that could end."""
    troubled = select(finding.c.dag_id).where(finding.c.tier == Tier.HIGH)
    return set(session.scalars(troubled.union(select(incident.c.dag_id).where(incident.c.dag_id.is_not(None)))))


def dags_woken(session: Session, channels: Collection[str], now: datetime) -> set[str]:
    """Those with an incident whose snooze has ended."""
    woken = (
        incident.c.snoozed_as.is_not(None),
        incident.c.snoozed_as.not_in(select(snooze.c.snooze_key).where(snooze.c.until > now)),
    )
    return set(session.scalars(select(incident.c.dag_id).where(incident.c.channel.in_(list(channels)), *woken)))


def dags_snoozed_in_outbox(session: Session, name: str, now: datetime) -> set[str]:
    snoozed = select(snooze.c.dag_id).where(snooze.c.until > now)
    return set(session.scalars(select(alert.c.dag_id).where(alert.c.channel == name, alert.c.dag_id.in_(snoozed))))


def followed(session: Session, channels: Collection[str], dag_ids: Collection[str] | None) -> dict[Key, Followed]:
    """Given None, it reads the incidents that are about no DAG."""
    about = incident.c.dag_id.is_(None) if dag_ids is None else incident.c.dag_id.in_(dag_ids)
    return {
        (row.channel, row.id): Followed(
            _incident(row.id, row), row.opened_at, row.snoozed_as, row.unsure_since, row.symptom_id
        )
        for row in session.execute(select(incident).where(incident.c.channel.in_(list(channels)), about))
    }


def follow(session: Session, before: Mapping[Key, Followed], after: Mapping[Key, Followed]) -> None:
    outdated = [{"name": key[0], "key": key[1]} for key, old in before.items() if after.get(key) != old]
    which = incident.c.channel == bindparam("name"), incident.c.id == bindparam("key")
    for_each(session, delete(incident).where(*which), outdated)
    rows = [
        _about(new.incident)
        | {"channel": name, "id": id_}
        | {"opened_at": new.opened_at, "snoozed_as": new.snoozed_as, "unsure_since": new.unsure_since}
        | {"symptom_id": new.symptom_id}
        for (name, id_), new in after.items()
        if before.get((name, id_)) != new
    ]
    insert_all(session, incident, rows)


def post(session: Session, alerts: Iterable[tuple[str, Alert]]) -> None:
    rows = [
        _about(new.incident)
        | {"channel": name, "incident": new.incident.id}
        | {"state": new.state.value, "message": new.message, "created_at": new.at}
        for name, new in alerts
    ]
    insert_all(session, alert, rows)


def unsent(session: Session, dag_ids: Collection[str], now: datetime) -> dict[Key, int]:
    """Each incident's newest alert, of those that can still be taken back."""
    sending = select(channel.c.name).where(channel.c.claim.is_not(None), channel.c.not_before > now)
    newest = select(alert.c.channel, alert.c.incident, func.max(alert.c.id)).group_by(alert.c.channel, alert.c.incident)
    rows = session.execute(newest.where(alert.c.dag_id.in_(dag_ids), alert.c.channel.not_in(sending)))
    return {(name, incident_id): id_ for name, incident_id, id_ in rows}


def reword(session: Session, messages: Mapping[int, str]) -> None:
    """Of alerts that have not been sent."""
    change = update(alert).where(alert.c.id == bindparam("key"), alert.c.state == State.PROBLEM.value)
    for_each(session, change, [{"key": id_, "message": message} for id_, message in messages.items()])


def oldest(session: Session, name: str, most: int) -> list[Alert]:
    rows = session.execute(select(alert).where(alert.c.channel == name).order_by(alert.c.id).limit(most))
    return [Alert(_incident(row.incident, row), State(row.state), row.message, row.created_at, row.id) for row in rows]


def remove(session: Session, ids: Collection[int]) -> None:
    if ids:
        session.execute(delete(alert).where(alert.c.id.in_(ids)))


def backlogs(session: Session, channels: Iterable[str]) -> list[Backlog]:
    counts = select(alert.c.channel, func.count(), func.min(alert.c.created_at)).group_by(alert.c.channel)
    waiting = {name: (number, since) for name, number, since in session.execute(counts)}
    tries = {row.name: (row.failures, row.error) for row in session.execute(select(channel))}
    return [Backlog(name, *waiting.get(name, (0, None)), *tries.get(name, (0, None))) for name in channels]


def due(session: Session, made_by: datetime, now: datetime) -> set[str]:
    """The channels that may be sent to, and have an alert that was made by then."""
    busy = select(channel.c.name).where(channel.c.not_before > now)
    names = select(alert.c.channel).where(alert.c.created_at <= made_by, alert.c.channel.not_in(busy))
    return set(session.scalars(names.distinct()))


def claim(session: Session, name: str, token: str, until: datetime) -> int:
    """Says how many tries have failed in a row."""
    failures: int | None = session.scalar(select(channel.c.failures).where(channel.c.name == name))
    if failures is None:
        session.execute(insert(channel).values(name=name, not_before=until, claim=token, failures=0))
    else:
        session.execute(update(channel).where(channel.c.name == name).values(not_before=until, claim=token))
    return failures or 0


def release(session: Session, name: str, token: str, not_before: datetime, error: str | None) -> None:
    """Does nothing if the claim ran out and another server holds the channel."""
    tried = {"failures": channel.c.failures + 1 if error else 0, "error": error}
    mine = update(channel).where(channel.c.name == name, channel.c.claim == token)
    session.execute(mine.values(not_before=not_before, claim=None, **tried))


def _about(it: Incident) -> dict[str, Any]:
    return {"rule": it.rule, "dag_id": it.dag_id, "task_id": it.task_id, "column_name": it.column}


def _incident(id_: str, row: Any) -> Incident:
    return Incident(id_, row.rule, row.dag_id, row.task_id, row.column_name)
