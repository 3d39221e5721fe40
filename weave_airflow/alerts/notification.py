"""Groups a channel's waiting alerts into one message, and writes it in each form that a channel may want."""

from __future__ import annotations

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from weave_airflow.alerts.alert import Alert, State
from weave_airflow.alerts.wording import MOST_CHARACTERS, name, one_line, title
from weave_airflow.findings.report.document import timestamp
from weave_airflow.model.finding import FILE_PREFIX
from weave_airflow.model.wording import count, moment

MOST_ALERTS = 500
MOST_IN_FULL = 8
MOST_IN_FULL_OF_A_RULE = 3
MOST_CHARACTERS_OF_NAMES = 6000
_SLACK_SECTION = 3000

_HEADINGS = {State.PROBLEM: "New problems", State.CLEARED: "Cleared", State.CLOSED: "Closed, not known to be fixed"}


@dataclass(frozen=True, slots=True)
class Notification:
    project: str
    link: str | None
    # Oldest first.
    alerts: tuple[Alert, ...]

    @property
    def subject(self) -> str:
        """Holds nothing that a DAG's author chose but a DAG id, whose characters Airflow restricts."""
        states = Counter(story[-1].state for story in self._stories())
        parts = [
            count(states[state], "new problem") if state is State.PROBLEM else f"{states[state]:,} {state}"
            for state in State
            if states[state]
        ]
        first, *others = {alert.incident.dag_id for alert in self.alerts}
        where = f' in "{first}"' if first and not others and not first.startswith(FILE_PREFIX) else ""
        if grave := [s[-1] for s in self._stories() if s[-1].state is State.PROBLEM and not s[-1].incident.dag_id]:
            where = f" ({title(grave[0].incident.rule)})"
        return one_line(f"Weave, {self.project}: {', '.join(parts)}{where}", 200)

    def sections(self) -> list[tuple[str, list[str]]]:
        """Headings and their lines. Every incident is told in full or named, under the state that it is in now."""
        stories = sorted(self._stories(), key=lambda s: (list(State).index(s[-1].state), bool(s[-1].incident.dag_id)))
        lines: dict[State, list[str]] = defaultdict(list)
        named: dict[tuple[State, str], list[str]] = defaultdict(list)
        in_full: Counter[tuple[State, str]] = Counter()
        for story in stories:
            last = story[-1]
            kind = last.state, last.incident.rule
            if len(stories) <= MOST_IN_FULL or (
                in_full.total() < MOST_IN_FULL and in_full[kind] < MOST_IN_FULL_OF_A_RULE
            ):
                in_full[kind] += 1
                lines[last.state] += _in_full(story)
            else:
                named[kind].append(name(last.incident))
        for (state, rule), names in named.items():
            lead = f"{title(rule)}, {len(names):,}{' more' if in_full[state, rule] else ''}: "
            lines[state] += _packed([lead + names[0], *names[1:]], ", ", MOST_CHARACTERS)
        return [(_HEADINGS[state], lines[state]) for state in State if lines[state]]

    def as_text(self) -> str:
        parts = ["\n".join([f"{heading}:", *(f"- {line}" for line in lines)]) for heading, lines in self.sections()]
        return "\n\n".join([*parts, *filter(None, [self.link])])

    def as_html(self) -> str:
        parts = [
            f"<h3>{heading}</h3>\n<ul>\n" + "".join(f"<li>{html.escape(line)}</li>\n" for line in lines) + "</ul>"
            for heading, lines in self.sections()
        ]
        return "\n".join(
            [*parts, *([f'<p><a href="{html.escape(self.link)}">Open Weave</a></p>'] if self.link else [])]
        )

    def as_markdown(self) -> str:
        parts = [
            f"**{heading}**\n\n" + "\n".join("- " + re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", line) for line in lines)
            for heading, lines in self.sections()
        ]
        return "\n\n".join([*parts, *([f"[Open Weave]({self.link})"] if self.link else [])])

    def as_slack_blocks(self) -> list[dict[str, Any]]:
        """Slack's markup has no escape for `*`, `_` or a backtick, so findings go where it reads no markup."""
        texts: list[dict[str, Any]] = [{"type": "plain_text", "text": for_slack(self.subject), "emoji": False}]
        for heading, lines in self.sections():
            texts.append({"type": "mrkdwn", "text": f"*{heading}*"})
            packed = _packed((f"• {for_slack(line)}" for line in lines), "\n", _SLACK_SECTION)
            texts += [{"type": "plain_text", "text": text, "emoji": False} for text in packed]
        if self.link:
            texts.append({"type": "mrkdwn", "text": f"<{for_slack(self.link)}|Open Weave>"})
        return [{"type": "section", "text": text} for text in texts]

    def as_document(self) -> dict[str, Any]:
        alerts = [
            {
                "id": alert.id,
                "incident": alert.incident.id,
                "state": alert.state.value,
                "rule": alert.incident.rule,
                "title": title(alert.incident.rule),
                "dag_id": None if (alert.incident.dag_id or "").startswith(FILE_PREFIX) else alert.incident.dag_id,
                "task_id": alert.incident.task_id,
                "column": alert.incident.column,
                "message": alert.message,
                "at": timestamp(alert.at),
            }
            for alert in self.alerts
        ]
        return {"format": 1, "project": self.project, "subject": self.subject, "url": self.link, "alerts": alerts}

    def _stories(self) -> list[list[Alert]]:
        """An incident may have begun and ended, even many times, while its channel was down."""
        by_incident: dict[str, list[Alert]] = defaultdict(list)
        for alert in self.alerts:
            by_incident[alert.incident.id].append(alert)
        return list(by_incident.values())


def what_fits(waiting: Sequence[Alert]) -> tuple[Alert, ...]:
    """The oldest alerts that one message can name. The rest wait for the next."""
    sizes: dict[str, int] = {}
    for index, alert in enumerate(waiting):
        sizes[alert.incident.id] = len(name(alert.incident)) + 2
        if sum(sizes.values()) > MOST_CHARACTERS_OF_NAMES:
            return tuple(waiting[:index])
    return tuple(waiting)


def for_slack(text: str) -> str:
    return html.escape(text, quote=False)


def _in_full(story: Sequence[Alert]) -> list[str]:
    began = [alert for alert in story if alert.state is State.PROBLEM]
    if len(story) == 1 or not began:
        return [story[-1].message]
    if story[-1].state is State.PROBLEM:
        return [story[-1].message, f"That had ended and came back, most recently on {moment(began[-1].at)}."]
    times = f" {len(began):,} times, most recently" if len(began) > 1 else ""
    return [story[-1].message, f"It had appeared{times} on {moment(began[-1].at)}: {began[-1].message}"]


def _packed(parts: Iterable[str], joint: str, most: int) -> Iterator[str]:
    text = ""
    for part in parts:
        if text and len(text) + len(joint) + len(part) > most:
            yield text
            text = ""
        text = f"{text}{joint}{part}" if text else part
    yield text
