from collections.abc import Iterator

from weave_airflow.checks.rule import DagRule
from weave_airflow.model.across.history import Awaited, Orphan
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import About, Problem, Unchecked, Verdict, verdict_of
from weave_airflow.model.wording import moment

_HEIR = "code that Weave has not seen into, in another DAG, may have taken over"


def judge(dag: Dag, context: Context) -> Verdict:
    return verdict_of([*_of_tables(dag, context), *map(_of_asset, dag.across.unproduced)])


def _of_tables(dag: Dag, context: Context) -> Iterator[Problem | Unchecked]:
    for orphan in dag.across.orphans:
        if reason := context.index.incomplete_reason:
            yield Unchecked(reason, interrupted=True)
        elif orphan.doubt:
            yield Unchecked(f'no task is known to write "{orphan.table.label}" now, but {orphan.doubt}')
        elif not context.index.has_every_dag:
            yield Unchecked(f'no task here writes "{orphan.table.label}" now, but one in another file may')
        elif orphan.may_have_heir and not orphan.writes:
            yield Unchecked(f'no task is known to write "{orphan.table.label}" now, but {_HEIR}')
        else:
            yield _of_table(orphan)


def _of_table(orphan: Orphan) -> Problem:
    writes, label = [each.ended_at for each in orphan.writes if each.ended_at and not each.failed], orphan.table.label
    text = f'It reads "{label}", which no task writes any more.'
    text += f" Its former writer last ran on {moment(writes[-1])}." if writes else ""
    doubt = "that ran only once" if len(writes) == 1 else _HEIR * orphan.may_have_heir
    return Problem(
        text,
        (orphan.table.id,),
        About(table=label, input_id=orphan.table.id, cause=f'"{label}" has lost its writer'),
        task_id=orphan.task_id,
    ).doubted(doubt)


def _of_asset(asset: Awaited) -> Problem:
    text = f'It waits for the asset "{asset.name}", which nothing produces.'
    is_doubtful = asset.may_be_aliased and not asset.nearest
    text += f' The nearest that something does is "{asset.nearest}".' if asset.nearest else ""
    problem = Problem(text, ("asset", asset.name), details={"asset": asset.name, "nearest": asset.nearest})
    return problem.doubted("an asset alias may come to stand for it" * is_doubtful)


RULE = DagRule(
    id="tables.abandoned",
    title="Nothing writes what the DAG depends on",
    checks="That a table which a task reads, and which another DAG wrote, still has a writer. That each asset which "
    "the DAG waits for is some task's outlet, has a watcher, or has had an event through the API or an alias in the "
    "last 100 days. It names the produced asset with the nearest spelling.",
    leaves_out="A table that no task was ever known to write, that is now a view, or that lost its writer over 100 "
    "days ago. It is unchecked where code in its former writer's DAG may still write it, and has low confidence where "
    "another DAG has code that Weave has not seen into.",
    advice="Point the reader at what has taken its place, or bring the writer back. For an asset, mend the spelling.",
    applies=lambda dag: not dag.stale and bool(dag.across.waits_for_assets or dag.across.inputs or dag.across.orphans),
    only_when_broken=True,
    judge=judge,
)
