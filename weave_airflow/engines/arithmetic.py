"""Which types hold numbers, how finely each is divided, and the arithmetic that loses nothing in dividing it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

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


DOUBLE = Number(Kind.FLOAT, noise=1e-12)


def number_of(declared: str | None, dialect: str) -> Number | None:
    name = (declared or "").lower().strip()
    if _INTEGER.fullmatch(name):
        return Number(Kind.INTEGER, 0)
    if fixed := _FIXED.fullmatch(name):
        return Number(Kind.FIXED, int(fixed[2] or 0) if fixed[1] else None)
    if _FLOAT.fullmatch(name):
        return Number(Kind.FLOAT, noise=1e-6) if dialect != "sqlite" and name in ("real", "float") else DOUBLE
    return None


def family_of(declared: str | None, dialect: str) -> str | None:
    """Types of one family can be compared. None for a type that is of none of these."""
    if number_of(declared, dialect):
        return "number"
    return next((family for family, names in _FAMILIES.items() if names.fullmatch((declared or "").lower())), None)


def is_untyped(declared: str | None, dialect: str) -> bool:
    """Only its values can tell whether it holds numbers."""
    return not declared or (dialect == "sqlite" and family_of(declared, dialect) is None)


def type_of_parts(declared: str | None, dialect: str) -> str | None:
    """As fine as the value's own type, and wider: under weights of both signs a part is larger than the whole."""
    number = number_of(declared, dialect)
    if number is None or dialect == "sqlite":
        return declared if number else None
    if number.kind is Kind.FLOAT:
        return "double precision" if dialect == "postgres" else "DOUBLE"
    if number.kind is Kind.INTEGER:
        return "HUGEINT" if re.search("HUGE|UBIG", str(declared)) else "bigint"
    digits = re.search(r"\d+", str(declared))
    return f"numeric({max(38, int(digits[0]))},{number.places})" if digits else "numeric"


def part(value: str, number: Number, dialect: str) -> str:
    """A target's part of a value, from its row `d` of the shares.

    A fixed-point value is cut at each target's running share, rounded, and a part is what lies between two cuts. The
    first cut is at nothing and the last at the whole, so the parts add up exactly, with no sort and no second pass.
    """
    if number.kind is Kind.FLOAT:
        return f"{value} * d.weight / d.total"
    places = number.places
    if dialect == "postgres":
        scale = f"greatest(scale({value}), {DEFAULT_PLACES})" if places is None else places
        return f"round({value} * d.upto, {scale}) - round({value} * d.after, {scale})"
    # These two multiply in floating point, which would not give the whole of a long number back.
    whole = in_units(value, number, dialect)
    exact = "INTEGER" if dialect == "sqlite" else "HUGEINT" if number.kind is Kind.INTEGER else f"DECIMAL(38,{places})"
    rounding = "round" if dialect == "sqlite" else ""
    upto, after = (
        f"CASE {share} WHEN 1 THEN CAST({whole} AS {exact}) ELSE CAST({rounding}({whole} * {share}) AS {exact}) END"
        for share in ("d.upto", "d.after")
    )
    return f"({upto} - {after}) / 1e{places}" if dialect == "sqlite" and places else f"{upto} - {after}"


def quick_units(value: str, places: int) -> str:
    """On PostgreSQL, a fixed-point value as a float that counts its smallest parts. NULL if it has too many of them.

    It is a hair too large, so that a cut at a half rounds away from zero, as that of a numeric does.
    """
    units, most = f"CAST({value} * 1e{places} AS bigint) * CAST({1 + 2**-50!r} AS double precision)", f"1e{12 - places}"
    return f"CASE WHEN {value} BETWEEN -{most} AND {most} THEN {units} END"


def quick_part(units: str, places: int) -> str:
    """As `part`, for shares from 0 to 1. Floats multiply and round several times as fast as numerics."""
    return f"(CAST({units} * d.quick_upto AS bigint) - CAST({units} * d.quick_after AS bigint)) * 1e{-places}"


def in_units(value: str, number: Number, dialect: str) -> str:
    """In a form that adds up as exactly as its type allows. SQLite keeps decimals as floats, so it counts in units."""
    if number.kind is Kind.FLOAT:
        return f"CAST({value} AS double precision)"
    return f"CAST(round({value} * 1e{number.places}) AS INTEGER)" if dialect == "sqlite" and number.places else value
