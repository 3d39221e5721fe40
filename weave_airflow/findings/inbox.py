"""A user's messages, put into words from what that user may see now."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from weave_airflow.checks.causes.grouping import Cause
from weave_airflow.findings.report.sentences import cause_sentence
from weave_airflow.findings.report.text import as_text
from weave_airflow.findings.reports import Reader, digest, for_reader, open_causes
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
    causes = open_causes(session, visible) if unread else []
    cause_of = {each.id: cause for cause in causes for each in cause.problems}
    rank = {cause.finding.id: place for place, cause in enumerate(causes)}
    worded = []
    for message in waiting:
        if message.kind is MessageKind.DIGEST:
            report = digest(session, reader)
            worded.append(InboxMessage(message, as_text(report), report.findings))
            continue
        # One that has cleared since is its own cause.
        own = [(unread[id_], cause_of.get(id_) or Cause(unread[id_])) for id_ in message.finding_ids if id_ in unread]
        own = sorted(
            (pair for pair in own if not pair[1].finding.snooze),
            key=lambda pair: rank.get(pair[1].finding.id, len(rank)),
        )
        if leading := {cause.finding.id: cause for _, cause in own}:
            symptoms = (replace(each, caused_by=cause.finding.id) for each, cause in own if each.id not in leading)
            told = (*(cause.finding for cause in leading.values()), *symptoms)
            worded.append(InboxMessage(message, "\n".join(map(cause_sentence, leading.values())), told))
    return worded
