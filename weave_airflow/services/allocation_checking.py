"""Holds an allocation against its tables as they will be when it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from weave_airflow.allocation import validation
from weave_airflow.allocation.layout import Layout, Misfit, Shape
from weave_airflow.analysis.names import Session
from weave_airflow.analysis.sql.script import read_name, read_script
from weave_airflow.analysis.sql.statement import Name
from weave_airflow.model.allocation import Side
from weave_airflow.model.definition import SqlText
from weave_airflow.model.study import Doubt, Fault, Objection
from weave_airflow.model.wording import quoted
from weave_airflow.services.allocation_reading import Query, ReadAllocation
from weave_airflow.services.reading import ReadScript, Said
from weave_airflow.services.refusals import Refusals, RefusedError
from weave_airflow.services.stand_ins import Future, StandIns
from weave_airflow.warehouse.adapter import Refusal
from weave_airflow.warehouse.link import DoubtError

_ENGINES = ("postgres", "sqlite", "duckdb")


class AllocationCheck:
    """`judge` returns if a statement compiles, and raises otherwise."""

    def __init__(
        self,
        script: ReadScript,
        session: Session,
        stand_ins: StandIns,
        refusals: Refusals,
        judge: Callable[[Said], None],
    ) -> None:
        assert script.allocation is not None
        self._read: ReadAllocation = script.allocation
        self._script, self._session, self._dialect = script, session, script.database.dialect or ""
        self._stand_ins, self._refusals, self._judge = stand_ins, refusals, judge
        self._shapes: dict[Side, Shape] = {}
        self._names: dict[Side, Name] = {}

    def run(self) -> list[Fault | Doubt]:
        """It also tells the stand-ins what the result table will be."""
        allocation = self._read.allocation
        if not self._script.lost:
            names = {side: read_name(name.sql, self._dialect) for side, name in self._read.names.items()}
            self._names = {side: name for side, name in names.items() if name}
        said: list[Fault | Doubt] = [Doubt(validation.EMPTY)]
        if not validation.is_unfinished(allocation):
            said = list(self._everything())
        if Side.RESULT in self._names:
            self._stand_ins.foresee(self._names[Side.RESULT], self._result(said))
        return said

    def _result(self, said: list[Fault | Doubt]) -> Shape | Future:
        allocation = self._read.allocation
        knows_inputs = all(side in self._shapes and allocation.has(f"{side}_columns") for side in allocation.inputs)
        if not (knows_inputs and allocation.has("append")) or any(isinstance(each, Fault) for each in said):
            return Future.UNKNOWN
        if allocation.append and Side.RESULT not in self._shapes:
            return Future.UNKNOWN  # another task may be the first to append
        return (
            self._shapes[Side.RESULT] if allocation.append else Layout(allocation, self._dialect, self._shapes).result()
        )

    def _everything(self) -> Iterator[Fault | Doubt]:
        allocation, link = self._read.allocation, self._script.link
        sentences = [*self._read.broken, *validation.argument_faults(allocation, self._dialect)]
        sentences += validation.overwrite_faults({s: self._session.resolve(n) for s, n in self._names.items()})
        yield from (Fault(Objection.MEANING, sentence) for sentence in sentences)
        yield from (Doubt(f"its {argument} {why}") for argument, why in allocation.unknown.items())
        if self._script.lost:
            yield self._script.lost
        elif self._dialect not in _ENGINES:
            yield Doubt(f'its connection "{link.conn_id}" is to none of the engines that an allocation runs on')
        elif self._dialect == "duckdb":
            yield Doubt("its tables' columns are in a DuckDB file, which only the task that writes it may open")
        elif isinstance(link.asker, Doubt):
            yield replace(link.asker, reason=link.asker.reason.replace("its SQL", "its columns and filters"))
        else:
            yield from self._against_tables()

    def _against_tables(self) -> Iterator[Fault | Doubt]:
        allocation = self._read.allocation
        for side in self._read.names:
            yield from self._guarded(self._look_at(side))
        layout = Layout(allocation, self._dialect, self._shapes)
        yield from map(self._weigh, layout.misfits())
        if untyped := layout.untyped():
            yield Doubt(f"no type is known for {quoted(untyped)}, so only a run can tell whether that holds numbers")
        for side, query in self._read.filters.items():
            if side in self._shapes:
                yield from self._guarded(self._compile(side, query))

    def _guarded(self, results: Iterator[Fault | Doubt]) -> Iterator[Fault | Doubt]:
        try:
            yield from results
        except DoubtError as error:
            yield error.doubt

    def _look_at(self, side: Side) -> Iterator[Fault | Doubt]:
        table = self._read.allocation.tables[side]
        shape = self._stand_ins.shape(self._names[side]) if side in self._names else Future.UNKNOWN
        if isinstance(shape, tuple):
            self._shapes[side] = shape
        elif side is Side.RESULT:
            return  # it makes the table, or adds to what another task made
        elif shape is not None:
            yield Doubt(f'Weave could not work out what its {side} table "{table}" will be when it runs')
        else:
            name = self._names[side].name
            refusal = Refusal(Objection.TABLE, f"there is no {name}", name)
            verdict = self._verdict(refusal, self._read.tables[side], f"its {side} table")
            yield (
                verdict
                if isinstance(verdict, Doubt)
                else replace(verdict, message=validation.missing_table(side, table))
            )

    def _weigh(self, misfit: Misfit) -> Fault | Doubt:
        refusal = Refusal(Objection.COLUMN, misfit.sentence, misfit.column)
        verdict = self._verdict(refusal, self._read.tables[misfit.side], "its mapping")
        return verdict if isinstance(verdict, Doubt) else replace(verdict, message=misfit.sentence)

    def _compile(self, side: Side, query: Query) -> Iterator[Fault | Doubt]:
        try:
            self._judge(self._said(query))
        except RefusedError as error:
            verdict = self._verdict(error.refusal, query, f"its {side} filter")
            if isinstance(verdict, Fault):
                verdict = replace(verdict, message=validation.broken_filter(side, verdict.message))
            yield verdict

    def _verdict(self, refusal: Refusal, query: Query, what: str) -> Fault | Doubt:
        """What would excuse a SQL task's statement excuses an allocation too."""
        verdict = self._refusals.verdict(RefusedError(refusal, query.text), self._said(query), 0)
        return Doubt(verdict.reason.replace("statement 0", what, 1)) if isinstance(verdict, Doubt) else verdict

    def _said(self, query: Query) -> Said:
        statement = read_script(query.text, self._dialect)[0]
        return Said(statement, SqlText(query.template), query.approximate, self._script.params)
