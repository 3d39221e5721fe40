"""The gauge of every engine that Weave knows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from weave_airflow.engines.profiling import TOO_LARGE, Budget, UnmeasuredError
from weave_airflow.model.measurement import MOST_SPREAD_ROWS, TOO_MANY_ROWS, Counts, Spread
from weave_airflow.model.tables import Table
from weave_airflow.warehouse.gauges.counting import count
from weave_airflow.warehouse.gauges.engine import MISSING, Engine, Field, Overlapping, TableSchema, reasons_only
from weave_airflow.warehouse.gauges.sketching import spread

# Reading a row costs about as much as counting this many of its columns.
_CELLS_A_ROW = 10
# The rough counts at which a second connection saves time. They may be too high, so they go past the limit on spread.
_OVERLAPPED = range(500_000, MOST_SPREAD_ROWS * 6 // 5)


class PushdownProfiler:
    """Connects for each question, so that it holds nothing while the task runs.

    `connect` gives None for a database file that does not exist.
    """

    def __init__(self, connect: Callable[[], Engine | None]) -> None:
        self._connect = connect

    def before(self, table: Table, budget: Budget) -> Spread:
        with self._engine(budget) as engine:
            if engine is None or (described := engine.schema_of(table, budget)) is None:
                return Spread(rows=0)
            unsure = [field for field in described.fields if isinstance(field.decimal, str)]
            return self._measure(engine, described, unsure, budget)[1]

    def after(self, table: Table, budget: Budget) -> tuple[Counts, Spread]:
        with self._engine(budget) as engine:
            if engine is None or (described := engine.schema_of(table, budget)) is None:
                raise UnmeasuredError(MISSING)
            return self._measure(engine, described, described.fields, budget)

    def close(self) -> None:
        pass

    def _measure(
        self, engine: Engine, described: TableSchema, counted: Sequence[Field], budget: Budget
    ) -> tuple[Counts, Spread]:
        if described.estimated_rows * (_CELLS_A_ROW + len(counted)) / engine.cells_per_second > budget.left():
            raise UnmeasuredError(TOO_LARGE)
        counting = partial(count, described.sql, counted, lambda query: engine.rows(query, budget))
        decimals = [field for field in described.fields if field.decimal is True]
        if (
            decimals
            and isinstance(engine, Overlapping)
            and (rough := engine.rough_rows(described, budget)) in _OVERLAPPED
        ):
            engine.spare_a_process(budget)
            sketch = partial(
                spread, described=described, fields=decimals, rows=min(rough, MOST_SPREAD_ROWS), budget=budget
            )
            return self._at_once(engine, counting, sketch, budget)
        counts = counting()
        found = {column.name for column in counts.columns if column.decimal}
        decimals = [field for field in described.fields if field.decimal is True or field.name in found]
        return counts, spread(engine, described, decimals, counts.rows, budget)

    def _at_once(
        self, engine: Engine, counting: Callable[[], Counts], sketch: Callable[[Engine], Spread], budget: Budget
    ) -> tuple[Counts, Spread]:
        """A second connection takes the sketches if it has answered before the count ends. A pooler may hold it up."""
        early = Future[Spread]()

        def help_out() -> None:
            with suppress(UnmeasuredError), self._engine(budget) as second:
                if second and second.rows("SELECT 1", budget) and early.set_running_or_notify_cancel():
                    early.set_result(sketch(second))

        helper = threading.Thread(target=help_out, daemon=True)
        helper.start()
        try:
            counts = counting()
        finally:
            if not early.cancel():
                helper.join()
        if counts.rows > MOST_SPREAD_ROWS:
            return counts, Spread(counts.rows, incomplete_reason=TOO_MANY_ROWS)
        return counts, replace(sketch(engine) if early.cancelled() else early.result(0), rows=counts.rows)

    @contextmanager
    def _engine(self, budget: Budget) -> Iterator[Engine | None]:
        budget.left()
        with reasons_only():
            engine = self._connect()
            try:
                yield engine
            finally:
                if engine is not None:
                    with suppress(Exception):  # a connection that broke while sketching must not lose the counts
                        engine.close()
