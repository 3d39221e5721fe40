"""The batches that a run is judged by, and what a finding about one says of its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from weave_airflow.checks.baseline import MIN_BASELINE
from weave_airflow.checks.data.history import TableHistory
from weave_airflow.model.batch import Batch, Batches, Cut
from weave_airflow.model.verdict import Confidence, Problem, Unchecked
from weave_airflow.model.wording import count, moment

# A table's chance of a false alarm in one run.
# Half is for its rows, a quarter for its keys, and other tests share the rest.
ALARM_BUDGET = 0.002
MOST_JUDGED = 7
# A change that this many batches in a row share is the new usual.
LASTING = 3


@dataclass(frozen=True, slots=True)
class Judged:
    table: TableHistory
    batch: Batch
    # Newest first. The first leaves out those that had findings.
    earlier: Sequence[Batch]
    every_earlier: Sequence[Batch]
    # Those that came after it, oldest first. None has, of this run's own last one.
    later: Sequence[Batch]
    # Which rows these are, to follow "the 1,000 rows".
    which: str
    is_new: bool = True

    @property
    def rows(self) -> str:
        return f"the {count(self.batch.rows, 'row')} {self.which}"

    @property
    def alpha(self) -> float:
        batch = self.batch
        tests = sum(map(len, (batch.empty, batch.zeros, batch.levels, batch.orphans, *batch.categories.values())))
        return ALARM_BUDGET / 4 / max(tests, 1)

    def problem(
        self,
        text: str,
        details: Mapping[str, Any],
        ordinary: str | None = None,
        column: str | None = None,
        also: str = "",
    ) -> Problem:
        """One about rows that stay in the table keeps its id from run to run."""
        batches = self.table.latest.state.batches
        is_cut = batches is not None and batches.cut is not Cut.WHOLE
        said = {
            "batch": self.batch.key if is_cut else "whole",
            "batch_at": self.batch.at.isoformat(),
            "batch_rows": self.batch.rows,
            "runs": len(self.earlier),
        }
        said |= {"batch_column": batches.column} if batches and is_cut else {}
        text += "" if self.is_new else " Those rows are still there."
        problem = self.table.problem(text, {**said, **details}, ordinary, column)
        key = (self.batch.key, *problem.key[1:]) if is_cut else problem.key
        return replace(problem, key=(*key, *filter(None, [also])))


def has_batch(table: TableHistory) -> bool:
    """Whether its runs' rows are told apart by a column, and enough of them are known."""
    batches = table.latest.state.batches
    if batches is None or batches.cut is Cut.WHOLE:
        return False
    is_enough = sum(bool(batch.rows) for batch in batches.series[batches.new :]) >= MIN_BASELINE
    return is_enough or table.latest.counts.only_rows


def each_batch(
    table: TableHistory, judge: Callable[[Judged], Iterator[Problem | Unchecked]], *, by_difference: bool = True
) -> Iterator[Problem | Unchecked]:
    """`by_difference` is for a rule whose figures add up, so that a run's are what it added to the whole table's."""
    batches = table.latest.state.batches
    if by_difference and (grown := growth_of(table)):
        which = f'that the run which ended on {moment(table.latest.run.ended_at)} added to "{table.label}"'
        yield from judge(_judged(table, grown, 0, which))
    elif batches is None:
        yield Unchecked(
            f'"{table.label}" {table.latest.state.no_batches or "was measured without the figures that this takes"}'
        )
    elif (known := sum(bool(batch.rows) for batch in batches.series[batches.new :])) < MIN_BASELINE:
        had = count(known, "finished run") if known else "no finished run"
        reason = f'"{table.label}" was counted in {had} before the last, and a baseline needs {MIN_BASELINE}'
        yield Unchecked(reason, details={"runs": known})
    else:
        for place, batch in enumerate(batches.series):
            is_new = place < min(batches.new, MOST_JUDGED) and (batch.rows > 0 or place == 0)
            judged = _judged(table, batches.series, place, _which(table, batches, batch), is_new=is_new)
            if (is_new or batch.key in batches.open_keys) and sum(
                bool(each.rows) for each in judged.earlier
            ) >= MIN_BASELINE:
                # An earlier batch is looked at again only for what was wrong with it.
                yield from (each for each in judge(judged) if is_new or (each.about.column or "") in batch.faults)


def _judged(table: TableHistory, series: Sequence[Batch], place: int, which: str, *, is_new: bool = True) -> Judged:
    every = series[place + 1 :]
    sound = [batch for batch in every if not batch.faults]
    return Judged(
        table, series[place], sound if len(sound) >= MIN_BASELINE else every, every, series[:place][::-1], which, is_new
    )


def _which(table: TableHistory, batches: Batches, batch: Batch) -> str:
    if batches.cut is Cut.DAY:
        return f'of "{table.label}" whose "{batches.column}" is {batch.key}'
    if batches.cut is Cut.SINCE:
        return f'that "{table.label}" gained by "{batches.column}" in the run of {moment(batch.at)}'
    return f'of the whole of "{table.label}" after the run that ended on {moment(table.latest.run.ended_at)}'


def growth_of(table: TableHistory) -> list[Batch] | None:
    """Where no column tells a run's rows and the table has only grown, each run's are the difference that it made."""
    if has_batch(table):
        return None
    batches = table.latest.state.batches
    if batches is not None and batches.cut is Cut.WHOLE and not batches.is_cumulative:  # it is replaced
        return None
    versions = [version for version in (table.latest, *table.recent) if not version.counts.only_rows]
    has_figures = batches is not None and batches.is_cumulative and len(batches.series) > MIN_BASELINE + 1
    wholes = [batch for batch in batches.series if batch.empty] if batches and has_figures else []
    sizes = [each.rows for each in wholes] if has_figures else [each.counts.rows for each in versions]
    if len(set(sizes[1:])) <= MIN_BASELINE or sizes != sorted(sizes, reverse=True):
        return None
    # Earlier measurements have rows and NULLs alone.
    wholes = wholes or [
        Batch("", v.run.due_at, v.counts.rows, dict(zip(v.counts.columns.names, v.counts.columns.nulls, strict=True)))
        for v in versions
    ]
    faulty = {version.counts.rows for version in table.long if version.is_faulty}
    wholes[1:] = [replace(each, faults=each.faults or ("",)) if each.rows in faulty else each for each in wholes[1:]]
    steps = [_less(newer, older) for newer, older in pairwise(wholes)]
    # Where a difference is more than the new rows could make, old rows are changed too, and it says nothing.
    changed = {
        name for step in steps for its in (step.empty, step.zeros) for name in its if not 0 <= its[name] <= step.rows
    }
    return [replace(step, empty={name: n for name, n in step.empty.items() if name not in changed}) for step in steps]


def _less(newer: Batch, older: Batch) -> Batch:
    rows = newer.rows - older.rows

    def less(now: Mapping[str, int], was: Mapping[str, int]) -> dict[str, int]:
        return {name: value - was[name] for name, value in now.items() if name in was}

    categories = {
        name: {value: n - was.get(value, 0) for value, n in now.items() if n > was.get(value, 0)}
        for name, now in newer.categories.items()
        if (was := older.categories.get(name)) is not None
    }
    empty, zeros = less(newer.empty, older.empty), less(newer.zeros, older.zeros)
    return Batch(
        newer.key,
        newer.at,
        rows,
        empty,
        zeros,
        {},
        categories,
        orphans=less(newer.orphans, older.orphans),
        faults=newer.faults,
    )


def figure(kind: str, name: str) -> Callable[[Batch], Any]:
    """Gives one column's figure of a batch, if it has that."""
    return lambda batch: getattr(batch, kind).get(name)


def surest(said: Sequence[Problem | Unchecked]) -> Iterator[Problem | Unchecked]:
    """Of the problems about one column, the first with high confidence, or else the first."""
    problems = sorted(
        (each for each in said if isinstance(each, Problem)), key=lambda each: each.confidence is Confidence.LOW
    )
    yield from {each.about.column: each for each in reversed(problems)}.values()
    yield from (each for each in said if isinstance(each, Unchecked))
