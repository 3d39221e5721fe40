"""Adds many rows to one of Weave's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, Table, insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session


def insert_all(session: Session, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """The rows have the same keys. Most drivers send them together, but psycopg 3 does so only with COPY."""
    if rows:
        connection = session.connection()
        if connection.dialect.driver == "psycopg":
            _copy(connection, table, rows)
        else:
            connection.execute(insert(table), rows)


def _copy(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    dialect, columns = connection.dialect, [table.c[key] for key in rows[0]]
    names = dialect.identifier_preparer
    command = f"COPY {names.format_table(table)} ({', '.join(map(names.format_column, columns))}) FROM STDIN"
    by_column = []
    for column in columns:
        values, bind = [row[column.key] for row in rows], column.type.dialect_impl(dialect).bind_processor(dialect)
        by_column.append(map(bind, values) if bind else values)
    cursor: Any = connection.connection.cursor()
    try:
        with closing(cursor), cursor.copy(command) as copy:
            for row in zip(*by_column, strict=True):
                copy.write_row(row)
    except dialect.loaded_dbapi.Error as error:
        raise DBAPIError.instance(command, None, error, dialect.loaded_dbapi.Error, dialect=dialect) from error
