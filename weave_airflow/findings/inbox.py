"""A user's messages, put into words from what that user may see now."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy.orm import Session

from weave_airflow.findings.report.sentences import sentence
from weave_airflow.findings.report.text import as_text
from weave_airflow.findings.reports import Reader, digest, for_reader
from weave_airflow.findings.store import findings, messages, read_state
from weave_airflow.findings.store.messages import Message, MessageKind
from weave_airflow.model.finding import Finding


@dataclass(frozen=True, slots=True)
class InboxMessage:
    message: Message
    text: str
    findings: tuple[Finding, ...]


def inbox(session: Session, reader: Reader) -> list[InboxMessage]:
    assert reader.name is not None
    read = read_state.of_user(session, reader.name)
    visible = reader.dag_ids(session)
    waiting = messages.waiting(session, reader.name, visible, read)
    stored = findings.by_ids(session, {id_ for message in waiting for id_ in message.finding_ids} - read)
    unread = {each.id: each for each in for_reader(session, list(stored.values()), visible) if not each.snooze}
    worded = []
    for message in waiting:
        if message.kind is MessageKind.DIGEST:
            report = digest(session, reader)
            worded.append(InboxMessage(message, as_text(report), report.findings))
        elif told := tuple(unread[id_] for id_ in message.finding_ids if id_ in unread):
            worded.append(InboxMessage(message, "\n".join(sentence(finding) for finding in told), told))
    return worded
