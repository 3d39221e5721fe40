"""A report as SARIF 2.1.0, which code hosts show on a pull request's lines."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from weave_airflow.checks.catalogue import RULES
from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.sentences import headline, no_rule_line, sentence
from weave_airflow.model.finding import Answer, Finding


def as_sarif(report: Report) -> dict[str, Any]:
    # Code hosts show every result as an alert, whatever its kind.
    problems = [finding for finding in report.findings if finding.answer is Answer.PROBLEM]
    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.title},
            "fullDescription": {"text": rule.checks},
            "help": {"text": rule.advice},
        }
        for rule in (RULES[rule_id] for rule_id in sorted({finding.rule for finding in problems}))
    ]
    notes = [line for line in (headline(report), no_rule_line(report), *report.notices) if line]
    notes += [sentence(finding) for finding in report.findings if finding.answer is not Answer.PROBLEM]
    invocation = {
        "executionSuccessful": True,
        "toolExecutionNotifications": [{"level": "note", "message": _message(note)} for note in notes],
    }
    run = {
        "tool": {"driver": {"name": "Weave", "rules": rules}},
        "invocations": [invocation],
        "results": [_result(finding) | _state(finding, report) for finding in problems],
    }
    return {"version": "2.1.0", "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    file = finding.about.file or ""
    place = {
        "artifactLocation": {"uri": ("file://" if file.startswith("/") else "") + quote(file)},
        "region": {"startLine": finding.about.line or 1},
    }
    return {
        "ruleId": finding.rule,
        "level": "error",
        "message": _message(sentence(finding)),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"weave/v1": finding.id},
    }


def _state(finding: Finding, report: Report) -> dict[str, Any]:
    state = {"baselineState": "unchanged" if finding.id in report.at_base else "new"} if report.base else {}
    reason = report.waived.get(finding.id)
    return state | ({"suppressions": [{"kind": "inSource", "justification": reason}]} if reason else {})


def _message(text: str) -> dict[str, str]:
    """Brackets would make a link, and braces a placeholder."""
    return {"text": text.translate({ord("["): r"\[", ord("]"): r"\]", ord("{"): "{{", ord("}"): "}}"})}
