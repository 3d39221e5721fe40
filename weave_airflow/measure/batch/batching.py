"""Measures what one run delivered to one table, and carries the table's memory forward."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

from weave_airflow.engines.profiling import UnmeasuredError, reasons_only
from weave_airflow.engines.pushdown import Opened
from weave_airflow.measure.batch import figures
from weave_airflow.measure.batch.cutting import (
    DAY,
    Cutting,
    RunTime,
    choose,
    cut_by_day,
    cut_since,
    day_slice,
    value_at,
    where_it_stands,
)
from weave_airflow.measure.batch.figures import Slice
from weave_airflow.measure.batch.hints import Hints
from weave_airflow.measure.batch.learning import MOST_VALUES, common_values, learn, signature_of
from weave_airflow.measure.batch.memory import MOST_BATCHES, MOST_DETAILED, Mark, Memory, Profile
from weave_airflow.measure.batch.source import Holds, Source, time_of
from weave_airflow.model.batch import COARSE_VALUES, MANY_ROWS, Batch, Batches, Cut
from weave_airflow.model.tables import Table

# A table's rows are counted up to the first. One with no batch of its own gets these figures up to the second.
MOST_COUNTED_ROWS, MOST_WHOLE_ROWS = 1_000_000, 500_000
MOST_OPEN = 5
MOST_LINKS = 3
TOO_LARGE = f"held more than {MOST_WHOLE_ROWS:,} rows, and no column tells one run's from the rest"


@dataclass(frozen=True, slots=True)
class Delivery:
    """What is known of a write before the table is asked."""

    time: RunTime
    is_replaced: bool = False
    hints: Hints = Hints()  # noqa: RUF009
    # These two are from the settings.
    column: str | None = None
    key: tuple[str, ...] = ()
    may_read: Callable[[Table], bool] = lambda table: True


def first_sight(opened: Opened, delivery: Delivery) -> Memory:
    """How the table stands before a task that has no memory of it."""
    source = Source(opened, delivery.hints.only)
    memory = choose(source, delivery.time, delivery.hints, delivery.column)
    rows = source.count_up_to(MOST_COUNTED_ROWS)
    memory = where_it_stands(source, memory, delivery.time) if memory.column else memory
    return replace(memory, rows=rows if rows < MOST_COUNTED_ROWS else None)


class Batching:
    def __init__(self, opened: Opened, delivery: Delivery, memory: Memory | None) -> None:
        self._delivery, self._time, self.due_at = delivery, delivery.time, delivery.time.due_at
        self._source = source = Source(opened, None if delivery.is_replaced else delivery.hints.only)
        self.rows = source.count_up_to(MOST_COUNTED_ROWS)
        names = {name.lower(): name for name in source.columns}
        if missing := [name for name in (*filter(None, [delivery.column]), *delivery.key) if name.lower() not in names]:
            raise UnmeasuredError(f'has no column "{missing[0]}", which the [weave] settings name')
        self._declared = ",".join(names[name.lower()] for name in delivery.key) or None
        self._bounds: tuple[Mark | None, Mark | None] = (None, None)
        self.memory = self._chosen(memory or Memory())

    def _chosen(self, was: Memory) -> Memory:
        delivery = self._delivery
        if delivery.is_replaced:
            return was if was.cut is Cut.WHOLE else Memory(wholes=was.wholes)
        is_right = was.column in self._source.columns and (delivery.column or "").lower() in (
            "",
            str(was.column).lower(),
        )
        if is_right:
            return was
        chosen = choose(self._source, self._time, delivery.hints, delivery.column, was.rejected)
        return was if chosen.cut is was.cut is Cut.WHOLE else replace(chosen, rows=was.rows, wholes=was.wholes)

    def measure(self) -> Batches:
        was, source, hints = self.memory, self._source, self._delivery.hints
        growth = self.rows - was.rows if was.rows and self.rows < MOST_COUNTED_ROWS else None
        if was.cut is Cut.DAY:
            cutting = cut_by_day(source, was, self._time, hints)
        elif was.cut is Cut.SINCE:
            cutting = cut_since(source, was, self._time, hints, was_empty=was.rows == 0)
        elif self.rows > MOST_WHOLE_ROWS:
            raise UnmeasuredError(TOO_LARGE)
        else:
            cutting = Cutting(was, [Slice(self._time.due_at.isoformat(), self._time.due_at, None)])
        self.memory, self._bounds = (
            replace(cutting.memory, rows=self.rows if self.rows < MOST_COUNTED_ROWS else None),
            cutting.bounds,
        )
        measured = self._measured(cutting) if cutting.new else []
        new, earlier = (
            measured[: len(cutting.new)],
            measured[len(cutting.new) : len(cutting.new) + len(cutting.earlier)],
        )
        while earlier and not earlier[-1].rows:
            earlier.pop()
        if was.column and not was.is_proven:
            verdict = _follows_the_runs(was, new, earlier, growth)
            if verdict is False:
                self.memory = self._chosen(
                    Memory(rejected=(*was.rejected, was.column), rows=was.rows, wholes=was.wholes)
                )
                return self.measure()
            self.memory = replace(self.memory, is_proven=bool(verdict))
        if was.cut is Cut.DAY and len(new) > 1 and not cutting.is_stalled:
            new = self._without_strays(new, was)
        faults = {batch.key: batch.faults for batch in was.series}
        rest = measured[len(cutting.new) + len(cutting.earlier) :]
        again = {batch.key: replace(batch, faults=faults[batch.key]) for batch in rest}
        held = {batch.key: batch for batch in was.series} | again | {batch.key: batch for batch in (*earlier, *new)}
        series = sorted(held.values(), key=lambda batch: batch.at, reverse=True)
        self.memory = replace(self.memory, series=_thinned(series, self.memory.open))
        # A run of an old day is judged by what came before that day.
        shown = [batch for batch in self.memory.series if not new or batch.at <= new[0].at]
        shown = [*new, *(batch for batch in shown if all(batch.key != each.key for each in new))]
        is_cumulative = was.cut is Cut.WHOLE and not self._delivery.is_replaced
        return Batches(
            was.cut, was.column, tuple(shown), len(new), tuple(again), cutting.is_stalled, is_cumulative, self._declared
        )

    def remember_faults(self, batches: Batches, faults: Mapping[str, set[str]], lasting: Collection[str]) -> None:
        """`lasting` are the batches whose findings are about rows that are in the table."""
        judged = {*(batch.key for batch in batches.series[: batches.new]), *batches.open_keys}
        series = tuple(
            replace(b, faults=tuple(sorted(faults.get(b.key, ())))) if b.key in judged else b
            for b in self.memory.series
        )
        bounds = {key: its for key, its in self.memory.open.items() if key in lasting or key not in judged}
        bounds |= {key: self._bounds for key in lasting if key not in bounds and batches.cut is not Cut.WHOLE}
        kept = [batch.key for batch in series if batch.key in bounds][:MOST_OPEN]
        self.memory = replace(self.memory, series=series, open={key: bounds[key] for key in kept})

    def _measured(self, cutting: Cutting) -> list[Batch]:
        source, slices = self._source, [*cutting.new, *cutting.earlier]
        still_open = [each for each in self._open_slices() if all(each.key != other.key for other in slices)]
        if self.memory.profile.signature != signature_of(source, self._declared):
            past = cutting.earlier[:7] if self.memory.cut is Cut.DAY else ()
            filled = (
                each.condition
                for each in past
                if source.ask(source.first(f"SELECT 1 {source.where(each.condition)}", 1))
            )
            one = next(filled, None) or cutting.new[-1].condition
            several = (
                " OR ".join(f"({each.condition})" for each in past[:3]) if one != cutting.new[-1].condition else None
            )
            self.memory = replace(self.memory, profile=learn(source, one, several or cutting.within, self._declared))
        within = (
            " OR ".join(f"({each})" for each in (cutting.within, *(s.condition for s in still_open)) if each) or None
        )
        slices += still_open
        measured = self._figures(slices, within)
        if profile := self._with_new_values(measured[0], slices[0]):
            self.memory = replace(self.memory, profile=profile)
            measured = self._figures(slices, within)
        for name, counts in self._orphans(slices, within):
            measured = [
                replace(b, orphans={**b.orphans, name: counts.get(b.key, 0)}) if b.rows else b for b in measured
            ]
        return [replace(measured[0], newest=self._newest())] if self.memory.cut is Cut.WHOLE else measured

    def _figures(self, slices: Sequence[Slice], within: str | None) -> list[Batch]:
        skipped = self.memory.column if self.memory.cut is Cut.SINCE else None
        return figures.measure(self._source, self.memory.profile, slices, within, skipped)

    def _with_new_values(self, batch: Batch, its: Slice) -> Profile | None:
        profile, more = self.memory.profile, dict[str, tuple[str, ...]]()
        for name, counts in batch.categories.items():
            known = profile.categories[name]
            if counts.get("", 0) >= max(MANY_ROWS, batch.rows / 20) and len(known) < 2 * MOST_VALUES:
                found = common_values(self._source, self._source.columns[name], its.condition)
                more |= {name: tuple(sorted({*known, *found}))} if set(found) - set(known) else {}
        return replace(profile, categories={**profile.categories, **more}) if more else None

    def _open_slices(self) -> Iterator[Slice]:
        for batch in self.memory.series:
            if batch.key in self.memory.open and (column := self._source.columns.get(str(self.memory.column))):
                if self.memory.cut is Cut.DAY:
                    yield day_slice(column, batch.at.replace(tzinfo=None))
                elif all(edges := [value_at(self._source, column, mark) for mark in self.memory.open[batch.key]]):
                    yield Slice(batch.key, batch.at, f"{column.sql} > {edges[0]} AND {column.sql} <= {edges[1]}")

    def _orphans(self, slices: Sequence[Slice], within: str | None) -> Iterator[tuple[str, dict[str, int]]]:
        columns = {name.lower(): column for name, column in self._source.columns.items()}
        links = [link for link in self._delivery.hints.links if link[0] in columns and self._delivery.may_read(link[1])]
        for name, table, key in links[:MOST_LINKS]:
            # The other table may be a view, hold another type or be closed to this login. Then there is no link.
            with suppress(UnmeasuredError), reasons_only():
                other = self._source.opened.schema_of(table)
                if other and (field := next((each for each in other.fields if each.name.lower() == key), None)):
                    counts = figures.orphans(self._source, slices, within, columns[name], other.sql, field.sql)
                    yield f"{columns[name].name} = {table.label}.{field.name}", counts

    def _newest(self) -> str | None:
        source = self._source
        for column in source.holding(Holds.TIME)[:1]:
            [(text,)] = source.ask(f"SELECT {source.text(f'max({column.sql})')} {source.where()}")
            if last := time_of(text):
                day = day_slice(column, last.replace(hour=0, minute=0, second=0, microsecond=0))
                [(rows,)] = source.ask(f"SELECT count(*) {source.where(day.condition)}")
                return day.key if int(rows) >= MANY_ROWS else None
        return None

    def _without_strays(self, new: list[Batch], was: Memory) -> list[Batch]:
        """A few rows that are dated ahead are no delivery, and their day is still to come."""
        most = max(batch.rows for batch in new)
        kept = new[next(place for place, batch in enumerate(new) if batch.rows >= most / 50) :]
        self.memory = replace(
            self.memory, day=max(kept[0].at.replace(tzinfo=None), was.day or kept[0].at.replace(tzinfo=None) - DAY)
        )
        return kept


def _thinned(series: Sequence[Batch], open_keys: Collection[str]) -> tuple[Batch, ...]:
    """An old batch keeps only its rows, and then goes, unless a faulty one is judged by it."""
    needed = {
        place + age for place, batch in enumerate(series) if batch.key in open_keys for age in range(MOST_DETAILED)
    }
    return tuple(
        batch
        if place < MOST_DETAILED or place in needed
        else Batch(batch.key, batch.at, batch.rows, faults=batch.faults)
        for place, batch in enumerate(series)
        if place < MOST_BATCHES or place in needed
    )


def _follows_the_runs(was: Memory, new: Sequence[Batch], earlier: Sequence[Batch], growth: int | None) -> bool | None:
    """None while that cannot be told."""
    rows = sum(batch.rows for batch in new if all(batch.key != old.key for old in was.series))
    past = [batch.rows for batch in earlier[:14]]
    is_dense = len(past) >= 4 and median(past) >= COARSE_VALUES
    # The day of a row or two would also be those rows' own value.
    if was.cut is Cut.DAY and not is_dense and (0 < rows < COARSE_VALUES or (len(past) >= 4 and not growth)):
        return False
    if growth is not None and growth > 0:
        return rows >= growth / 2 or (is_dense and not rows)
    return True if is_dense or (rows and was.advanced_at and growth is None) else None
