"""Which types hold numbers, how finely each is divided, and the arithmetic that loses nothing in dividing it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

# For a NUMERIC that declares no scale.
DEFAULT_PLACES = 6
_FIXED = re.compile(r"(?:numeric|decimal|number|num|dec)\s*(?:\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\))?")
_INTEGER = re.compile(r"u?(?:tiny|small|medium|big|huge)?int(?:eger|\d)?(?:\(\d+\))?|unsigned big int")
_FLOAT = re.compile(r"real|float\d?(?:\(\d+\))?|double(?: precision)?")
_FAMILIES = {
    "text": re.compile(r"[a-z ]*(?:char|clob|text|string)[a-z ]*(?:\(\d+\))?"),
    "time": re.compile(r"date(?:time)?|timestamp[\w ()]*"),
    "truth": re.compile(r"bool(?:ean)?"),
    "uuid": re.compile("uuid"),
}


class Kind(Enum):
    INTEGER = auto()
    FIXED = auto()
    FLOAT = auto()


@dataclass(frozen=True, slots=True)
class Number:
    kind: Kind
    # Decimal places. None where each value has its own.
    places: int | None = None
    # A sum that is this small beside its terms is zero, but for rounding.
    noise: float = 0.0

    def holds(self, other: Number) -> bool:
        """Whether it stores the other's values unrounded."""
        if self.kind is Kind.FLOAT:
            return other.kind is Kind.FLOAT and self.noise <= other.noise
        return self.places is None or (other.places is not None and self.places >= other.places)


Ask = Callable[[str], list[tuple[Any, ...]]]
DOUBLE = Number(Kind.FLOAT, noise=1e-12)


class Arithmetic:
    """This is for an engine that has exact types, and multiplies them by a share in floating point."""

    def number_of(self, declared: str | None) -> Number | None:
        name = (declared or "").lower().strip()
        if _INTEGER.fullmatch(name):
            return Number(Kind.INTEGER, 0)
        if fixed := _FIXED.fullmatch(name):
            return Number(Kind.FIXED, int(fixed[2] or 0) if fixed[1] else None)
        if _FLOAT.fullmatch(name):
            return Number(Kind.FLOAT, noise=1e-6) if name in ("real", "float") else DOUBLE
        return None

    def family_of(self, declared: str | None) -> str | None:
        """Types of one family can be compared. None for a type that is of none of these."""
        if self.number_of(declared):
            return "number"
        return next((family for family, names in _FAMILIES.items() if names.fullmatch((declared or "").lower())), None)

    def is_untyped(self, declared: str | None) -> bool:
        """Whether only a column's values can tell if it holds numbers."""
        return not declared

    def number_held(self, ask: Ask, table: str, column: str, declared: str | None) -> Number | None:
        """Says how a column is divided. None if it holds what is no number."""
        return self.number_of(declared) or DOUBLE

    def keeps(self, there: str | None, parts: str | None) -> bool:
        """Whether a column of the first type stores values of the second unrounded."""
        room, number = self.number_of(there), self.number_of(parts)
        return bool(room and (number is None or room.holds(number)))

    def type_of_parts(self, declared: str | None) -> str | None:
        """It is as fine as the value's type, and wider: under weights of both signs a part exceeds the whole."""
        if (number := self.number_of(declared)) is None:
            return None
        if number.kind is Kind.FLOAT:
            return "double precision"
        if number.kind is Kind.INTEGER:
            return "HUGEINT" if re.search("HUGE|UBIG", str(declared)) else "bigint"
        digits = re.search(r"\d+", str(declared))
        return f"numeric({max(38, int(digits[0]))},{number.places})" if digits else "numeric"

    def weighing(self, declared: str | None) -> Number:
        return self.number_of(declared) or DOUBLE

    def weight(self, weighing: Number) -> str:
        return "CAST(weight AS double precision)" if weighing.kind is Kind.FLOAT else "weight"

    def share(self, running: str, total: str) -> str:
        return f"CAST({running} AS double precision) / {total}"

    def parts(self, source: str, numbers: Mapping[str, Number], *, within_one: bool) -> tuple[str, dict[str, str]]:
        """Gives the source `s`, and for each of its values a target's part, from its row `d` of the shares.

        A fixed-point value is cut at each target's running share, rounded, and a part lies between two cuts. The first
        is at nothing and the last at the whole, so the parts add up exactly, with no sort and no second pass.
        """
        return source, {
            name: f"s.{name} * d.weight / d.total" if number.kind is Kind.FLOAT else self._part(f"s.{name}", number)
            for name, number in numbers.items()
        }

    def in_units(self, value: str, number: Number) -> str:
        """Gives a form that adds up as exactly as its type allows."""
        return f"CAST({value} AS double precision)" if number.kind is Kind.FLOAT else value

    def from_units(self, total: Any, number: Number) -> Any:
        return total

    def _part(self, value: str, number: Number) -> str:
        return self._between_cuts(value, "HUGEINT" if number.kind is Kind.INTEGER else f"DECIMAL(38,{number.places})")

    def _between_cuts(self, whole: str, exact: str, rounding: str = "") -> str:
        """Multiplying by 1 in floating point would not give the whole of a long number back."""
        return " - ".join(
            f"CASE {share} WHEN 1 THEN CAST({whole} AS {exact}) ELSE CAST({rounding}({whole} * {share}) AS {exact}) END"
            for share in ("d.upto", "d.after")
        )
