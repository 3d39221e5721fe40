from collections.abc import Iterator

from weave_airflow.analysis.baseline import PREDICTION_P
from weave_airflow.analysis.spread import deciles, shift
from weave_airflow.checks.data.history import TableHistory, each_table, writes_data
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.measurement import MOST_SPREAD_SECONDS, TOO_SLOW, Spread
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import moment

LARGE_SHIFT = 0.25


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    if not any(column.decimal for column in table.latest.counts.columns):
        return
    after, before = table.latest.state.after, _before(table)
    if gap := _gap(before, after, looked=table.latest.state.before is not None):
        yield Unchecked(f'"{table.label}" {gap}')
        return
    assert before is not None
    assert after is not None
    columns = [column for column in after.sketches if column in before.sketches]
    for column in columns:
        moved = shift(before.sketches[column], after.sketches[column])
        if moved.score >= LARGE_SHIFT:
            medians = [s.sketches[column].values[len(s.sketches[column].values) // 2] for s in (before, after)]
            text = (
                f'The values of "{column}" in "{table.label}" are spread unlike before the run that ended on '
                f"{moment(table.latest.run.ended_at)}: the shift score is {moved.score:.2f}, where {LARGE_SHIFT} is a "
                f"large change. Their median went from {medians[0]:,.6g} to {medians[1]:,.6g}."
            )
            by_chance = moved.chance > PREDICTION_P / len(columns)
            ordinary = "with so few rows, chance could explain it" if by_chance else None
            drawn = {"before": deciles(before.sketches[column]), "after": deciles(after.sketches[column])}
            yield table.problem(text, {"column": column, "score": round(moved.score, 4), **drawn}, ordinary)


def _before(table: TableHistory) -> Spread | None:
    """The version just before the task if it held rows, and else the last one that did."""
    seen = table.latest.state.before
    if seen and (seen.rows or seen.gap):
        return seen
    return next((version.state.after for version in table.long if version.counts.rows), None)


def _gap(before: Spread | None, after: Spread | None, *, looked: bool) -> str | None:
    if after is None or after.gap:
        return after.gap if after else "was not sketched"
    if not after.rows:
        return "came out with no rows"
    if before is None:
        return "was filled for the first time by that run" if looked else "has no earlier version on record"
    if before.seconds + after.seconds > MOST_SPREAD_SECONDS:
        return TOO_SLOW
    return before.gap


RULE = TaskRule(
    id="data.spread",
    title="Values spread unlike before the last run",
    checks="Each decimal column after the task's last run against the table before it, so it needs no baseline. The "
    "shift score is the population stability index over ten quantile bins of the earlier version, and 0.25 or more is "
    "reported. An earlier version that was empty is passed over for the last one that held rows. Confidence is low "
    "where a chi-squared test (p = 0.002, shared among the columns) says that chance could explain it.",
    leaves_out="Whole-number columns, which are mostly codes; NULL, NaN and infinities; a column with no values in one "
    "of the two versions. It is unchecked where the table was filled for the first time, held over 5,000,000 rows, "
    "took over 10 seconds to compare, or no longer keeps its earlier version.",
    advice="Look for a change of unit, currency or filter in the task's input.",
    applies=writes_data,
    judge=each_table(judge),
)
