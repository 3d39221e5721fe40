"""Measures any number of a table's batches in one pass."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from weave_airflow.engines.profiling import FINITE
from weave_airflow.measure.batch.memory import Profile
from weave_airflow.measure.batch.source import Column, Holds, Source
from weave_airflow.model.batch import COARSE_VALUES, FINE_VALUES, WHOLE_ROW, Batch

_FEWEST_FOR_A_FINGERPRINT = 3
# A figure's kind, its column or key, and a category's value.
Name = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Slice:
    key: str
    at: datetime
    # None for the whole table.
    condition: str | None


def measure(
    source: Source, profile: Profile, slices: Sequence[Slice], within: str | None, skipped: str | None
) -> list[Batch]:
    """`within` holds of all their rows, in a form that an index can use. `skipped` is a column that the load fills."""
    figures = dict(_figures(source, profile, skipped))
    found = _grouped(source, slices, within, ["count(*)", *figures.values()])
    return [
        _batch(each, source, profile, dict(zip(figures, row[1:], strict=True)), int(row[0]))
        if (row := found.get(each.key)) and int(row[0])
        else Batch(each.key, each.at, 0)
        for each in slices
    ]


def orphans(
    source: Source, slices: Sequence[Slice], within: str | None, column: Column, table: str, key: str
) -> dict[str, int]:
    """By each slice's key. `table` and `key` are quoted."""
    joined = f"LEFT JOIN (SELECT DISTINCT {key} AS weave_key FROM {table}) weave_keys ON weave_key = {column.sql}"
    found = _grouped(source, slices, within, [f"count({column.sql}) - count(weave_key)"], joined)
    return {name: int(row[0]) for name, row in found.items()}


def _grouped(
    source: Source, slices: Sequence[Slice], within: str | None, results: Sequence[str], joined: str = ""
) -> Mapping[str, Sequence[Any]]:
    listed = ", ".join(f"{result} AS c{place}" for place, result in enumerate(results))
    if len(slices) == 1:
        rows = f"(SELECT * {source.where(slices[0].condition)}) weave_rows"
        return {slices[0].key: source.ask(f"SELECT {listed} FROM {rows} {joined}")[0]}
    ladder = " ".join(f"WHEN {each.condition} THEN {place}" for place, each in enumerate(slices))
    columns = ", ".join(column.sql for column in source.columns.values())
    rows = f"(SELECT CASE {ladder} END AS weave_slice, {columns} {source.where(within)})"
    query = f"SELECT weave_slice, {listed} FROM {rows} weave_rows {joined} WHERE weave_slice >= 0 GROUP BY weave_slice"
    return {slices[int(row[0])].key: row[1:] for row in source.ask(query)}


def _when(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"


def _figures(source: Source, profile: Profile, skipped: str | None) -> Iterator[tuple[Name, str]]:
    for name, column in source.columns.items():
        number, text = source.number(column.sql), source.text(column.sql)
        filled = {Holds.TEXT: f"TRIM({text}) <> ''", Holds.DECIMALS: f"{number} {FINITE}"}.get(column.holds)
        yield ("filled", name, ""), _when(filled) if filled else f"count({column.sql})"
        if column.is_measure:
            logarithm = f"CASE WHEN {number} <> 0 AND {number} {FINITE} THEN ln(abs({number})) END"
            yield ("zeros", name, ""), _when(f"{number} = 0")
            yield ("sum", name, ""), f"sum({logarithm})"
            yield ("squares", name, ""), f"sum({logarithm} * {logarithm})"
        for value in profile.categories.get(name, ()):
            yield ("category", name, value), _when(f"{text} = {source.string(value)}")
    singles = {key for key in profile.keys if key in source.columns}
    for key in profile.keys:
        plain = (c for c in source.columns.values() if c.holds is not Holds.OTHER and c.name not in (*singles, skipped))
        columns = list(plain) if key == WHOLE_ROW else [source.columns[name] for name in key.split(",")]
        if len(columns) == 1:
            yield ("repeats", key, ""), f"count({columns[0].sql}) - count(DISTINCT {columns[0].sql})"
        elif key != WHOLE_ROW:
            filled = " AND ".join(f"{column.sql} IS NOT NULL" for column in columns)
            distinct = f"count(DISTINCT CASE WHEN {filled} THEN {source.joined(columns)} END)"
            yield ("repeats", key, ""), f"{_when(filled)} - {distinct}"
        elif columns:
            yield ("repeats", key, ""), f"count(*) - count(DISTINCT {source.joined(columns)})"


def _batch(of: Slice, source: Source, profile: Profile, answers: Mapping[Name, Any], rows: int) -> Batch:
    def each(kind: str) -> dict[str, float]:
        return {name: float(value or 0) for (its, name, _), value in answers.items() if its == kind}

    filled, zeros, sums, squares = (each(kind) for kind in ("filled", "zeros", "sum", "squares"))
    levels = {}
    for name, total in sums.items():
        if (count := int(filled[name] - zeros[name])) >= COARSE_VALUES:
            mean = total / count
            deviation = math.sqrt(max(squares[name] / count - mean**2, 0))
            step = 100 if count >= FINE_VALUES else 2
            levels[name] = (count, round(mean * step) / step, round(deviation * step) / step)
    categories = {}
    for name in profile.categories.keys() & filled.keys():
        counted = {value: int(answers["category", name, value]) for value in profile.categories[name]}
        categories[name] = {
            value: n for value, n in (counted | {"": int(filled[name]) - sum(counted.values())}).items() if n > 0
        }
    batch = Batch(
        of.key,
        of.at,
        rows,
        {name: rows - int(count) for name, count in filled.items()},
        {name: int(count) for name, count in zeros.items()},
        levels,
        categories,
        {key: int(count) for key, count in each("repeats").items()},
    )
    if rows < _FEWEST_FOR_A_FINGERPRINT or not any(sums.values()):
        return batch
    # An engine adds in no fixed order, so the last digits are left out.
    said = f"{rows} {[f'{value:.8e}' for value in (*sums.values(), *squares.values())]}"
    return replace(batch, fingerprint=int.from_bytes(hashlib.blake2b(said.encode(), digest_size=2).digest()))
