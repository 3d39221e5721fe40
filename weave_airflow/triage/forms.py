"""An explanation as the public JSON document, and as text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from weave_airflow.checks.catalogue import can_be_accepted
from weave_airflow.findings.report.document import FORMAT, finding_document, timestamp
from weave_airflow.findings.report.sentences import sentence
from weave_airflow.model.finding import Answer
from weave_airflow.model.wording import count, listed, moment
from weave_airflow.triage.explanation import Explanation

MOST_SYMPTOMS = 100


def as_document(it: Explanation) -> dict[str, Any]:
    good, accepted = it.good_run, it.accepted
    return {
        "format": FORMAT,
        "finding": finding_document(it.finding) | {"caused_by": it.cause and it.cause.id},
        "open": it.is_open,
        "owners": list(it.owners),
        "cause": it.cause and finding_document(it.cause),
        "symptom_count": len(it.symptoms),
        "symptoms": [finding_document(each) for each in it.symptoms[:MOST_SYMPTOMS]],
        "last_good_run": good and {"run_id": good.run_id, "ended_at": timestamp(good.ended_at)},
        "changes": [asdict(each) for each in it.changes],
        "failures": [asdict(each) for each in it.failures],
        "advice": it.advice,
        "rerun": [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in it.rerun],
        "rerun_is_cut": it.is_rerun_cut,
        "accepted": accepted and {"by": accepted.by, "reason": accepted.reason, "at": timestamp(accepted.at)},
        "history": [
            {"what": each.what.value, "at": timestamp(each.at), "by": each.by, "reason": each.reason}
            for each in it.history
        ],
    }


def as_lines(it: Explanation) -> Iterator[str]:
    found = it.finding
    yield f"{sentence(found)} [{found.id}]"
    if not it.is_open:
        yield "It is no longer open."
    if it.owners:
        yield f"Its DAG belongs to {listed(it.owners)}."
    symptoms = [f"{sentence(each.with_about(downstream=None))} [{each.id}]" for each in it.symptoms[:MOST_SYMPTOMS]]
    sections = {
        "It follows from": [f"{sentence(it.cause)} [{it.cause.id}]"] if it.cause else [],
        f"{count(len(it.symptoms), 'problem')} following from it": symptoms,
        "What changed": list(_changes(it)) if found.answer is Answer.PROBLEM else [],
        "What failed": list(_failures(it)),
        "What to do": list(_steps(it)),
        "History": [
            f"{moment(each.at)} {each.what}" + f" by {each.by}" * bool(each.by) + f": {each.reason}" * bool(each.reason)
            for each in it.history
        ],
    }
    for heading, lines in sections.items():
        if lines:
            yield from ("", f"{heading}:", *(f"  {line}".expandtabs() for line in lines))


def _changes(it: Explanation) -> Iterator[str]:
    if it.good_run is None or it.good_run.ended_at is None:
        yield "Weave knows no good run before it to compare with."
        return
    since = f"the last good run, which ended on {moment(it.good_run.ended_at)}"
    yield f"Since {since}:" if it.changes else f"Weave knows of no change since {since}."
    for change in it.changes:
        yield change.text
        yield from (f"  {line}" for line in (change.diff or "").splitlines())


def _failures(it: Explanation) -> Iterator[str]:
    for each in it.failures:
        yield f'"{each.task_id}": ' + (each.no_log or " ".join((each.exception or "it raised no exception").split()))
        yield from (f"  {line}" for line in each.lines)


def _steps(it: Explanation) -> Iterator[str]:
    if it.advice:
        yield re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", it.advice)
    if it.rerun:
        yield "Once the data is mended, run these again, in this order:"
        yield from (f"  {place}. {dag_id}/{task_id}" for place, (dag_id, task_id) in enumerate(it.rerun, 1))
        yield from ["  and more, which `weave impact` lists"] * it.is_rerun_cut
    if it.is_open and can_be_accepted(it.finding):
        yield f"If the change was meant: weave accept {it.finding.id} --user NAME --reason TEXT"
