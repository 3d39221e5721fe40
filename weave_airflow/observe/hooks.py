"""What Airflow's hooks and ObjectStoragePath tell its lineage collector."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import wrapt

from weave_airflow.airflow_io.running import LINEAGE_COLLECTORS
from weave_airflow.model.keys import DATA_FILE
from weave_airflow.observe.files import note_path
from weave_airflow.observe.patching import around
from weave_airflow.observe.record import Record, note

if TYPE_CHECKING:
    pass

# Where a hook keeps its choice of database, if not in `database`.
_DATABASE_FIELDS = {"mysql": "schema"}


def _told(record: Record, collector: Any, context: Any, key: str, value: Any = None) -> None:
    if key == "sql_job" and hasattr(context, "get_conn_id"):
        _sent(record, context, str(value["sql"]))


def _sent(record: Record, hook: Any, sql: str) -> None:
    """A hook tells of a statement whether or not it is committed, so a driver's word is taken where there is one."""
    if hook.conn_type not in record.engines:
        from weave_airflow.observe.session import Session
        from weave_airflow.observe.values import Place

        database = vars(hook).get("database") or vars(hook).get(_DATABASE_FIELDS.get(hook.conn_type, ""))
        place = Place(hook.conn_type, database=database, conn_id=hook.get_conn_id())
        Session(record, place).hear(sql, one_by_one=True)


def _used(is_written: bool, record: Record, collector: Any, context: Any, **asset: Any) -> None:
    """`context` is the hook, or the path itself."""
    if not (uri := asset.get("uri") or getattr(collector.create_asset(**asset), "uri", None)):
        return
    if not re.search(f"{DATA_FILE}$", uri):
        record.declared[uri, is_written] = None
    elif hasattr(context, "storage_options"):
        note_path(record, uri, is_written=is_written, options=context.storage_options)
    else:
        conn_id = next((value for name, value in vars(context).items() if name.endswith("conn_id") and value), None)
        note_path(record, uri, is_written=is_written, options={"conn_id": conn_id} if conn_id else {})


def _get(native: Any, instance: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    connection = native(*arguments, **named)
    note(lambda record: record.connections.update({connection.conn_id: connection}))
    return connection


def watch_collectors(module: Any) -> None:
    with suppress(AttributeError):  # on an Airflow that has them no more
        for collector in (getattr(module, name) for name in LINEAGE_COLLECTORS):
            around(collector, "add_extra", before=_told)
            around(collector, "add_input_asset", before=partial(_used, False))
            around(collector, "add_output_asset", before=partial(_used, True))


def watch_connections(module: Any) -> None:
    wrapt.wrap_function_wrapper(module.Connection, "get", _get)
