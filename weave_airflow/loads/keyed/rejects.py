"""The table beside a target that keeps its rejected rows. They are kept as text, which outlasts a change of type."""

from __future__ import annotations

import zlib
from datetime import datetime

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import LoadPlan
from weave_airflow.loads.keyed.working_tables import REJECTED
from weave_airflow.loads.terms import Attempt, InvalidLoadError
from weave_airflow.sql.identifiers import TableName

_OF_ATTEMPT = {"weave_dag_id": "text", "weave_task_id": "text", "weave_run_id": "text", "weave_map_index": "integer"}
_OWN = {**_OF_ATTEMPT, "weave_rejected_at": "text", "weave_reason": "text"}


def table_beside(target: TableName) -> TableName:
    name, most = target.name.encode(), target.dialect.most_name_bytes
    if most and len(name + b"_rejects") > most:
        return target.beside(f"{name[: most - 17].decode(errors='ignore')}_{zlib.crc32(name):08x}_rejects")
    return target.beside(f"{target.name}_rejects")


def keep(db: Writer, plan: LoadPlan, attempt: Attempt, now: datetime) -> TableName:
    """They replace any that an earlier try of this task instance left."""
    table = table_beside(plan.target.table)
    has = [column.name for column in db.columns(table) or ()]
    if not has:
        db.run(f"CREATE TABLE {table.sql} ({', '.join(f'{name} {kind}' for name, kind in _OWN.items())})")
    elif "weave_reason" not in has:
        raise InvalidLoadError(f'The load has rejects to keep in "{table.label}", but that table is not Weave\'s.')
    if not restrict(db, plan.target.table):
        raise InvalidLoadError(
            f'The load has rejects to keep in "{table.label}", which is more readable than the target. '
            "Only its owner can change that: load as that role once."
        )
    # Where types are hints, a column with none keeps any value as it is.
    kind = "" if db.dialect.typeless else "text"
    # A target may itself be loaded from a table of rejects.
    names = [db.quote(f"{field.name}_") if field.name in _OWN else field.sql for field in plan.fields]
    there = {db.quote(name) for name in has}
    for name in names:
        if name not in there:
            db.run(f"ALTER TABLE {table.sql} ADD COLUMN {name} {kind}")
    whose = (attempt.dag_id, attempt.task_id, attempt.run_id, attempt.map_index)
    earlier = " AND ".join(f"{name} = ${number}" for number, name in enumerate(_OF_ATTEMPT, 1))
    db.run(f"DELETE FROM {table.sql} WHERE {earlier}", *whose)
    values = (f"CAST({field.slot} AS text)" if kind else field.slot for field in plan.fields)
    db.run(
        f"""INSERT INTO {table.sql} ({", ".join([*_OWN, *names])})
        SELECT $1, $2, $3, $4, $5, reason, {", ".join(values)} FROM {REJECTED}""",
        *whose,
        now.isoformat(" ", "seconds"),
    )
    return table


def restrict(db: Writer, target: TableName) -> bool:
    """Makes any rejects no more readable than their target, and says whether they are so."""
    table = table_beside(target)
    return all(column.name != "weave_reason" for column in db.columns(table) or ()) or db.restrict(table, target)
