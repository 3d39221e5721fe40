"""Puts problems aside for the whole team, on behalf of someone who may edit their DAGs."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy.orm import Session

from weave_airflow.checks.catalogue import FILE_RULES
from weave_airflow.findings.reports import Reader, RefusedError, known_findings
from weave_airflow.findings.store import findings, snoozes
from weave_airflow.findings.store.history import Event, Happening, record
from weave_airflow.model.finding import Answer, Finding, Snooze


def set_snooze(
    session: Session, reader: Reader, editable: Collection[str], ids: Collection[str], snooze: Snooze | None
) -> None:
    """All or nothing. None wakes them."""
    chosen = known_findings(session, reader, ids)
    for finding in chosen:
        if finding.dag_id not in editable:
            raise RefusedError(f'Only someone who may edit "{finding.dag_id}" can snooze or wake its findings.')
        if finding.answer is Answer.UNCHECKED:
            raise RefusedError("Only a problem can be snoozed: what Weave hasn't checked alerts nobody.")
    chosen += _same_files(session, chosen, editable)
    now = datetime.now(UTC)
    if snooze is None:
        snoozed = snoozes.active(session, now)
        snoozes.lift(session, chosen)
        record(session, [f for f in chosen if f.snooze_key in snoozed], Event(Happening.WOKEN, now, reader.name))
    else:
        snoozes.put(session, chosen, snooze)
        record(session, chosen, Event(Happening.SNOOZED, now, snooze.by, snooze.reason))


def _same_files(session: Session, chosen: list[Finding], editable: Collection[str]) -> list[Finding]:
    """A broken file is listed once, and stored once for each of its DAGs."""
    files = {(each.about.file, each.text) for each in chosen if each.rule in FILE_RULES}
    outcomes = findings.load(session, editable, only_broken_files=True) if files else ()
    return [each for outcome in outcomes for each in outcome.findings if (each.about.file, each.text) in files]
