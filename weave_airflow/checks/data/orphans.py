from collections.abc import Iterator

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.data.history import each_table, writes_data
from weave_airflow.checks.data.rebase import no_larger_share
from weave_airflow.checks.data.series import Judged, each_batch
from weave_airflow.checks.data.surprise import drawing
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.verdict import Problem


def judge(judged: Judged) -> Iterator[Problem]:
    batch = judged.batch
    for link, orphans in batch.orphans.items():
        earlier = [each for each in judged.earlier if link in each.orphans and each.rows]
        if not orphans or len(earlier) < MIN_BASELINE or any(each.orphans[link] for each in earlier):
            continue
        column, _, other = link.partition(" = ")
        chance = (batch.rows / (batch.rows + sum(each.rows for each in earlier))) ** orphans
        yield judged.problem(
            f'Of {judged.rows}, {orphans:,} {"has" if orphans == 1 else "have"} a "{column}" that is not in "{other}". '
            f"All matched in {len(earlier)} earlier batches.",
            {"references": other, "orphans": orphans}
            | drawing([Point(b.at, b.orphans[link]) for b in (batch, *earlier)], 0, 0),
            "so few could be missing by chance" if chance > judged.alpha else None,
            column,
            other,
        )


RULE = TaskRule(
    id="data.orphans",
    title="A column no longer matches the table it is joined to",
    checks="That a column which always matched another table's still does, in each [batch](measuring.md#batches). Up "
    "to three links are taken from joins on one column, in the task's own SQL and in that of its DAG's other tasks.",
    leaves_out="Joins in other DAGs; links that have ever had a row without a match; NULLs; a table that a later task "
    "of the DAG writes, or that is a view or in another database.",
    advice="Look for a dimension that was loaded late or short, or a key whose form has changed.",
    applies=writes_data,
    accepting=Accepting(covers=no_larger_share("orphans", "references")),
    judge=each_table(lambda table: each_batch(table, judge)),
)
