"""Carries out an allocation in one transaction. No row of its tables comes to the worker."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from weave_airflow.allocation import arguments, hierarchy, results
from weave_airflow.allocation.mapping import ColumnMapping, find
from weave_airflow.allocation.statements import (
    DRIVERS,
    HIERARCHY,
    NODES,
    OWNERS,
    SHARES,
    SOURCE,
    STAGE,
    WEIGHTS,
    Statements,
)
from weave_airflow.engines.arithmetic import DEFAULT_PLACES, DOUBLE, Kind, Number, in_units, number_of
from weave_airflow.engines.writing import Writer
from weave_airflow.model.allocation import Allocation, Role, Side
from weave_airflow.sql.conditions import filtered
from weave_airflow.sql.identifiers import TableName, folded
from weave_airflow.sql.probes import Column
from weave_airflow.sql.redacting import scrubbed

# Of the sum of a floating-point column's magnitudes.
FLOAT_TOLERANCE = 1e-9
_MOST_NAMED = 10
# Of the source and the result. A rule on the result forbids an insert within WITH, and a trigger may change the source.
_STAND_APART = """SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r' AND NOT relrowsecurity
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE oid IN (inhrelid, inhparent))
    AND NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass($2) AND (relhasrules OR relhastriggers))"""
_NOT_FINITE = 'Its column "{}" holds a value that is not a finite number.'

log = logging.getLogger(__name__)


class AllocationError(ValueError):
    pass


def refuse(sentences: Iterable[str]) -> None:
    if text := " ".join(sentences):
        raise AllocationError(text)


def allocate(db: Writer, allocation: Allocation) -> dict[str, int]:
    refuse(arguments.argument_faults(allocation, db.dialect))
    tables = {side: db.table(name) for side, name in allocation.tables.items()}
    refuse(arguments.overwrite_faults({s: t if db.dialect == "postgres" else folded(t.sql) for s, t in tables.items()}))
    db.lock(tables[Side.RESULT])
    shapes = {side: shape for side, table in tables.items() if (shape := db.base_columns(table))}
    refuse(arguments.missing_table(side, allocation.tables[side]) for side in allocation.inputs if side not in shapes)
    mapping = ColumnMapping(allocation, db.dialect, shapes)
    sentences = [misfit.sentence for misfit in mapping.misfits()]
    for side, text in allocation.filters.items():
        query = f"SELECT 1 FROM {filtered(tables[side], text)}"
        try:
            db.rows(f"EXPLAIN {query}")
        except db.error as error:
            refuse([*sentences, arguments.broken_filter(side, scrubbed(str(error).split("\n")[0], query, db.dialect))])
    refuse(sentences)
    return _Run(db, mapping, tables).run()


def _require_finite(column: Column, total: Decimal | float | None) -> None:
    """A NaN or an infinity shows in its column's total."""
    if not Decimal(total or 0).is_finite():
        refuse([_NOT_FINITE.format(column.name)])


class _Run:
    def __init__(self, db: Writer, mapping: ColumnMapping, tables: Mapping[Side, TableName]) -> None:
        self._db, self._mapping, self._tables = db, mapping, tables
        self._allocation, self._sql = mapping.allocation, Statements(mapping)

    def run(self) -> dict[str, int]:
        db, sql, allocation = self._db, self._sql, self._allocation
        if db.dialect == "postgres":
            # Coarse statistics are enough to choose a join, and compiling a statement that mostly writes is time lost.
            db.run("SET LOCAL default_statistics_target = 10")
            db.run("SET LOCAL jit = off")
        for side, name in zip(allocation.inputs[1:], (DRIVERS, HIERARCHY), strict=False):
            self._hold(name, self._copy(side))
        if self._number(DRIVERS, "weight", sql.weight).kind is not Kind.INTEGER:
            # Times zero, finite weights cannot overflow their sum.
            _require_finite(sql.weight, db.rows(f"SELECT sum(weight * 0) FROM {DRIVERS}")[0][0])
        if allocation.by_dimension:
            self._find_owners()
        self._hold(WEIGHTS, sql.weights(hierarchy.assigned(sql.reaches) if allocation.by_dimension else ""))
        if in_place := self._source_needs_no_copy():
            sql.source = f"({self._copy(Side.SOURCE)})"
        else:
            self._hold(SOURCE, self._copy(Side.SOURCE))
        numbers = {short: self._number(SOURCE, short, column) for short, column in sql.values.items()}
        self._check_signs()
        self._hold(SHARES, sql.shares())
        if self._keys_differ_in_type() and db.rows(sql.extra_matches())[0][0]:
            refuse(["A source row matches more than one set of drivers, since the keys are of different types."])

        written = self._prepare_result()
        columns = ", ".join(db.quote(column.name) for column in self._mapping.result())
        insert = f"INSERT INTO {written} ({columns}) {sql.allocated(numbers)}"
        # One statement sees one state of the source, whatever else is writing to it.
        given, *totals = self._totals(sql.source, numbers, "count(*)", f"WITH written AS ({insert})" * in_place)
        for column, total in zip(sql.values.values(), totals, strict=True):
            _require_finite(column, total)
        if not in_place:
            db.run(insert)
        stored = {db.quote(sql.values[short].name): number for short, number in numbers.items()}
        rows, allocated, *shared = self._totals(written, stored, f"count(*), sum({arguments.STATUS})")
        for short, quoted, before, after in zip(numbers, stored, totals, shared, strict=True):
            # An uncopied source may have changed since. Its weights are of one sign, so the parts are as large.
            held = (written, quoted) if in_place else (SOURCE, short)
            self._tie_out(sql.values[short].name, numbers[short], before or 0, after or 0, *held)
        if written == STAGE:
            self._append(rows)
        return {"source_rows": given, "result_rows": rows, "unallocated_rows": rows - int(allocated or 0)}

    def _copy(self, side: Side) -> str:
        return self._sql.copy(side, filtered(self._tables[side], self._allocation.filters.get(side)))

    def _keys_differ_in_type(self) -> bool:
        """Then keys that differ on one side can be equal on the other, as "1" and "01" are to a number."""
        return any(x.type != y.type for _, x, _, y in self._mapping.compared())

    def _source_needs_no_copy(self) -> bool:
        """Whether it is a whole table that emptying the result cannot touch, and no check has to read it first."""
        db = self._db
        return (
            db.dialect == "postgres"
            and Side.SOURCE not in self._allocation.filters
            and not self._keys_differ_in_type()
            and not db.rows(f"{self._sql.mixed_groups()} LIMIT 1")
            and bool(db.rows(_STAND_APART, self._tables[Side.SOURCE].sql, self._tables[Side.RESULT].sql))
        )

    def _hold(self, name: str, query: str) -> None:
        if self._db.dialect == "postgres":
            # A pooler may hand the session on. Without statistics, the planner may sort the source to join it.
            self._db.run(f"CREATE TEMP TABLE {name} ON COMMIT DROP AS {query}")
            self._db.run(f"ANALYZE {name}")
        else:
            self._db.run(f"CREATE TEMP TABLE {name} AS {query}")

    def _number(self, table: str, short: str, column: Column) -> Number:
        """How a column is divided."""
        number = number_of(column.type, self._db.dialect) or DOUBLE
        if self._db.dialect != "sqlite":
            return number
        # A type is only a hint there: a column may hold text, or more decimals than it declares.
        if number.kind is not Kind.FLOAT and number.places is None:
            number = replace(number, places=DEFAULT_PLACES)
        units = f"{short} * 1e{number.places or 0}"
        query = f"""SELECT max(typeof({short}) IN ('text', 'blob') OR abs({units}) = 9e999),
            max(abs({units} - round({units})) > 1e-15 * abs({units})), total(abs({units})) FROM {table}"""
        [(not_numbers, too_fine, gross)] = self._db.rows(query)
        if not_numbers:
            refuse([_NOT_FINITE.format(column.name)])
        return DOUBLE if too_fine or (number.places and gross > 1e15) else number

    def _find_owners(self) -> None:
        db = self._db
        name = db.quote(self._mapping.columns(Side.DRIVER, Role.DRIVER_NAME)[0].name)
        # Unfiltered: a driver that has no weights this month is not unknown.
        known = f"SELECT {name} FROM {self._tables[Side.DRIVER].sql} WHERE {name} IS NOT NULL"
        for query, sentence in hierarchy.contradictions(self._sql.reaches, known):
            refuse(sentence.format(*row) for row in db.rows(query))
        self._hold(NODES, hierarchy.NUMBERED_NODES)
        refuse(f'Its hierarchy gives the node "{n}" more than one parent.' for (n,) in db.rows(hierarchy.TWO_PARENTS))
        if db.dialect != "duckdb":
            for table, column in ((NODES, "parent_id"), (NODES, "id"), (HIERARCHY, "node")):
                db.run(f"CREATE INDEX {table}_{column} ON {table} ({column})")
        self._hold(OWNERS, hierarchy.NODE_OWNERS)
        if rootless := db.rows(hierarchy.ROOTLESS):
            names = [f'"{node}"' for node in hierarchy.cycle_among(rootless)]
            names[_MOST_NAMED:-1] = ["…"] * (len(names) > _MOST_NAMED + 1)
            refuse([f"Its hierarchy has a cycle: {' is under '.join(names)}."])

    def _check_signs(self) -> None:
        rule = self._allocation.sign_rule
        for groups, *keys in self._db.rows(self._sql.mixed_signs()) if rule in ("error", "warn") else ():
            names = ["the node"] * self._allocation.by_dimension + [key.name for key in self._sql.keys.values()]
            first = ", ".join(f'{name} "{key}"' for name, key in zip(names, keys, strict=True))
            text = f"Its weights are of both signs for {first}" + (
                f", and for {groups - 1} more." if groups > 1 else "."
            )
            if rule == "error":
                refuse([text, "Fix them, or choose another sign_rule."])
            log.warning("%s", text)

    def _totals(self, table: str, numbers: Mapping[str, Number], first: str, before: str = "") -> tuple[Any, ...]:
        sums = ", ".join(f"sum({in_units(column, number, self._db.dialect)})" for column, number in numbers.items())
        return self._db.rows(f"{before} SELECT {first}, {sums} FROM {table} AS totalled")[0]

    def _tie_out(self, name: str, number: Number, before: Any, after: Any, table: str, column: str) -> None:
        """The magnitudes of a floating-point value are read from that table and column."""
        if before == after:
            return
        if number.kind is Kind.FLOAT:
            # The total is at most the sum of the magnitudes, so this mostly spares working that out.
            if math.isclose(before, after, rel_tol=0, abs_tol=FLOAT_TOLERANCE * abs(before)):
                return
            _, gross = self._totals(table, {f"abs({column})": number}, "count(*)")
            if math.isclose(before, after, rel_tol=0, abs_tol=FLOAT_TOLERANCE * (gross or 0)):
                return
        elif self._db.dialect == "sqlite":
            before, after = (Decimal(total).scaleb(-(number.places or 0)) for total in (before, after))
        refuse([f'"{name}" does not tie out: its source totals {before} and its result {after}. Nothing was changed.'])

    def _prepare_result(self) -> str:
        """Gives the empty table that the rows go into. Until the commit, no one else sees them."""
        db, table = self._db, self._tables[Side.RESULT]
        existing, wanted = self._mapping.shapes.get(Side.RESULT), self._mapping.result()
        if not existing:
            results.create(db, table, wanted)
        elif self._allocation.append:
            columns = ", ".join(results.definitions(db, wanted))
            db.run(f"CREATE TEMP TABLE {STAGE} ({columns}){' ON COMMIT DROP' * (db.dialect == 'postgres')}")
            return STAGE
        elif self._mapping.fits(existing):
            db.run(f"TRUNCATE {table.sql}" if db.dialect == "postgres" else f"DELETE FROM {table.sql}")
        elif results.is_as_weave_made_it(db, table, existing):
            log.warning("%s has other columns than the result, so they are changed to fit.", table.sql)
            results.reshape(db, table, existing, wanted)
        else:
            refuse([self._mapping.not_its_own()])
        return table.sql

    def _append(self, rows: int) -> None:
        db, table = self._db, self._tables[Side.RESULT].sql
        there = (find(column.name, self._mapping.shapes[Side.RESULT]) for column in self._mapping.result())
        insert = f"INSERT INTO {table} ({', '.join(db.quote(c.name) for c in there if c)}) SELECT * FROM {STAGE}"
        if db.dialect == "sqlite":
            # A key that is ON CONFLICT REPLACE deletes rows, and the insert's own count hides that.
            [(before,)] = db.rows(f"SELECT count(*) FROM {table}")
            db.run(insert)
            added = db.rows(f"SELECT count(*) FROM {table}")[0][0] - before
        else:
            added = db.run(insert)
        if added != rows:
            refuse([f"Its result table grew by {added} rows, of the {rows} appended to it. Nothing was changed."])
