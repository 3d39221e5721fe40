"""Learns a table's keys, and its columns of few values, from a sample of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from weave_airflow.measure.batch.memory import Profile
from weave_airflow.measure.batch.source import Column, Holds, Source
from weave_airflow.model.batch import MANY_ROWS, WHOLE_ROW
from weave_airflow.model.finding import stable_id

SAMPLE_ROWS = 3000
MOST_VALUES = 30
MOST_CATEGORIES = 12
_MOST_KEY_COLUMNS = 3
_LONGEST_VALUE = 80


def signature_of(source: Source, declared: str | None) -> str:
    return stable_id(declared, *(f"{column.name} {column.holds.name}" for column in source.columns.values()))


def learn(source: Source, one_batch: str | None, several: str | None, declared: str | None) -> Profile:
    """Takes the conditions of one earlier batch, in which a key is unique, and of a few, which have its values."""
    columns = source.holding(Holds.TEXT, Holds.WHOLE_NUMBERS, Holds.TIME)
    listed = ", ".join(source.text(column.sql) for column in columns)
    sample = source.ask(source.first(f"SELECT {listed} {source.where(one_batch)}", SAMPLE_ROWS)) if columns else []
    values = {column: [row[place] for row in sample] for place, column in enumerate(columns)}
    few = [c for c in columns if c.holds is Holds.TEXT and len(set(values[c])) <= min(MOST_VALUES, len(sample) / 2)]
    categories = {
        column.name: its for column in few[:MOST_CATEGORIES] if (its := common_values(source, column, several))
    }
    keys = [*filter(None, [declared]), *_keys({c: its for c, its in values.items() if not c.is_measure})]
    # With too few rows to tell, it is learned again next time.
    return Profile(
        signature_of(source, declared) if len(sample) >= MANY_ROWS else "", tuple(dict.fromkeys(keys)), categories
    )


def common_values(source: Source, column: Column, condition: str | None) -> tuple[str, ...]:
    """Gives none if it has many."""
    value = source.text(column.sql)
    query = f"SELECT {value}, count(*) {source.where(condition)} GROUP BY {value}"
    found = source.ask(source.first(query, 2 * MOST_VALUES + 1))
    common = [str(text) for text, rows in found if text and str(text).strip() and int(rows) >= MANY_ROWS]
    if len(found) > 2 * MOST_VALUES:
        return ()
    return tuple(
        sorted(text for text in common if len(text) <= _LONGEST_VALUE and text.isprintable() and "\\" not in text)
    )


def _keys(values: dict[Column, Sequence[Any]]) -> list[str]:
    """A file that is loaded twice gets new row numbers, so the columns besides those are a key as well."""

    def distinct(columns: Sequence[Column]) -> int:
        return len(set(zip(*(values[column] for column in columns), strict=True)))

    rows = max(map(len, values.values()), default=0)
    values = {column: its for column, its in values.items() if "," not in column.name}
    singles = [column for column in values if column.holds is not Holds.TIME and distinct([column]) == rows > 1]
    others, chosen = [column for column in values if column not in singles], list[Column]()
    while len(chosen) < min(_MOST_KEY_COLUMNS, len(others)) and distinct(chosen) < rows:
        chosen.append(max((c for c in others if c not in chosen), key=lambda column: distinct([*chosen, column])))
    is_a_key = distinct(chosen) == rows > 1 and not any(
        column.has_hours and column.holds is Holds.TIME for column in chosen
    )
    named = [column.name for column in sorted(singles, key=lambda column: not column.is_id)[:2]]
    return [*named, ",".join(column.name for column in values if column in chosen) if is_a_key else WHOLE_ROW]
