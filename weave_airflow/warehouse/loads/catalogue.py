"""What a load needs to know of a table."""

from __future__ import annotations

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import Target, TargetColumn
from weave_airflow.sql.identifiers import TableName

# For each column: its name, and whether it is text, may be NULL, and is generated.
_POSTGRES_COLUMNS = """SELECT attname, typcategory = 'S', NOT attnotnull, attgenerated != ''
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass($1) AND attnum > 0"""
# Any column of SQLite's may hold text.
_SQLITE_COLUMNS = 'SELECT name, true, NOT "notnull", hidden > 1 FROM pragma_table_xinfo($1, $2)'
_POSTGRES_SPREADS = """SELECT
    EXISTS (SELECT 1 FROM pg_constraint WHERE confrelid = to_regclass($1) AND confdeltype != 'a')
    OR EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND NOT tgisinternal AND tgtype & 12 != 0)
    OR EXISTS (SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND (relhassubclass OR relhasrules))"""
# SQLite acts on foreign keys only when a connection asks it to, and DuckDB has no triggers or cascades.
_SQLITE_SPREADS = """SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE)
    OR (SELECT foreign_keys FROM pragma_foreign_keys)"""


def describe(db: Writer, table: TableName) -> Target | None:
    columns = db.columns(table)
    if columns is None:
        return None
    if db.dialect == "postgres":
        facts, spreads = db.rows(_POSTGRES_COLUMNS, table.sql), db.rows(_POSTGRES_SPREADS, table.sql)[0][0]
    elif db.dialect == "sqlite":
        facts, spreads = db.rows(_SQLITE_COLUMNS, table.name, table.schema), db.rows(_SQLITE_SPREADS, table.name)[0][0]
    else:
        facts, spreads = [(column.name, column.type == "VARCHAR", True, False) for column in columns], False
    of = {name: map(bool, rest) for name, *rest in facts}
    fields = (
        TargetColumn(db.dialect, c.name, c.type or "", f"c{number}", *of[c.name]) for number, c in enumerate(columns)
    )
    return Target(table, tuple(fields), bool(spreads))
