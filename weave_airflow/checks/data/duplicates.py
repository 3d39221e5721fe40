from collections.abc import Iterator

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.data.history import TableHistory, each_table, writes_data
from weave_airflow.checks.data.rebase import no_larger_share
from weave_airflow.checks.data.series import ALARM_BUDGET, Judged, each_batch
from weave_airflow.checks.data.surprise import drawing
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.batch import WHOLE_ROW, Cut
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import quoted

# A key may have repeated in this share of the rows. A rise must then come to the second.
MOST_USUAL_SHARE, LEAST_SHARE = 0.01, 0.01


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    batches = table.latest.state.batches
    said = list(each_batch(table, _of_a_batch, by_difference=False))
    # A declared key needs no baseline.
    if batches and batches.declared_key and batches.new and any(isinstance(part, Unchecked) for part in said):
        yield from _of_a_batch(
            Judged(table, batches.series[0], (), (), (), f'of "{table.label}" that were last delivered')
        )
    yield from said


def _of_a_batch(judged: Judged) -> Iterator[Problem | Unchecked]:
    """Several keys repeat together, so only the first is named."""
    from scipy.special import betainc  # slow to import

    batch, batches = judged.batch, judged.table.latest.state.batches
    alpha = ALARM_BUDGET / 4 / max(len(batch.repeats), 1)
    for key, repeats in batch.repeats.items():
        earlier = [each for each in judged.earlier if key in each.repeats and each.rows]
        was, rows = sum(each.repeats[key] for each in earlier), sum(each.rows for each in earlier)
        if not repeats or _has_lost_values(judged, key):
            continue
        ordinary = None
        what = _another_row(judged) if key == WHOLE_ROW else f"the {quoted(key.split(','))} of another"
        if not (batches and key == batches.declared_key):
            if len(earlier) < MIN_BASELINE <= len(judged.earlier):
                yield Unchecked(f'rows of "{judged.table.label}" repeat {what}, and that key is too new for a baseline')
            if len(earlier) < MIN_BASELINE or was > MOST_USUAL_SHARE * rows:
                continue
            most = max(each.repeats[key] / each.rows for each in earlier)
            # The chance of so many, if rows repeat at a steady rate that the earlier ones only hint at (Jeffreys).
            chance = betainc(repeats, was + 0.5, batch.rows / (rows + batch.rows))
            if was and (chance > alpha or repeats / batch.rows < max(LEAST_SHARE, 2 * most)):
                continue
            ordinary = "so few could repeat by chance" if chance > alpha else None
        before = f"about {was / rows:.1%} did" if was else "none did"
        points = [Point(each.at, each.repeats[key]) for each in (batch, *earlier)]
        yield judged.problem(
            f"Of {judged.rows}, {repeats:,} {'repeats' if repeats == 1 else 'repeat'} {what}"
            + (f", where {before} in {len(earlier)} earlier batches." if earlier else "."),
            {"key": [] if key == WHOLE_ROW else key.split(","), "duplicates": repeats}
            | drawing(points, 0, max((point.value for point in points[1:]), default=0)),
            ordinary,
            key if key in batch.empty else None,
            key,
        )
        if not ordinary:
            return


def _another_row(judged: Judged) -> str:
    """It names what a second load would fill anew, since the rows differ there."""
    batch, batches = judged.batch, judged.table.latest.state.batches
    loaded_by = batches.column if batches and batches.cut is Cut.SINCE else None
    aside = [name for name in batch.empty if name in batch.repeats or name == loaded_by]
    return "another row in every compared column" + (f" (not {quoted(aside, 'or')})" if aside else "")


def _has_lost_values(judged: Judged, key: str) -> bool:
    """Rows that have lost part of their key look alike, and `data.empty_values` tells of that."""
    batch, names = judged.batch, judged.batch.empty if key == WHOLE_ROW else key.split(",")
    return any(
        batch.empty[name] / batch.rows > max(shares) + 0.05
        for name in names
        if (shares := [each.empty[name] / each.rows for each in judged.earlier if name in each.empty])
    )


RULE = TaskRule(
    id="data.duplicates",
    title="A key that was unique repeats",
    checks="That the table's keys are still unique within each [batch](measuring.md#batches). Weave learns up to two "
    "columns that are unique by themselves, and a set of up to three others or else the whole row. `unique_keys` "
    "declares one, which needs no baseline. A key that has repeated in under 1% of rows is held to twice its most.",
    leaves_out="A key that repeats between two batches; NULL keys. A learned key needs four earlier batches. Whole "
    "rows are compared by their texts, numbers and times. That leaves out a column that is a key by itself, and the "
    "one that tells what is new since the last run. Where batches are days, rows with new load times do not repeat.",
    advice="Look for a join that fans out, or a file that was loaded twice. The finding stays until the rows are "
    "mended.",
    applies=writes_data,
    accepting=Accepting(covers=no_larger_share("duplicates", "key")),
    judge=each_table(judge),
)
