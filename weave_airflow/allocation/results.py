"""An allocation's result table. One that Weave makes carries a comment, by which Weave knows it again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from weave_airflow.engines.writing import Writer
from weave_airflow.model.finding import stable_id
from weave_airflow.sql.identifiers import TableName
from weave_airflow.sql.probes import Column

_COMMENTS = {
    "postgres": "SELECT obj_description(to_regclass(format('%I.%I', $1::text, $2::text)), 'pg_class')",
    "sqlite": "SELECT sql FROM sqlite_master WHERE $1 = 'main' COLLATE NOCASE AND name = $2 COLLATE NOCASE",
    "duckdb": """SELECT comment FROM duckdb_tables() WHERE database_name = current_database()
        AND lower(schema_name) = lower($1) AND lower(table_name) = lower($2)""",
}


def definitions(db: Writer, columns: Iterable[Column]) -> list[str]:
    # Outside a STRICT table, SQLite's ANY would turn "007" into 7.
    return [f"{db.quote(column.name)} {'' if column.type in (None, 'ANY') else column.type}" for column in columns]


def create(db: Writer, table: TableName, columns: Sequence[Column]) -> None:
    db.run(f"CREATE TABLE {table.sql} (/* {_mark(columns)} */ {', '.join(definitions(db, columns))})")
    _comment(db, table, columns)


def is_as_weave_made_it(db: Writer, table: TableName, columns: Sequence[Column]) -> bool:
    return any(_mark(columns) in (text or "") for (text,) in db.rows(_COMMENTS[db.dialect], table.schema, table.name))


def reshape(db: Writer, table: TableName, old: Sequence[Column], new: Sequence[Column]) -> None:
    """Leaves it empty. On PostgreSQL it stays the same table, and so keeps its grants and row security."""
    if db.dialect != "postgres":
        db.run(f"DROP TABLE {table.sql}")
        create(db, table, new)
        return
    changes = [f"DROP COLUMN {db.quote(column.name)}" for column in old if column not in new]
    changes += [f"ADD COLUMN {each}" for each in definitions(db, (column for column in new if column not in old))]
    db.run(f"TRUNCATE {table.sql}")
    db.run(f"ALTER TABLE {table.sql} {', '.join(changes)}")
    _comment(db, table, new)


def _comment(db: Writer, table: TableName, columns: Sequence[Column]) -> None:
    # SQLite keeps the one in the table's definition.
    if db.dialect != "sqlite":
        db.run(f"COMMENT ON TABLE {table.sql} IS '{_mark(columns)}'")


def _mark(columns: Iterable[Column]) -> str:
    """It no longer holds once someone has added a column of their own."""
    return f"Made by a Weave allocation ({stable_id(*sorted(column.name for column in columns))})"
