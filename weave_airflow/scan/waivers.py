"""What a repository lets pass: a problem with a comment at its line, and those in a baseline file."""

from __future__ import annotations

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from weave_airflow.checks.catalogue import RULES
from weave_airflow.findings.report.model import Report
from weave_airflow.model.finding import Answer, Finding
from weave_airflow.model.wording import count
from weave_airflow.scan.files import CheckError

MOST_BASELINE_BYTES = 20_000_000
_WAIVER = re.compile(
    r"(?:#|--)\s*weave:\s*ignore\b\s*(?:\[(?P<rules>[^\]]*)\])?[:,]?(?P<reason>(?:(?!\s#\s).)*)", re.IGNORECASE
)


class _Entry(BaseModel):
    id: str
    rule: str
    dag_id: str
    task_id: str | None
    # For people. It is not compared.
    text: str = ""


class _File(BaseModel):
    format: Literal[1]
    problems: list[_Entry]


@dataclass(frozen=True, slots=True)
class Baseline:
    name: str
    ids: frozenset[str]


def with_waivers(report: Report) -> Report:
    by_file: dict[str, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        if finding.answer is Answer.PROBLEM and finding.about.file:
            by_file[finding.about.file].append(finding)
    waived, notices = dict[str, str](), []
    for file, problems in by_file.items():
        strays = {}
        for number, waiver, covers in _waivers_in(file):
            rules = {rule.strip().lower() for rule in (waiver["rules"] or "").split(",")}
            reason = waiver["reason"].strip(" \t-:")
            if not reason or not rules <= RULES.keys():
                form = "It takes a rule's id and a reason: `weave: ignore[order.missing] why`."
                notices.append(f"The waiver at {file}:{number} does not count. {form}")
            elif its := [each.id for each in problems if each.rule in rules and covers(each)]:
                waived |= dict.fromkeys(its, reason)
            else:
                strays[number] = rules
        left = {each.rule for each in problems if each.id not in waived}
        notices += [f"The waiver at {file}:{at} is not where a problem is." for at, its in strays.items() if its & left]
    return replace(report, waived=waived, notices=(*report.notices, *notices))


def _waivers_in(file: str) -> Iterator[tuple[int, re.Match[str], Callable[[Finding], bool]]]:
    """Each is for the line or statement that it is in, or else for the next, and for a task that is made there."""
    try:
        text = Path(file).read_text("utf-8-sig", "replace")
    except OSError:
        return
    lines = text.split("\n")
    waivers = {number: found for number, line in enumerate(lines, 1) if (found := _WAIVER.search(line))}
    statements = _statements(text) if waivers and file.endswith(".py") else []
    for number, waiver in waivers.items():
        code = (at for at in range(number, len(lines) + 1) if not lines[at - 1].lstrip().startswith(("#", "--")))
        line = next(code, number)
        span, names = next((each for each in statements if line in each[0]), (range(line, line + 1), set[object]()))
        yield number, waiver, partial(_is_within, span, names)


def _is_within(span: range, names: set[object], finding: Finding) -> bool:
    return finding.about.line in span or (finding.task_id is not None and finding.task_id in names)


def _statements(source: str) -> list[tuple[range, set[object]]]:
    """The lines of each simple one, and of each function's decorators and first line, with the task ids there."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    found: list[tuple[range, set[object]]] = []
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            found.append((range(node.decorator_list[0].lineno, node.lineno + 1), {node.name}))
        elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
            calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
            given = (a for c in calls for a in (*c.args[:1], *(k.value for k in c.keywords if k.arg == "task_id")))
            constants: set[object] = {each.value for each in given if isinstance(each, ast.Constant)}
            found.append((range(node.lineno, (node.end_lineno or node.lineno) + 1), constants))
    return found


def read_baseline(path: Path) -> Baseline:
    try:
        if path.stat().st_size > MOST_BASELINE_BYTES:
            raise CheckError(f"{path} is over a baseline's limit of {MOST_BASELINE_BYTES:,} bytes.")
        entries = _File.model_validate(json.loads(path.read_bytes())).problems
    except OSError as error:
        raise CheckError(f"The baseline {path} cannot be read: {error.strerror}. --write-baseline makes one.") from None
    except ValidationError as error:
        [first, *_] = error.errors()
        raise CheckError(f"{path} is not a baseline: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise CheckError(f"The baseline {path} is not JSON: {error}.") from None
    return Baseline(str(path), frozenset(each.id.lower() for each in entries))


def write_baseline(path: Path, report: Report) -> int:
    """Says how many problems it holds. They are in a fixed order and have no lines, so it changes only when they do."""
    if path.is_file() and path.stat().st_size:
        read_baseline(path)  # any other file is not Weave's to replace
    problems = (f for f in report.findings if f.answer is Answer.PROBLEM and f.id not in report.waived)
    entries = [
        _Entry(id=f.id, rule=f.rule, dag_id=f.dag_id, task_id=f.task_id, text=f.text)
        for f in sorted(problems, key=lambda f: (f.dag_id, f.task_id or "", f.rule, f.id))
    ]
    try:
        path.write_text(_File(format=1, problems=entries).model_dump_json(indent=2) + "\n", "utf-8")
    except OSError as error:
        raise CheckError(f"The baseline {path} cannot be written: {error.strerror}.") from None
    return len(entries)


def against_baseline(report: Report, baseline: Baseline) -> Report:
    found = {finding.id for finding in report.findings if finding.answer is Answer.PROBLEM}
    gone = len(baseline.ids - found)
    notice = f"{baseline.name} lists {count(gone, 'problem')} that this check did not find. --write-baseline renews it."
    return replace(
        report,
        base=f"{report.base} and {baseline.name}" if report.base else baseline.name,
        at_base=report.at_base | (found & baseline.ids),
        notices=(*report.notices, *[notice] * bool(gone)),
    )
