"""Copies a query's or a DataFrame's rows into a working table that has the target's types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import Target, TargetColumn
from weave_airflow.loads.keyed.working_tables import as_slots, slots
from weave_airflow.loads.terms import InvalidLoadError
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.identifiers import TableName

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, slots=True)
class Input:
    """A source that has been checked against the target, and not yet read."""

    name: str
    rows: str | DataFrame
    # The target's column for each of its own.
    fields: tuple[TargetColumn, ...]
    # Its own, if it is a query.
    columns: tuple[TargetColumn, ...] = ()


def examine(db: Writer, target: Target, name: str, source: str | DataFrame, called: str) -> Input:
    if not isinstance(source, str):
        from weave_airflow.loads.keyed.frames import fitted

        frame, fields = source, target.find(source.columns, called)
        # With no fields, the caller names the columns that are lacking.
        in_place = db.as_query(f"{name}_frame", lambda: fitted(db, frame, fields)) if fields else None
        if in_place is None:
            return Input(name, frame, fields)
        source = in_place
    query = f"({_one_query(source, db.dialect, called)}\n) AS given"
    try:
        db.run(db.temporary(f"{name}_shape", f"SELECT * FROM {query} LIMIT 0"))
    except db.error as error:
        if db.is_trouble(error):
            raise
        raise InvalidLoadError(f"{called} is not a query that compiles: {str(error).splitlines()[0]}") from error
    shape = Target.described(db, TableName(db.dialect, db.dialect.temporary_schema, f"{name}_shape"))
    columns = shape.fields if shape else ()
    return Input(name, query, target.find((column.name for column in columns), called), columns)


def stage(db: Writer, target: Target, given: Input, key: Sequence[TargetColumn]) -> None:
    """Values are stored before they are compared, so one that the target would round is no update."""
    db.run(db.temporary(given.name, f"SELECT {as_slots(given.fields)} FROM {target.table.sql} t LIMIT 0"))
    if isinstance(given.rows, str):
        values = (_fitted(column, field, key) for column, field in zip(given.columns, given.fields, strict=True))
        db.run(f"INSERT INTO {given.name} ({slots(given.fields)}) SELECT {', '.join(values)} FROM {given.rows}")
    else:
        from weave_airflow.loads.keyed.frames import copy_in

        copy_in(db, given.name, given.rows, given.fields, key)


def _fitted(column: TargetColumn, field: TargetColumn, key: Sequence[TargetColumn]) -> str:
    value = f"given.{column.sql}"
    # A cast to a text type would cut a long value short, where storing it fails.
    if field.is_text or not column.is_text:
        return value
    if field in key:
        # A blank is to be rejected, and would fail the cast.
        value = f"nullif(trim({value}), '')"
    return f"CAST({value} AS {field.type})"


def _one_query(text: str, dialect: Dialect, called: str) -> str:
    """Takes off what a saved file has around it: a byte-order mark, a last semicolon, comments."""
    from sqlglot.errors import SqlglotError
    from sqlglot.tokenizer_core import TokenType

    text = text.removeprefix("\ufeff")
    try:
        tokens = dialect.grammar.tokenize(text)
    except SqlglotError:
        raise InvalidLoadError(f"{called} has a quote or comment that never closes.") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    if not tokens or "\0" in text or any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise InvalidLoadError(f"{called} must be one query.")
    return text
