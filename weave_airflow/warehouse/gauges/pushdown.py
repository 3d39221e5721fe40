"""The gauge of every engine that Weave knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from weave_airflow.model.measurement import Counts, Spread
from weave_airflow.model.tables import Table
from weave_airflow.warehouse.gauge import TOO_LARGE, Budget, UnmeasuredError
from weave_airflow.warehouse.gauges.counting import count
from weave_airflow.warehouse.gauges.engine import MISSING, Engine, Field, Layout, reasons_only
from weave_airflow.warehouse.gauges.sketching import spread

# Reading a row costs about as much as counting this many of its columns.
_CELLS_A_ROW = 10


class PushdownGauge:
    """Connects for each question, so that it holds nothing while the task runs.

    `connect` gives None for a database file that does not exist.
    """

    def __init__(self, connect: Callable[[], Engine | None]) -> None:
        self._connect = connect

    def before(self, table: Table, budget: Budget) -> Spread:
        with self._engine(budget) as engine:
            if engine is None or (layout := engine.layout(table, budget)) is None:
                return Spread(rows=0)
            unsure = [field for field in layout.fields if isinstance(field.decimal, str)]
            counts = _count(engine, layout, unsure, budget)
            return spread(engine, layout, _decimals(layout, counts), counts.rows, budget)

    def after(self, table: Table, budget: Budget) -> tuple[Counts, Spread]:
        with self._engine(budget) as engine:
            if engine is None or (layout := engine.layout(table, budget)) is None:
                raise UnmeasuredError(MISSING)
            counts = _count(engine, layout, layout.fields, budget)
            return counts, spread(engine, layout, _decimals(layout, counts), counts.rows, budget)

    def close(self) -> None:
        pass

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


def _count(engine: Engine, layout: Layout, fields: Sequence[Field], budget: Budget) -> Counts:
    if layout.estimated_rows * (_CELLS_A_ROW + len(fields)) / engine.cells_per_second > budget.left():
        raise UnmeasuredError(TOO_LARGE)
    return count(layout.sql, fields, lambda query: engine.rows(query, budget))


def _decimals(layout: Layout, counts: Counts) -> list[Field]:
    found = {column.name for column in counts.columns if column.decimal}
    return [field for field in layout.fields if field.decimal is True or field.name in found]
