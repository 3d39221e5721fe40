"""Divides amounts in SQLite, which keeps decimals as floats and so counts in their smallest units."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from typing import Any

from weave_airflow.engines.arithmetic import DEFAULT_PLACES, DOUBLE, Arithmetic, Ask, Kind, Number


class SqliteArithmetic(Arithmetic):
    def number_of(self, declared: str | None) -> Number | None:
        number = super().number_of(declared)
        return DOUBLE if number and number.kind is Kind.FLOAT else number

    def is_untyped(self, declared: str | None) -> bool:
        return self.family_of(declared) is None

    def number_held(self, ask: Ask, table: str, column: str, declared: str | None) -> Number | None:
        """A column may hold text, or more decimals than it declares."""
        number = self.number_of(declared) or DOUBLE
        if number.kind is not Kind.FLOAT and number.places is None:
            number = replace(number, places=DEFAULT_PLACES)
        units = f"{column} * 1e{number.places or 0}"
        query = f"""SELECT max(typeof({column}) IN ('text', 'blob') OR abs({units}) = 9e999),
            max(abs({units} - round({units})) > 1e-15 * abs({units})), total(abs({units})) FROM {table}"""
        [(not_numbers, too_fine, gross)] = ask(query)
        return None if not_numbers else DOUBLE if too_fine or (number.places and gross > 1e15) else number

    def keeps(self, there: str | None, parts: str | None) -> bool:
        """It rounds nothing."""
        return self.family_of(there) in ("number", None)

    def type_of_parts(self, declared: str | None) -> str | None:
        return declared if self.number_of(declared) else None

    def weighing(self, declared: str | None) -> Number:
        return DOUBLE

    def in_units(self, value: str, number: Number) -> str:
        return (
            f"CAST(round({value} * 1e{number.places}) AS INTEGER)" if number.places else super().in_units(value, number)
        )

    def from_units(self, total: Any, number: Number) -> Any:
        return Decimal(total).scaleb(-(number.places or 0))

    def _part(self, value: str, number: Number) -> str:
        units = self._between_cuts(self.in_units(value, number), "INTEGER", "round")
        return f"({units}) / 1e{number.places}" if number.places else units
