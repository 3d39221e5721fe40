"""A report as plain text: on one screen, or with every finding on a line of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto

from weave_airflow.checks.catalogue import FILE_RULES
from weave_airflow.checks.causes.grouping import as_marked
from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.sentences import (
    cause_sentence,
    change_line,
    headline,
    no_rule_line,
    sentence,
    unchecked_sentence,
    waived_line,
)
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.model.wording import count, moment, printable

MOST_CAUSES = 8


class Length(Enum):
    ONE_SCREEN = auto()
    # For a check of files, where each problem has a line to mend.
    EVERY_PROBLEM = auto()
    EVERYTHING = auto()


def as_text(report: Report, length: Length = Length.ONE_SCREEN) -> str:
    notes = [_digest_line(report), change_line(report), waived_line(report)]
    blocks = (
        [headline(report), no_rule_line(report), *report.notices, *notes],
        [*(_causes(report) if length is Length.ONE_SCREEN else _problems(report)), _folded_line(report)],
        list(_unloaded(report) if length is Length.EVERY_PROBLEM else ()),
        list(_unchecked(report) if length is Length.EVERYTHING else _gaps(report)),
        [_next_line(report, length), _made_line(report)],
    )
    paragraphs = ("\n".join(printable(line) for line in block if line) for block in blocks)
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _causes(report: Report) -> Iterator[str]:
    causes = as_marked(report.findings)
    for cause in causes[:MOST_CAUSES]:
        yield cause_sentence(cause) + _notes(cause.finding, report)
    if rest := causes[MOST_CAUSES:]:
        yield f"And {count(len(rest), 'more cause')}, in {count(len({each.finding.dag_id for each in rest}), 'DAG')}."


def _problems(report: Report) -> Iterator[str]:
    failing = {finding.id for finding in report.new_problems}
    causes = as_marked(report.findings)
    for cause in sorted(causes, key=lambda its: failing.isdisjoint(each.id for each in its.problems)):
        named = cause.finding.about.cause
        is_shared = bool(named and cause.symptoms) and all(each.about.cause == named for each in cause.symptoms)
        if is_shared:
            yield f"Weave noticed {len(cause.symptoms) + 1:,} problems with one cause: {named}."
        yield "  " * is_shared + sentence(cause.finding) + _notes(cause.finding, report)
        yield from (f"  {sentence(each)}{_notes(each, report)}" for each in cause.symptoms)


def _notes(finding: Finding, report: Report) -> str:
    before = " It was there before." * (finding.id in report.at_base)
    waived = f' Waived: "{report.waived[finding.id]}".' if finding.id in report.waived else ""
    return f"{_place(finding)}{_snoozed(finding)}{before}{waived} [{finding.id}]"


def _unloaded(report: Report) -> Iterator[str]:
    """A file that did not load fails a check too."""
    for each in report.findings:
        if each.answer is Answer.UNCHECKED and each.rule in FILE_RULES:
            yield f"{sentence(each)} [{each.id}]"


def _gaps(report: Report) -> Iterator[str]:
    if report.gaps:
        yield "Weave hasn't checked these tasks and DAGs fully:"
    for gap in report.gaps:
        yield f"  {gap.count:,}: {gap.obstacle.reason}. {gap.obstacle.step}"


def _next_line(report: Report, length: Length) -> str | None:
    if length is Length.EVERYTHING or not report.findings:
        return None
    can_explain = (
        length is Length.ONE_SCREEN and report.findings[0].answer is Answer.PROBLEM and report.findings[0].first_seen
    )
    return "`weave explain ID` says what to do. " * bool(can_explain) + "`--all` lists everything."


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
