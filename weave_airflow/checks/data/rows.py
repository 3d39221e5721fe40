from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from weave_airflow.checks.baseline import (
    MIN_BASELINE,
    MIN_SHARE,
    Baseline,
    Expectation,
    Point,
    chart,
    expect,
    is_material,
)
from weave_airflow.checks.data import rebase
from weave_airflow.checks.data.history import TableHistory, Version, each_table, writes_data
from weave_airflow.checks.data.series import LASTING, each_batch, growth_of, has_batch
from weave_airflow.checks.data.volume import judge_rows, times
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.verdict import Confidence, Problem, Unchecked
from weave_airflow.model.wording import count, moment

# A count is a whole number, so one that has never moved may still move by a row or two.
_RESOLUTION = 0.3
# With fewer steps than this, a table that only grew may have done so by chance.
_TREND_STEPS = 7


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    if not has_batch(table):
        yield from _of_the_whole(table)
        return
    yield from each_batch(table, judge_rows)
    rows, earlier = table.latest.counts.rows, [version.counts.rows for version in table.recent]
    if (
        len(earlier) >= MIN_BASELINE
        and earlier == sorted(earlier, reverse=True)
        and rows < (1 - MIN_SHARE) * earlier[0]
    ):
        ended = moment(table.latest.run.ended_at)
        held = f'"{table.label}" shrank to {count(rows, "row")} in the run that ended on {ended}'
        details = {"rows": rows, "mean": earlier[0], "deviation": 0, "runs": len(earlier), "batch": "whole"}
        details["factor"] = times(rows, earlier[0])
        drawn = chart(Point(table.latest.run.due_at, rows), _points(table.recent), 1)
        yield table.problem(f"{held}, from at least {earlier[0]:,}. It had only grown.", details | drawn)


def _of_the_whole(table: TableHistory) -> Iterator[Problem | Unchecked]:
    if short := table.too_short():
        yield short
        return
    rows, last = table.latest.amount, table.recent[0].amount
    unit = "byte" if table.latest.counts.only_size else "row"
    latest, bad = Point(table.latest.run.due_at, rows), _bad_runs(table)
    recent = _points([version for version in table.recent if version.run.run_id not in bad])
    long = recent if table.long == table.recent else _points([v for v in table.long if v.run.run_id not in bad])
    usual = Baseline.of([point.value for point in recent])
    steps = _steps(recent)
    growth = [step.value for step in steps]

    def problem(rest: str, factor: float, ordinary: str | None = None) -> Problem:
        held = f"held {count(rows, unit)} after the run that ended on {moment(table.latest.run.ended_at)}"
        figures = {f"{unit}s": rows, "mean": round(usual.mean, 1), "deviation": round(usual.deviation, 1)}
        figures |= {"runs": usual.size, "factor": factor}
        return table.problem(f'"{table.label}" {held}{rest}.', figures | chart(latest, recent, 1), ordinary)

    if min(growth) >= 0 and median(growth) > 0 and latest.at <= recent[0].at:
        yield Unchecked(f'"{table.label}" grows with each run, and the last run repeated an earlier one')
        return
    if rows == last and min(growth) > 0 and median(growth) >= 10:
        yield problem(f". It stopped growing: earlier runs each added about {median(growth):,.0f}", 0.0)
        return
    # A large table's total would hide any change in what one run adds.
    added = each_batch(table, judge_rows) if growth_of(table) else ()
    if sure := [each for each in added if isinstance(each, Problem) and each.confidence is Confidence.HIGH]:
        yield from sure
        return
    if len(steps) >= _TREND_STEPS and min(growth) >= 0 and median(growth) > 0:
        step = expect(Point(latest.at, rows - last), steps, _steps(long), max(_RESOLUTION, median(growth) ** 0.5))
        expected = Expectation(last + step.value, step.ordinary, step.when)
        stalled = rows <= last and step.value >= 10
        is_far = stalled or is_material(abs(rows - expected.value), expected.value, 1)
        against = f"a change of {rows - last:+,} where runs usually add about {step.value:,.0f}"
        factor = times(rows - last, step.value) if rows >= last else times(rows, last)
    elif rows and not any(is_material(abs(rows - each), each, 1) for each in _extremes(long)):
        return  # whatever is expected lies between those
    else:
        expected = expect(latest, recent, long, _RESOLUTION)
        is_far = is_material(abs(rows - expected.value), expected.value, 1)
        against = f"against about {expected.value:,.0f} in {usual.size} earlier runs"
        factor = times(rows, expected.value)
    ordinary = expected.ordinary
    if rows == 0 and min(point.value for point in recent) >= 10:
        ordinary, is_far = None, True
    if usual.is_unlike(rows, 1) or (is_far and not ordinary):
        yield problem(f", {against}{f' {expected.when}' if expected.when else ''}", factor, ordinary)


def _bad_runs(table: TableHistory) -> set[str]:
    """The earlier runs that had a finding, but for a change that has lasted. A growing table needs all its totals."""
    if not any(each.is_faulty for each in table.long) or all(step.value >= 0 for step in _steps(_points(table.recent))):
        return set()
    streaks = (list(its) for is_faulty, its in groupby(table.long, lambda each: each.is_faulty) if is_faulty)
    bad = {version.run.run_id for streak in streaks if len(streak) < LASTING for version in streak}
    return bad if sum(version.run.run_id not in bad for version in table.recent) >= MIN_BASELINE else set()


def _points(versions: Sequence[Version]) -> list[Point]:
    return [Point(version.run.due_at, version.amount) for version in versions]


def _extremes(points: Sequence[Point]) -> tuple[float, float]:
    values = [point.value for point in points]
    return min(values), max(values)


def _steps(points: Sequence[Point]) -> list[Point]:
    return [Point(newer.at, newer.value - older.value) for newer, older in pairwise(points)]


RULE = TaskRule(
    id="data.rows",
    title="Rows unlike earlier runs",
    checks="The rows of each [batch](measuring.md#batches), against what its earlier batches lead one to expect for "
    "that weekday or hour, with their trend. Confidence is high beyond chance and beyond a holiday: under 62% or over "
    "160% of that. It also reports a growing table that shrank. A table that is replaced, or has no batch, is judged "
    "whole: more than two standard deviations from the average of its earlier runs, and at least 5% and one row away; "
    "and, with high confidence only, a table that came out empty, a change that one spike hides, a run that added far "
    "from the usual rows, and a weekday with a weekend's volume. A file whose rows are not read is judged by its "
    "bytes.",
    leaves_out="A baseline needs four earlier batches. A batch that had a finding is no part of it, but a level that "
    "three batches in a row have kept is the new usual. "
    "The rows are counted whoever wrote them. A table whose name changes with the date never has a baseline.",
    advice="Look at the task's input for that run, and at the tasks downstream that have read the table since.",
    applies=writes_data,
    accepting=Accepting(rebase.rows, rebase.is_the_same_write),
    judge=each_table(judge, by_size=True),
)
