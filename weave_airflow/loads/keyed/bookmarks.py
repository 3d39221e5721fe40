"""Bookmarks, in a table of the target's schema, so that one moves in the transaction that changes the data.

Each task has its own: two that load one table from different sources have each read as far as they have.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.terms import Attempt
from weave_airflow.sql.identifiers import TableName

_TABLE = "weave_bookmarks"


@dataclass(frozen=True, slots=True)
class Bookmark:
    dag_id: str
    task_id: str
    map_index: int
    bookmark: datetime
    run_id: str


def of_table(db: Writer, target: TableName) -> list[Bookmark]:
    table = target.beside(_TABLE)
    if db.columns(table) is None:
        return []
    query = f"SELECT dag_id, task_id, map_index, bookmark, run_id FROM {table.sql} WHERE target = $1 ORDER BY 1, 2, 3"
    rows = db.rows(query, _key(target))
    return [Bookmark(dag, task, index, datetime.fromisoformat(at), run) for dag, task, index, at, run in rows]


def read(db: Writer, target: TableName, attempt: Attempt) -> datetime | None:
    whose = (attempt.dag_id, attempt.task_id, attempt.map_index)
    return next((b.bookmark for b in of_table(db, target) if (b.dag_id, b.task_id, b.map_index) == whose), None)


def advance(db: Writer, target: TableName, attempt: Attempt, to: datetime) -> None:
    table = target.beside(_TABLE)
    if db.columns(table) is None:
        # The first loads of two targets may both get here.
        db.lock(table)
        db.run(f"""CREATE TABLE IF NOT EXISTS {table.sql} (target text, dag_id text, task_id text, map_index integer,
            bookmark text NOT NULL, run_id text NOT NULL, PRIMARY KEY (target, dag_id, task_id, map_index))""")
    db.run(
        f"""INSERT INTO {table.sql} VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (target, dag_id, task_id, map_index)
        DO UPDATE SET bookmark = excluded.bookmark, run_id = excluded.run_id""",
        *(_key(target), attempt.dag_id, attempt.task_id, attempt.map_index, to.isoformat(" "), attempt.run_id),
    )


def remove(db: Writer, target: TableName, bookmark: Bookmark) -> None:
    db.run(
        f"""DELETE FROM {target.beside(_TABLE).sql}
        WHERE target = $1 AND dag_id = $2 AND task_id = $3 AND map_index = $4""",
        *(_key(target), bookmark.dag_id, bookmark.task_id, bookmark.map_index),
    )


def _key(target: TableName) -> str:
    return target.dialect.name_key(target.name)
