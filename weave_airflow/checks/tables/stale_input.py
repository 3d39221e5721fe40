from collections.abc import Sequence

from weave_airflow.checks.rule import Accepting, DagRule
from weave_airflow.checks.tables.inputs import each_input, has_inputs, problem
from weave_airflow.model.across.history import Attempt, Input
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import moment


def judge(source: Input, reads: Sequence[Attempt], dag: Dag) -> Problem | Unchecked | None:
    read = reads[-1]
    if not any(each.started_at <= read.started_at for writer in source.writers for each in writer.attempts):
        return Unchecked(f'no load of "{source.table.label}" is known from before "{source.task_id}" last ran')
    before = [
        (each.ended_at, each, writer)
        for writer in source.writers
        for each in writer.attempts
        if each.ended_at and each.ended_at <= read.started_at
    ]
    if read.failed or not before:
        return None
    ended_at, load, writer = max(before, key=lambda each: each[0])
    said = f'It succeeded on {moment(read.started_at)}, on "{source.table.label}", whose last load'
    details = {"loaded_at": ended_at.isoformat(timespec="seconds")}
    if load.failed:
        doubt = "that task writes several tables, and may have written this one" * writer.writing.is_one_of_many
        if not load.scheduled and any(each.scheduled and other is not writer for _, each, other in before):
            doubt = "no schedule started that task, and one starts another writer of the table"
        text = f"{said} had failed on {moment(ended_at)}."
        return problem(source, read, text, details | {"why": "load_failed"}, doubt or None)
    if load.run_id in writer.faulty_runs:
        text = f"{said}, on {moment(ended_at)}, has a finding about its data."
        return problem(source, read, text, details | {"why": "data_finding"})
    return None


RULE = DagRule(
    id="tables.stale_input",
    title="Task ran on a failed or faulty load",
    checks="That when a task last succeeded, the last load of each table that it reads from another DAG had neither "
    "failed, nor been stopped by a failure before it, nor left a high-confidence data finding.",
    leaves_out="Tables that the task's own DAG writes. Of backfills, only the last run counts, and only if it "
    "succeeded. A data finding counts until its load has run again.",
    advice="Mend the load, and then run this task again, with those after it.",
    applies=has_inputs,
    accepting=Accepting(),
    judge=each_input(judge),
)
