"""Fills the outbox, by comparing what is wrong now with what each channel has been told. It is safe to repeat."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.dags import DagStatus, read_dag_status
from weave_airflow.alerts import store, wording
from weave_airflow.alerts.alert import Alert, Backlog, Followed
from weave_airflow.alerts.endings import ending
from weave_airflow.db.state import take_turn
from weave_airflow.findings.store import findings, snoozes
from weave_airflow.model.channel import Channel
from weave_airflow.model.finding import Answer, Finding, Outcome
from weave_airflow.model.verdict import Confidence
from weave_airflow.settings import settings

_PAGE_SIZE = 200


def backlogs(session: Session) -> list[Backlog]:
    """Says how many alerts wait for each channel, since when, and why. It names no DAG and no secret."""
    channels = settings().alert_channels
    return store.backlogs(session, channels) if channels else []


def queue(session: Session, now: datetime, dag_ids: Collection[str] | None = None) -> None:
    """Covers these DAGs, or all. The caller commits."""
    channels = settings().alert_channels
    if not channels or (dag_ids is not None and not dag_ids):
        return
    take_turn(session)
    ordered = sorted(store.dags_of_interest(session) if dag_ids is None else dag_ids)
    snoozed = snoozes.active(session, now).keys()
    for start in range(0, len(ordered), _PAGE_SIZE):
        _queue(session, channels, ordered[start : start + _PAGE_SIZE], snoozed, now)


def _queue(
    session: Session, channels: Mapping[str, Channel], dag_ids: list[str], snoozed: Collection[str], now: datetime
) -> None:
    outcomes: dict[str | None, dict[str, Outcome]] = defaultdict(dict)
    problems: dict[str, list[Finding]] = defaultdict(list)
    for outcome in sorted(findings.load(session, dag_ids), key=lambda each: (each.dag_id, each.family)):
        outcomes[outcome.dag_id][outcome.family] = outcome
        for found in outcome.findings:
            if found.answer is Answer.PROBLEM:
                problems[found.incident].append(found)
    statuses = read_dag_status(session, dag_ids)
    before = store.followed(session, channels, dag_ids)
    # One that a snooze has held back was never told, so it is decided afresh, and has no ending.
    told = {key: old for key, old in before.items() if old.snoozed_as is None}
    after: dict[store.Key, Followed] = {}
    news: list[tuple[str, Alert]] = []

    for (name, id_), old in told.items():
        if id_ in problems:
            after[name, id_] = replace(old, unsure_since=None)
            continue
        it, since = old.incident, old.unsure_since or now
        if end := ending(it, outcomes[it.dag_id], statuses.get(it.dag_id or ""), since, now):
            news.append((name, wording.ended(it, *end, now)))
        else:
            after[name, id_] = replace(old, unsure_since=since)

    unsent = store.unsent(session, dag_ids, now) if snoozed else {}
    taken_back = []
    for id_, its in problems.items():
        if not (sure := [found for found in its if found.confidence is Confidence.HIGH]):
            continue
        awake = [found for found in sure if found.snooze_key not in snoozed]
        incident, dag = wording.incident_of(sure[0]), statuses.get(sure[0].dag_id, DagStatus())
        for name, channel in channels.items():
            key = name, id_
            if key in told and not awake and key in unsent:
                taken_back.append(unsent[key])
            elif key in told or not channel.takes(dag.tags, dag.owners):
                continue
            if awake:
                after[key] = Followed(incident, now)
                news.append((name, wording.began(awake, now)))
            else:
                after[key] = Followed(incident, before[key].opened_at if key in before else now, sure[0].snooze_key)

    store.remove(session, taken_back)
    store.follow(session, before, after)
    store.post(session, news)
