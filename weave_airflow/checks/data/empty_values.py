from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from weave_airflow.checks.baseline import MIN_BASELINE, PREDICTION_P, Baseline, Point, chart, expect, is_material
from weave_airflow.checks.data import rebase
from weave_airflow.checks.data.history import TableHistory, Version, each_table, writes_data
from weave_airflow.checks.data.series import Judged, each_batch, figure, has_batch, surest
from weave_airflow.checks.data.surprise import of_share
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.finding import Finding
from weave_airflow.model.measurement import Columns
from weave_airflow.model.verdict import Problem, Unchecked
from weave_airflow.model.wording import count, moment, quoted

MIN_POINTS = 0.05
MIN_ZERO_POINTS = 0.1
# A column whose share moves by itself must lose this much of its values, and move this many times as far as ever.
SURE_LOSS, SPIKES = 0.25, 1.5


def judge(table: TableHistory) -> Iterator[Problem | Unchecked]:
    if has_batch(table):
        batches = table.latest.state.batches
        if batches and not any(batch.rows for batch in batches.series[: batches.new]):
            yield Unchecked(f'"{table.label}" gained no rows')
        yield from each_batch(table, _of_a_batch)
        return
    # Where both speak of a column, the surer stands, and of two alike the whole table's.
    said = [*_of_the_whole(table), *(part for part in each_batch(table, _of_a_batch) if isinstance(part, Problem))]
    yield from surest(said)


def _of_a_batch(judged: Judged) -> Iterator[Problem]:
    for name in judged.batch.empty:
        empty = of_share(judged, figure("empty", name), MIN_POINTS)
        zero = of_share(judged, figure("zeros", name), MIN_ZERO_POINTS)
        found, what = (empty, "empty") if empty else (zero, "zero")
        if found is None or (what == "zero" and found.value < found.usual):
            continue
        is_far = abs(found.value - found.usual) >= SPIKES * abs(found.furthest - found.usual) + MIN_POINTS
        lost = (found.value - found.usual) / (1 - found.usual or 1)
        is_far &= lost >= (SURE_LOSS if abs(found.furthest - found.usual) > 0.02 else 0)
        ordinary = (
            None if found.is_sure and is_far else "this column's share has moved before, or chance could explain it"
        )
        ordinary = "a column that fills up is seldom at fault" if lost < 0 else ordinary
        usually = f"against about {found.usual:.0%} in earlier ones"
        text = f'"{name}" was {what} in {found.value:.0%} of {judged.rows}, {usually}.'
        details = {"share": round(found.value, 4), "mean": round(found.usual, 4)} | ({} if empty else {"zeros": True})
        yield judged.problem(text, details | found.drawn, ordinary, name)


def _of_the_whole(table: TableHistory) -> Iterator[Problem | Unchecked]:
    counts, run = table.latest.counts, table.latest.run
    if counts.only_rows:
        yield Unchecked(f'"{table.label}" {table.latest.state.no_batches or "was only counted"}')
        return
    if short := table.too_short():
        yield short
        return
    if not counts.rows:
        yield Unchecked(f'"{table.label}" came out with no rows')
        return
    every = _shares((table.latest, *table.recent), counts.columns)
    earlier, long_shares = every[1:], None
    is_new = np.count_nonzero(earlier == earlier, axis=0) < MIN_BASELINE
    has_moved = (abs(earlier - every[0]) >= MIN_POINTS / 2).any(axis=0)
    new = [counts.columns.names[place] for place in np.flatnonzero(is_new)]
    for place in np.flatnonzero(has_moved & ~is_new):
        column, share = counts.columns[place], float(every[0, place])
        recent = _points(table.recent, earlier[:, place])
        usual = Baseline.of([point.value for point in recent])
        long_shares = _shares(table.long, counts.columns) if long_shares is None else long_shares
        expected = expect(Point(run.due_at, share), recent, _points(table.long, long_shares[:, place]))
        ordinary = expected.ordinary
        if not ordinary and _could_be_chance(
            column.nulls, counts.rows, expected.value, len(recent), len(counts.columns)
        ):
            ordinary = f"with {count(counts.rows, 'row')}, chance could explain it"
        is_far = is_material(abs(share - expected.value), 0, MIN_POINTS)
        if usual.is_unlike(share, MIN_POINTS, share=0) or (is_far and not ordinary):
            text = (
                f'"{column.name}" was empty in {share:.0%} of the rows of "{table.label}" after the run that ended on '
                f"{moment(run.ended_at)}, against about {expected.value:.0%} in {usual.size} earlier runs."
            )
            details = {"share": round(share, 4), "mean": round(usual.mean, 4)}
            drawn = chart(Point(run.due_at, share), recent, MIN_POINTS, share=0)
            yield table.problem(text, details | {"runs": usual.size} | drawn, ordinary, column.name)
    if new:
        yield Unchecked(f'in "{table.label}", fewer than {MIN_BASELINE} earlier runs left rows with {quoted(new)}')


def _shares(versions: Sequence[Version], columns: Columns) -> NDArray[np.float64]:
    """A row for each version. NaN is for a column that it lacks, and for all if it has no rows or only their count."""
    nulls, rows = list[Sequence[float]](), []
    for counts in (version.counts for version in versions):
        if counts.columns.layout == columns.layout:
            nulls.append(counts.columns.nulls)
        else:
            its: dict[str, float] = dict(zip(counts.columns.names, counts.columns.nulls, strict=True))
            nulls.append([its.get(name, np.nan) for name in columns.names])
        rows.append(np.nan if counts.only_rows or not counts.rows else counts.rows)
    return np.array(nulls, np.float64) / np.array(rows, np.float64)[:, None]


def _points(versions: Sequence[Version], shares: NDArray[np.float64]) -> list[Point]:
    return [Point(v.run.due_at, share) for v, share in zip(versions, shares.tolist(), strict=True) if share == share]


def _could_be_chance(nulls: int, rows: int, usual: float, runs: int, columns: int) -> bool:
    """A binomial test. A share that has always been 0 or 1 is allowed one exception in all the rows seen."""
    from scipy.special import bdtr, bdtrc

    least = 1 / (rows * runs + 2)
    usual = min(max(usual, least), 1 - least)
    tail = bdtrc(nulls - 1, rows, usual) if nulls > usual * rows else bdtr(nulls, rows, usual)
    return bool(2 * tail > PREDICTION_P / columns)


def _lost_column(other: Finding, task_id: str | None, column: str | None) -> str | None:
    is_lost = other.rule == "data.columns" and other.details.get("now") is None
    return "the column has gone" if is_lost and (other.task_id, other.about.column) == (task_id, column) else None


RULE = TaskRule(
    id="data.empty_values",
    title="Empty values unlike earlier runs",
    checks="Each column's share of empty values in each [batch](measuring.md#batches), against its earlier batches: at "
    "least five percentage points away, and beyond chance. NULL, blank text and NaN are empty, and a rise of ten "
    "points in zeros is reported too. Confidence is low for a fall; and in a column whose share moves by itself, "
    "unless it has lost a quarter of its values and moved half as far again as ever. A table that is judged whole also "
    "gets the plain test of its NULLs: more than two standard deviations and five points from the usual share.",
    leaves_out="A baseline needs four earlier batches that had rows. Zeros are not counted in ids.",
    advice="Look for a renamed source field, or a join that stopped matching.",
    applies=writes_data,
    accepting=Accepting(rebase.empty_values, rebase.is_the_same_write),
    ended_by=_lost_column,
    judge=each_table(judge),
)
