"""How a load's result reads, in the task's log and in findings alike."""

from __future__ import annotations

import json

from weave_airflow.loads.terms import waiver_for
from weave_airflow.model.load import A_THIRD, Breach, Change, LoadResult
from weave_airflow.model.wording import count, listed


def counts(change: Change) -> str:
    return listed([count(change.inserts, "insert"), count(change.updates, "update"), count(change.deletes, "delete")])


def rejects(result: LoadResult) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in result.rejects.items())
    return f"{count(result.rejected, result.unit)} ({reasons})"


def over_limit(breach: Breach, result: LoadResult) -> str:
    share = 100 * breach.count / result.change.held
    what = f"{breach.action} {breach.count:,} of {count(result.change.held, result.unit)}"
    if breach.limit_percent == A_THIRD:
        return f"{what} ({share:.3g}%, a third or more)"
    # With as many digits as it takes not to read as the limit itself.
    shown = next(
        (text for digits in range(3, 17) if float(text := f"{share:.{digits}g}") > breach.limit_percent), share
    )
    return f"{what} ({shown}%, over the limit of {breach.limit_percent:g}%)"


def refusal(result: LoadResult, task_id: str) -> str:
    """Every gate that it did not pass, and what would let it through."""
    breaches = [] if result.waived else [over_limit(breach, result) for breach in result.breaches]
    said = [f"It would {listed([*result.conflicts, *breaches])}."] if result.conflicts or breaches else []
    if result.rejects and not result.tolerant:
        said.append(f"It rejected {rejects(result)}, and is not fault-tolerant.")
    if result.rejects_in:
        said.append(f'The rejects are in "{result.rejects_in}".')
    said.append(f"The whole change was {counts(result.change)}.")
    if breaches:
        said.append(f"If that is meant, run it with the conf {json.dumps(waiver_for(task_id))}.")
    return " ".join(said)


def account(result: LoadResult, task_id: str) -> str:
    if result.refused:
        verdict = "would be refused, and this is a dry run" if result.dry_run else "was refused, and changed nothing"
        return f'The load of "{result.target}" {verdict}. {refusal(result, task_id)}'
    did = "is a dry run. It would make" if result.dry_run else "made"
    said = [f'The load of "{result.target}", which held {count(result.change.held, result.unit)}, {did}']
    said.append(f"{counts(result.change)}.")
    if result.rejects:
        said.append(
            f"It rejected {rejects(result)}" + (f', kept in "{result.rejects_in}".' if result.rejects_in else ".")
        )
    if result.breaches:
        said.append(f"The run conf lets it {listed([over_limit(breach, result) for breach in result.breaches])}.")
    elif result.waived:
        said.append("The run conf waives its limits, which it did not exceed.")
    return " ".join(said)
