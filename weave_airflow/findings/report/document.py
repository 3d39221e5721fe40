"""A report as the public JSON document."""

from __future__ import annotations

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from weave_airflow.findings.report.coverage import Gap
from weave_airflow.findings.report.model import Report, Tally
from weave_airflow.findings.report.sentences import headline, sentence, title
from weave_airflow.model.finding import FILE_PREFIX, Finding

FORMAT = 1


def as_document(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "project": report.project,
        "generated_at": timestamp(report.generated_at),
        "scanned_at": timestamp(report.scanned_at),
        "headline": headline(report),
        "notices": list(report.notices),
        "summary": tally_document(report.dags + report.tasks)
        | {"problems": report.problems}
        | ({} if report.base is None else {"new_problems": len(report.new_problems)}),
        "folded": report.folded,
        "unchecked_by_reason": [gap_document(gap) for gap in report.gaps],
        "findings": [
            finding_document(finding)
            | ({} if report.read is None else {"read": finding.id in report.read})
            | ({} if report.base is None else {"new": finding.id not in report.at_base})
            | ({"waived": report.waived[finding.id]} if finding.id in report.waived else {})
            for finding in report.findings
        ],
    }


def finding_document(finding: Finding) -> dict[str, Any]:
    snooze = finding.snooze
    return {
        "id": finding.id,
        "answer": finding.answer.value,
        "rule": finding.rule,
        "title": title(finding.rule),
        "dag_id": None if finding.dag_id.startswith(FILE_PREFIX) else finding.dag_id,
        "task_id": finding.task_id,
        "message": sentence(finding),
        "confidence": finding.confidence.value,
        "caused_by": finding.caused_by,
        "evidence": finding.evidence,
        "first_seen": timestamp(finding.first_seen),
        "last_seen": timestamp(finding.last_seen),
        "snooze": snooze and {"by": snooze.by, "reason": snooze.reason, "until": timestamp(snooze.until)},
    }


def tally_document(tally: Tally) -> dict[str, Any]:
    return {"total": tally.total, **asdict(tally)}


def gap_document(gap: Gap) -> dict[str, Any]:
    obstacle = gap.obstacle
    return {"kind": obstacle.name, "reason": obstacle.reason, "step": obstacle.step, "count": gap.count}


def timestamp(time: datetime | None) -> str | None:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if time else None
