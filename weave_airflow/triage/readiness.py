"""One answer for the DAGs that have a tag: ready, not ready, or not known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.dags import tags_of
from weave_airflow.checks.causes.grouping import Cause
from weave_airflow.findings.report.document import FORMAT
from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.sentences import cause_sentence, headline, no_rule_line
from weave_airflow.findings.reports import NotFoundError, Reader, open_causes, report_of
from weave_airflow.model.finding import Tier
from weave_airflow.model.wording import count


class State(StrEnum):
    READY = "ready"
    NOT_READY = "not_ready"
    NOT_KNOWN = "not_known"


@dataclass(frozen=True, slots=True)
class Reason:
    # The best that the answer can be, given this.
    state: State
    text: str
    finding_id: str | None = None


@dataclass(frozen=True, slots=True)
class Readiness:
    tag: str
    dag_ids: tuple[str, ...]
    # What the answer rests on.
    summary: str
    reasons: tuple[Reason, ...]

    @property
    def state(self) -> State:
        states = {reason.state for reason in self.reasons}
        return next((each for each in (State.NOT_READY, State.NOT_KNOWN) if each in states), State.READY)

    @property
    def sentence(self) -> str:
        dags = f'the {count(len(self.dag_ids), "DAG")} tagged "{self.tag}"'
        are = "is" if len(self.dag_ids) == 1 else "are"
        if self.state is State.NOT_KNOWN:
            return f"Not known: Weave cannot say whether {dags} {are} ready."
        if self.state is State.NOT_READY:
            return f"Not ready: Weave found something wrong in {dags}."
        return f"Ready: Weave checked {dags}, and found nothing wrong."

    def as_document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "tag": self.tag,
            "state": self.state.value,
            "headline": self.sentence,
            "summary": self.summary,
            "dag_ids": list(self.dag_ids),
            "reasons": [
                {"state": each.state.value, "text": each.text, "finding_id": each.finding_id} for each in self.reasons
            ],
        }


def readiness(session: Session, reader: Reader, tag: str) -> Readiness:
    visible, every = reader.dag_ids(session), Reader(None).dag_ids(session)
    tagged = {id_ for id_, tags in tags_of(session, every).items() if tag.casefold() in map(str.casefold, tags)}
    if not (dag_ids := tagged.intersection(visible)):
        raise NotFoundError(f'No DAG has the tag "{tag}".')
    report = report_of(session, dag_ids)
    reasons = [*_problems(open_causes(session, visible), dag_ids), *_doubts(report, len(tagged - dag_ids))]
    summary = " ".join(filter(None, [headline(report), no_rule_line(report)]))
    reasons.sort(key=lambda reason: reason.state is not State.NOT_READY)
    return Readiness(tag, tuple(sorted(dag_ids)), summary, tuple(reasons))


def _problems(causes: list[Cause], dag_ids: set[str]) -> Iterator[Reason]:
    """A cause may be in another DAG. A snooze mends nothing."""
    for cause in causes:
        tiers = {each.tier for each in cause.problems if dag_ids & {each.dag_id, *(each.about.dag_ids or ())}}
        if tiers:
            state = State.NOT_READY if Tier.HIGH in tiers else State.NOT_KNOWN
            yield Reason(state, cause_sentence(cause), cause.finding.id)


def _doubts(report: Report, hidden: int) -> Iterator[Reason]:
    if hidden:
        yield Reason(State.NOT_KNOWN, f"You may not read {count(hidden, 'more DAG')} with this tag.")
    for gap in report.gaps:
        subjects = "1 task or DAG" if gap.count == 1 else f"{gap.count:,} tasks and DAGs"
        yield Reason(State.NOT_KNOWN, f"Weave hasn't checked {subjects}: {gap.obstacle.reason}. {gap.obstacle.step}")
