"""A report as a comment for a pull request."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.sentences import change_line, headline, no_rule_line, sentence
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.model.wording import count, printable

# GitHub takes 65,536 characters in a comment. There are four long lists.
_MOST_IN_A_LIST = 14_000
_MOST_IN_A_LINE = 1000
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&!$]")
# What a code host would make a mention, a link or a picture of, even when it is escaped.
_LIVE = re.compile(r"[@#]\S+|\S*(?:://|www\.)\S*|:\w+:|\bGH-\d+", re.IGNORECASE)


def as_markdown(report: Report) -> str:
    new = report.new_problems
    old = [each for each in report.findings if each.answer is Answer.PROBLEM and each.id in report.at_base]
    waived = [f"{_item(f)} Waived: {_plain(report.waived[f.id])}" for f in report.findings if f.id in report.waived]
    noun = "new problem" if report.base else "problem"
    subjects = {(each.dag_id, each.task_id, each.text) for each in report.findings if each.answer is Answer.UNCHECKED}
    reasons = Counter(reason for _, _, reason in subjects)
    unchecked = [f"{number:,} for this reason: {_plain(reason)}." for reason, number in reasons.most_common()]
    blocks = [
        f"### Weave found {count(len(new), noun) if new else f'no {noun}s'}",
        " ".join(map(_plain, filter(None, [change_line(report), headline(report), no_rule_line(report)]))),
        "\n".join(_listed([_item(each) for each in new])),
        _folded(f"{count(len(old), 'problem')} from before this change", [_item(each) for each in old]),
        _folded(f"{count(len(waived), 'problem')} waived in the code", waived),
        _folded("What Weave hasn't checked", unchecked),
        _folded("Notices", [_plain(notice) for notice in report.notices[:5]]),
    ]
    return "\n\n".join(filter(None, blocks))


def _item(finding: Finding) -> str:
    about = finding.about
    place = f"**{_plain(f'{about.file}:{about.line}' if about.line else about.file)}** " if about.file else ""
    return place + _plain(sentence(finding))


def _listed(items: Sequence[str]) -> Iterator[str]:
    size = 0
    for number, item in enumerate(items):
        if (size := size + len(item)) > _MOST_IN_A_LIST:
            yield f"- and {len(items) - number:,} more"
            return
        yield f"- {item}"


def _folded(title: str, items: Sequence[str]) -> str:
    return "\n".join([f"<details><summary>{title}</summary>", "", *_listed(items), "", "</details>"]) if items else ""


def _plain(text: str) -> str:
    """Users' text stays text."""
    text = printable(text if len(text) <= _MOST_IN_A_LINE else f"{text[:_MOST_IN_A_LINE]}…")
    parts = re.split(f"({_LIVE.pattern})", text, flags=_LIVE.flags)
    return "".join(_code(part) if number % 2 else _MARKUP.sub(r"\\\g<0>", part) for number, part in enumerate(parts))


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # The spaces around it keep its fence apart from the one before.
    return f" {fence} {text} {fence} "
