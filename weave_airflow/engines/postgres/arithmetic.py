"""Divides amounts in PostgreSQL's exact numerics."""

from __future__ import annotations

from collections.abc import Mapping

from weave_airflow.engines.arithmetic import DEFAULT_PLACES, Arithmetic, Number

_SHARE_PLACES = 40


class PostgresArithmetic(Arithmetic):
    def weight(self, weighing: Number) -> str:
        return f"CAST({super().weight(weighing)} AS numeric)"

    def share(self, running: str, total: str) -> str:
        # A quotient has the places of its operands, or about 20. Rounded, it is never too small for a float.
        return f"round(({running} + round(0, {_SHARE_PLACES})) / {total}, {_SHARE_PLACES})"

    def parts(self, source: str, numbers: Mapping[str, Number], *, within_one: bool) -> tuple[str, dict[str, str]]:
        parts = super().parts(source, numbers, within_one=within_one)[1]
        quick = {s: number.places for s, number in numbers.items() if within_one and number.places is not None}
        parts |= {s: f"coalesce({_quick_part(f's.{s}_units', places)}, {parts[s]})" for s, places in quick.items()}
        units = "".join(f", {_quick_units(s, places)} AS {s}_units" for s, places in quick.items())
        # The offset has them worked out for each source row, not for each target.
        return f"(SELECT s.*{units} FROM {source} OFFSET 0) AS s" if quick else source, parts

    def _part(self, value: str, number: Number) -> str:
        scale = f"greatest(scale({value}), {DEFAULT_PLACES})" if number.places is None else number.places
        return f"round({value} * d.upto, {scale}) - round({value} * d.after, {scale})"


def _quick_units(value: str, places: int) -> str:
    """Gives a fixed-point value as a float that counts its smallest parts. NULL if it has too many of them.

    It is a hair too large, so that a cut at a half rounds away from zero, as that of a numeric does.
    """
    units, most = f"CAST({value} * 1e{places} AS bigint) * CAST({1 + 2**-50!r} AS double precision)", f"1e{12 - places}"
    return f"CASE WHEN {value} BETWEEN -{most} AND {most} THEN {units} END"


def _quick_part(units: str, places: int) -> str:
    """This is `_part` for shares from 0 to 1. Floats multiply and round several times as fast as numerics."""
    return f"(CAST({units} * d.quick_upto AS bigint) - CAST({units} * d.quick_after AS bigint)) * 1e{-places}"
