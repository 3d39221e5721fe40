"""A report as plain text: one finding to a line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.sentences import change_line, headline, no_rule_line, sentence, unchecked_sentence
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.model.wording import count, moment, printable


def as_text(report: Report) -> str:
    blocks = (
        [headline(report), no_rule_line(report), *report.notices, _digest_line(report), change_line(report)],
        [*_problems(report), _folded_line(report)],
        list(_unchecked(report)),
        [_made_line(report)],
    )
    paragraphs = ("\n".join(printable(line) for line in block if line) for block in blocks)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _problems(report: Report) -> Iterator[str]:
    by_cause: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: finding.id in report.at_base):
        if finding.answer is Answer.PROBLEM:
            by_cause[finding.about.cause or finding.id].append(finding)
    for cause, findings in by_cause.items():
        if len(findings) > 1:
            yield f"Weave noticed {len(findings):,} problems with one cause: {cause}."
        for finding in findings:
            notes = _place(finding) + _snoozed(finding) + " It was there before." * (finding.id in report.at_base)
            yield f"{'  ' * (len(findings) > 1)}{sentence(finding)}{notes} [{finding.id}]"


def _place(finding: Finding) -> str:
    file, line = finding.about.file, finding.about.line
    return f" ({file}:{line})" if file and line else ""


def _snoozed(finding: Finding) -> str:
    snooze = finding.snooze
    return f' Snoozed by {snooze.by} until {moment(snooze.until)}: "{snooze.reason}".' if snooze else ""


def _unchecked(report: Report) -> Iterator[str]:
    alike: dict[tuple[str, str | None, str], list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.answer is Answer.UNCHECKED:
            alike[finding.dag_id, finding.task_id, finding.text].append(finding)
    for findings in alike.values():
        yield f"{unchecked_sentence(findings)} [{' '.join(finding.id for finding in findings)}]"


def _digest_line(report: Report) -> str | None:
    if not report.is_digest:
        return None
    unread = count(len(report.findings), "unread finding") if report.findings else "no unread findings"
    return f"You have {unread}." + (
        f" This digest leaves out {len(report.read):,} you have read." if report.read else ""
    )


def _folded_line(report: Report) -> str | None:
    if not report.folded:
        return None
    verb = "is" if report.folded == 1 else "are"
    return f"{count(report.folded, 'low-confidence problem')} {verb} counted but not listed ([weave] min_confidence)."


def _made_line(report: Report) -> str:
    made = f"Report made on {moment(report.generated_at)}"
    return f"{made}, from checks no older than {moment(report.scanned_at)}." if report.scanned_at else f"{made}."
