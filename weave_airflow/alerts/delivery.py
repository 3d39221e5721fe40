"""Empties the outbox. A channel is claimed in one transaction, sent to in none, and released in another."""

from __future__ import annotations

import logging
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from airflow.configuration import conf
from sqlalchemy.orm import Session

from weave_airflow.alerts import sender, store
from weave_airflow.alerts.alert import SCAN_OVERDUE, Alert, Incident, State
from weave_airflow.alerts.notification import MOST_ALERTS, Notification, what_fits
from weave_airflow.alerts.outbox import queue
from weave_airflow.alerts.sender import SendRequest
from weave_airflow.db.state import take_turn
from weave_airflow.model.channel import Channel
from weave_airflow.settings import settings

LONGEST_BACKOFF = timedelta(minutes=15)
# Beyond the channel's time limit, for the claim to be released in, and for servers' clocks to differ by.
CLAIM_MARGIN = timedelta(seconds=60)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    name: str
    token: str
    failures: int
    request: SendRequest


def due(session: Session, now: datetime) -> list[str]:
    return sorted(store.due(session, now - _wait(), now) & settings().alert_channels.keys())


def claim(session: Session, name: str, now: datetime) -> Claim | None:
    """None if there is nothing to send, or another server is sending it. Commits."""
    take_turn(session)
    claimed = None
    if name in due(session, now):
        queue(session, now, store.dags_snoozed_in_outbox(session, name, now))
        if waiting := store.oldest(session, name, MOST_ALERTS):
            channel, token = settings().alert_channels[name], secrets.token_hex(16)
            failures = store.claim(session, name, token, now + timedelta(seconds=channel.timeout) + CLAIM_MARGIN)
            claimed = Claim(name, token, failures, SendRequest(channel, _notification(what_fits(waiting))))
    session.commit()
    return claimed


def deliver(session: Session, name: str) -> None:
    if claimed := claim(session, name, datetime.now(UTC)):
        error = sender.run(claimed.request)
        settle(session, claimed, error, datetime.now(UTC))


def settle(session: Session, claimed: Claim, error: str | None, now: datetime) -> None:
    """Commits."""
    rest = _wait()
    take_turn(session)
    if error and not error.startswith(sender.PARTLY):
        rest = max(rest, min(rest * 2 ** min(claimed.failures, 10), LONGEST_BACKOFF))
        log.warning("Weave could not send to the channel %s: %s. It will try again.", claimed.name, error)
    else:
        if error:
            log.warning("Weave's message to the channel %s: %s.", claimed.name, error)
        store.remove(session, [alert.id for alert in claimed.request.notification.alerts])
    store.release(session, claimed.name, claimed.token, now + rest, error)
    session.commit()


def rehearse(channel: Channel) -> str | None:
    """What is wrong with a channel's configuration, if anything. Nothing is sent."""
    sample = Alert(Incident("", SCAN_OVERDUE), State.PROBLEM, "A sample.", datetime.now(UTC))
    return sender.run(SendRequest(channel, _notification((sample,)), rehearsal=True))


def _wait() -> timedelta:
    return timedelta(seconds=settings().alert_wait_seconds)


def _notification(batch: tuple[Alert, ...]) -> Notification:
    base = conf.get("api", "base_url", fallback="") or ""
    link = f"{base.rstrip('/')}/plugin/weave" if base.startswith(("http://", "https://")) and "@" not in base else None
    return Notification(settings().project_name, link, batch)
