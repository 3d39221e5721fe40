"""Runs a family of rules on a DAG, and accounts for every subject whatever the rules do."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from weave_airflow.checks.rule import Accepting, DagRule, Family, Rule, TaskRule
from weave_airflow.model.finding import WHOLE_DAG, Answer, Finding, Outcome, stable_id
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import Clean, Problem, Several, Unchecked, Verdict


def judge(family: Family, dag: Dag, context: Context, as_of: datetime) -> Outcome:
    if dag.unreadable:
        return not_judged(family, dag.dag_id, dag.task_ids, as_of, "Airflow's copy of its definition could not be read")
    context = replace(context)
    covered: set[str] = set()
    unchecked: set[str] = set()
    findings: dict[str, Finding] = {}
    # From before any acceptance, so that one can be undone.
    accepted, remembered = _accepted(family, dag), _remembered(family, dag)
    # The next scan goes on from a new figure, and may then say something else.
    has_moved = remembered and remembered != {task.task_id: task.remembered for task in dag.tasks if task.remembered}
    # Findings of one fault that were open together were measured against one baseline, which moves once.
    by_batch = sorted(accepted, key=lambda pair: pair[0].details.get("batch_at", ""))
    latest = {(old.fault, old.last_seen): old for old, _ in by_batch}
    for old, accepting in (pair for pair in accepted if latest[pair[0].fault, pair[0].last_seen] is pair[0]):
        # A rule then sees the history as it was, and at worst says again what was accepted.
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            dag = accepting.rebase(dag, old)
    for rule, subject, applies, ask in _questions(family, dag, context):
        parts = _answer(applies, ask)
        if parts is None:
            continue
        covered.add(subject)
        for part in parts:
            if isinstance(part, Unchecked):
                unchecked.add(subject)
            finding = _finding(rule, dag.dag_id, subject, part)
            if isinstance(part, Problem):
                finding = replace(finding, happened_at=_when(finding, dag))
                if any(old.fault == finding.fault and its.covers(finding, old) for old, its in accepted):
                    continue
            findings[finding.id] = finding
    quiet = frozenset(task.task_id for task in dag.tasks if task.wrote_nothing and family.judges_runs_of_tasks)
    said = (frozenset(covered), frozenset(unchecked), tuple(findings.values()))
    by_names = frozenset(task.task_id for task in dag.tasks if task.analysis.by_names)
    return Outcome(
        dag.dag_id,
        family.name,
        as_of,
        dag.task_ids,
        *said,
        wrote_nothing=quiet,
        by_names=by_names,
        remembered=remembered,
        expires_at=as_of if has_moved else context.expires_at,
    )


def _remembered(family: Family, dag: Dag) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for rule in family.rules:
        if isinstance(rule, TaskRule) and rule.remember:
            for task in dag.tasks:
                if (figure := rule.remember(task)) is not None:
                    found.setdefault(task.task_id, {})[rule.id] = figure
    return found


def not_judged(family: Family, dag_id: str, task_ids: Sequence[str], as_of: datetime, reason: str) -> Outcome:
    """The outcome of a family that did not run. Nobody knows which tasks it applies to, so all are unchecked."""
    rules = could_apply(family.rules, dag_id) or family.rules
    subjects = frozenset([WHOLE_DAG, *(task_ids if family.judges_tasks else ())])
    findings = tuple(_finding(rule, dag_id, WHOLE_DAG, Unchecked(reason, interrupted=True)) for rule in rules)
    return Outcome(dag_id, family.name, as_of, tuple(task_ids), subjects, subjects, findings, failed=True)


def could_apply(rules: Iterable[Rule], dag_id: str) -> list[Rule]:
    """To a DAG of which only the id is known."""
    dag, found = Dag(dag_id), []
    for rule in rules:
        try:
            fits = not isinstance(rule, DagRule) or rule.applies(dag)
        except Exception:  # noqa: BLE001
            fits = True
        if fits:
            found.append(rule)
    return found


def is_a_crash(finding: Finding) -> bool:
    """It says that a check crashed or ran out of time, which it may not do again."""
    return finding.interrupted and finding.text.startswith("the check ")


def _accepted(family: Family, dag: Dag) -> list[tuple[Finding, Accepting]]:
    return [
        (old, rule.accepting) for old in dag.accepted for rule in family.rules if rule.id == old.rule and rule.accepting
    ]


def _when(finding: Finding, dag: Dag) -> datetime | None:
    """A table's readers may start before the run that wrote it has ended."""
    run = next((run for run in dag.runs if run.run_id == finding.about.run_id), None)
    measured = run and run.measurements.get(finding.task_id or "")
    written = (table.taken_at for table in (measured.tables if measured else ()) if table.id == finding.about.table_id)
    return next(written, run.ended_at if run else None)


def _questions(
    family: Family, dag: Dag, context: Context
) -> Iterator[tuple[Rule, str, Callable[[], bool], Callable[[], Verdict]]]:
    for rule in family.rules:
        if isinstance(rule, DagRule):
            yield rule, WHOLE_DAG, partial(rule.applies, dag), partial(rule.judge, dag, context)
        else:
            for task in dag.tasks:
                yield rule, task.task_id, partial(rule.applies, task), partial(rule.judge, task, dag, context)


def _answer(applies: Callable[[], bool], ask: Callable[[], Verdict]) -> tuple[Problem | Unchecked, ...] | None:
    """None where the rule does not apply, and no parts where the subject is clean."""
    try:
        return _parts(ask()) if applies() else None
    except TimeoutError:
        return (Unchecked("the check ran out of time", interrupted=True),)
    except Exception as error:  # noqa: BLE001
        # The error's own text may quote a secret, so only its type and place are kept.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        crash = {"crash": type(error).__name__, "at": f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"}
        return (Unchecked(f"the check crashed ({crash['crash']})", interrupted=True, details=crash),)


def _parts(verdict: Verdict) -> tuple[Problem | Unchecked, ...]:
    match verdict:
        case Clean():
            return ()
        case Problem() | Unchecked():
            return (verdict,)
        case Several():
            return verdict.parts
    raise TypeError("A rule must give a verdict.")


def _finding(rule: Rule, dag_id: str, subject: str, part: Problem | Unchecked) -> Finding:
    task_id = subject or None
    if isinstance(part, Unchecked):
        return Finding(
            stable_id(rule.id, dag_id, task_id, Answer.UNCHECKED, part.reason),
            Answer.UNCHECKED,
            rule.id,
            dag_id,
            task_id,
            part.reason,
            about=part.about,
            details=part.details,
            interrupted=part.interrupted,
        )
    task_id = task_id or part.task_id
    return Finding(
        stable_id(rule.id, dag_id, task_id, Answer.PROBLEM, *part.key),
        Answer.PROBLEM,
        rule.id,
        dag_id,
        task_id,
        part.text,
        part.confidence,
        part.about,
        part.details,
    )
