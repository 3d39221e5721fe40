import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from weave_airflow.checks.baseline import PREDICTION_P
from weave_airflow.checks.data import rebase
from weave_airflow.checks.data.history import TableHistory, each_table, writes_data
from weave_airflow.checks.data.levels import as_a_factor, judge_levels
from weave_airflow.checks.data.series import each_batch, has_batch, surest
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.binning import FEWEST_VALUES
from weave_airflow.model.measurement import MOST_SPREAD_SECONDS, NO_SKETCHES, TOO_SLOW, Spread
from weave_airflow.model.shift import deciles, shift
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import moment, quoted

LARGE_SHIFT = 0.25
LEAST_MOVE = 0.05
FEW_VALUES = 200


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    by_level = each_batch(table, judge_levels, by_difference=False)
    if not has_batch(table):
        yield from surest([*_of_the_whole(table), *(part for part in by_level if isinstance(part, Problem))])
        return
    yield from by_level
    batches = table.latest.state.batches
    for batch in batches.series[: min(batches.new, 1)] if batches else ():
        if batch.zeros and batch.rows < FEWEST_VALUES:
            yield Unchecked(
                f'"{table.label}" gained under {FEWEST_VALUES} rows, too few to compare without showing them'
            )


def _weighed(table: TableHistory, column: str, drawn: dict[str, list[float]], values: int) -> str | None:
    """Says why a large score is ordinary: the values moved little, or they move so in every run."""
    size = max(map(abs, drawn["before"])) or 1
    if max(abs(new - old) for old, new in zip(drawn["before"], drawn["after"], strict=True)) < LEAST_MOVE * size:
        return f"no decile moved by {LEAST_MOVE:.0%}"
    batches = table.latest.state.batches
    levels = [batch.levels[column][1] for batch in batches.series if column in batch.levels] if batches else []
    if len(levels) < 2:
        return None
    now, *past = (abs(newer - older) for newer, older in pairwise(levels))
    if len(past) >= 2 and median(past) >= 0.02 and now <= 3 * max(past):
        return "this column moves about as far in other runs"
    is_young = len(past) < 2 and values < FEW_VALUES and now < math.log(2.5)
    return "the table is small, and it is not yet known how far it moves by itself" if is_young else None


def _of_the_whole(table: TableHistory) -> Iterator[Problem | Unchecked]:
    after, before = table.latest.state.after, _before(table)
    # Where Weave only counts, it does not know which columns are decimal.
    if not table.latest.counts.columns.has_decimal and not (after and after.incomplete_reason == NO_SKETCHES):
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
            details = {"score": round(moved.score, 4), **drawn}
            if medians[0] * medians[1] > 0 and abs(factor := math.log(medians[1] / medians[0])) >= math.log(2):
                text, details = (
                    f"{text} That is {as_a_factor(factor)}.",
                    details | {"factor": float(f"{math.exp(factor):.3g}")},
                )
            by_chance = moved.chance > PREDICTION_P / len(compared)
            ordinary = (
                "with so few rows, chance could explain it" if by_chance else _weighed(table, column, drawn, new.count)
            )
            yield table.problem(text, details, ordinary, column)


def _before(table: TableHistory) -> Spread | None:
    """The version just before the task if it held rows, and else the last one that did."""
    if table.latest.state.has_own_before:
        return table.latest.state.before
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
    checks="The size of each measure in each [batch](measuring.md#batches), whole numbers too, against its earlier "
    "batches. A change by a factor of 1.25 is reported if chance does not explain it, with high confidence from "
    "1.5, or 4 in a column that wanders, and twice as far as the column has ever moved. In a table that is judged "
    "whole, each decimal column is also compared with the table before the run, which needs no baseline: a population "
    "stability index of 0.25 over ten quantile bins is reported, with low confidence where chance could explain it "
    "(chi-squared, p = 0.002 among the columns), no decile moved by 5%, or the column moves so in every run.",
    leaves_out="Ids and parts of dates, known by their names; NULL, NaN and infinities; in a batch, a change of shape "
    "or sign that keeps the size. It is unchecked under 50 values, which are too few to hide among each other, though "
    "a factor of four is still reported from five. A whole table is unchecked where it was filled for the first time, "
    "held over 5,000,000 rows, took over 10 seconds to compare, or no longer keeps its earlier version.",
    advice="Look for a change of unit, currency or filter in the task's input.",
    applies=writes_data,
    accepting=Accepting(rebase.levels, rebase.is_the_same_write),
    compares_with_last_run=True,
    judge=each_table(judge),
)
