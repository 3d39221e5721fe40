"""The tables and files that an operator names through its OpenLineage methods."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from weave_airflow.model.keys import DATA_FILE
from weave_airflow.observe.files import note_path
from weave_airflow.observe.record import Record

_METHODS = ("get_openlineage_facets_on_complete", "get_openlineage_facets_on_start")
_STORES = ("file", "s3", "gs", "abfss", "wasbs", "hdfs", "ftp", "sftp")


def ask(record: Record, task: Any, ti: Any, seconds: float) -> bool:
    """Says whether it named what it wrote. Its methods may need OpenLineage's provider, and may ask a service."""

    if not any(hasattr(task, name) for name in _METHODS):
        return False
    from weave_airflow.isolation import in_thread

    def lineage() -> Any:
        completed, started = (getattr(task, name, None) for name in _METHODS)
        return (completed and completed(ti)) or (started and started())

    try:
        found = in_thread(lineage, seconds)
        sides = ((False, list(found.inputs)), (True, list(found.outputs)))
    except Exception:  # noqa: BLE001
        return False
    for is_written, datasets in sides:
        for dataset in datasets:
            scheme, _, authority = dataset.namespace.partition("://")
            if scheme not in _STORES:
                path = "/".join(quote(part, safe="") for part in dataset.name.split("."))
                record.declared[f"{scheme}://{authority}{'/' * bool(authority)}{path}", is_written] = None
            elif re.search(f"{DATA_FILE}$", dataset.name) and "*" not in dataset.name:
                is_local = scheme == "file" and authority in ("", "localhost")
                uri = dataset.name if is_local else f"{scheme}://{authority}/{dataset.name.lstrip('/')}"
                note_path(record, uri, is_written=is_written)
            else:
                record.declared[f"{scheme}://{authority}/{dataset.name.lstrip('/')}", is_written] = None
    return bool(sides[1][1])
