from collections.abc import Iterator

from weave_airflow.checks.baseline import PREDICTION_P
from weave_airflow.checks.data.history import TableHistory, each_table, writes_data
from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.binning import FEWEST_VALUES
from weave_airflow.model.measurement import MOST_SPREAD_SECONDS, NO_SKETCHES, TOO_SLOW, Spread
from weave_airflow.model.shift import deciles, shift
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import moment, quoted

LARGE_SHIFT = 0.25


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    after, before = table.latest.state.after, _before(table)
    # Where Weave only counts, it does not know which columns are decimal.
    if not any(column.decimal for column in table.latest.counts.columns) and not (
        after and after.incomplete_reason == NO_SKETCHES
    ):
        return
    if incomplete := _incomplete(before, after, looked=table.latest.state.before is not None):
        yield Unchecked(f'"{table.label}" {incomplete}')
        return
    assert before is not None
    assert after is not None
    both = {name: (before.sketches[name], sketch) for name, sketch in after.sketches.items() if name in before.sketches}
    compared = {name: pair for name, pair in both.items() if all(sketch.edges for sketch in pair)}
    if hidden := [name for name in both if name not in compared]:
        where = f'{quoted(hidden)} in "{table.label}"' if compared else f'"{table.label}"'
        few = all(min(sketch.count for sketch in both[name]) < FEWEST_VALUES for name in hidden)
        why = f"held under {FEWEST_VALUES} values, too few to compare without showing them"
        yield Unchecked(f"{where} {why if few else 'was not sketched'}")
    for column, (old, new) in compared.items():
        moved = shift(old, new)
        if moved.score >= LARGE_SHIFT:
            drawn = {"before": deciles(old), "after": deciles(new)}
            medians = [values[len(values) // 2] for values in drawn.values()]
            text = (
                f'The values of "{column}" in "{table.label}" are spread unlike before the run that ended on '
                f"{moment(table.latest.run.ended_at)}: the shift score is {moved.score:.2f}, where {LARGE_SHIFT} is a "
                f"large change. Their median went from about {medians[0]:,.10g} to about {medians[1]:,.10g}."
            )
            by_chance = moved.chance > PREDICTION_P / len(compared)
            ordinary = "with so few rows, chance could explain it" if by_chance else None
            yield table.problem(text, {"score": round(moved.score, 4), **drawn}, ordinary, column)


def _before(table: TableHistory) -> Spread | None:
    """The version just before the task if it held rows, and else the last one that did."""
    seen = table.latest.state.before
    if seen and (seen.rows or seen.incomplete_reason):
        return seen
    return next((version.state.after for version in table.long if version.counts.rows), None)


def _incomplete(before: Spread | None, after: Spread | None, *, looked: bool) -> str | None:
    if after is None or after.incomplete_reason:
        return after.incomplete_reason if after else "was not sketched"
    if not after.rows:
        return "came out with no rows"
    if before is None:
        return "was filled for the first time by that run" if looked else "has no earlier version on record"
    if before.seconds + after.seconds > MOST_SPREAD_SECONDS:
        return TOO_SLOW
    return before.incomplete_reason


RULE = TaskRule(
    id="data.spread",
    title="Values spread unlike before the last run",
    checks="Each decimal column after the task's last run against the table before it, so it needs no baseline. The "
    "shift score is the population stability index over ten quantile bins of the earlier version, and 0.25 or more is "
    "reported. An earlier version that was empty is passed over for the last one that held rows. Confidence is low "
    "where a chi-squared test (p = 0.002, shared among the columns) says that chance could explain it.",
    leaves_out="Whole-number columns, which are mostly codes; NULL, NaN and infinities; a column with no values in one "
    "of the two versions. It is unchecked where a column held under 50 values, which are too few to hide among each "
    "other, and where the table was filled for the first time, held over 5,000,000 rows, took over 10 seconds to "
    "compare, or no longer keeps its earlier version.",
    advice="Look for a change of unit, currency or filter in the task's input.",
    applies=writes_data,
    compares_with_last_run=True,
    judge=each_table(judge),
)
