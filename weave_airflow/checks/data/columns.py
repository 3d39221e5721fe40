from collections.abc import Iterator

from weave_airflow.checks.data.history import TableHistory, each_table, writes_data
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import moment


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    if not table.long:
        yield Unchecked(f'"{table.label}" has no earlier version on record')
        return
    if table.latest.counts.columns.layout == table.long[0].counts.columns.layout:
        return
    types = {column.name: column.type for column in table.latest.counts.columns}
    when = f"after the run that ended on {moment(table.latest.run.ended_at)}"
    for old in table.long[0].counts.columns:
        now = types.get(old.name)
        details = {"was": old.type, "now": now}
        if now is None:
            yield table.problem(f'"{table.label}" had lost its column "{old.name}" {when}.', details, column=old.name)
        elif now != old.type:
            change = f"from {old.type or 'no type'} to {now or 'no type'}"
            yield table.problem(
                f'"{old.name}" in "{table.label}" had changed {change} {when}.', details, column=old.name
            )


RULE = TaskRule(
    id="data.columns",
    title="Column gone or changed type",
    checks="That each table still has the columns, with the same types, that it had after the task's previous run.",
    leaves_out="New columns, and their order. A renamed column is one that has gone.",
    advice="If the change was meant, check the tasks downstream that the finding lists.",
    applies=writes_data,
    accepting=Accepting(),
    compares_with_last_run=True,
    judge=each_table(judge),
)
