"""A Delta Lake table's latest version, asked in a process of its own.

Once a process has used deltalake, every process forked from it panics on doing so. Asking in the task's process,
before the task, would break a task that uses multiprocessing.
"""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from weave_airflow.engines.profiling import OUT_OF_TIME, Budget, UnmeasuredError
from weave_airflow.model.lakehouse import DeltaAddress
from weave_airflow.warehouse.lakehouse.reasons import needs_extra, unreadable

_ASK = """
import json, sys
location, sys.path[:] = json.load(sys.stdin)
try:
    from deltalake import DeltaTable
    table = DeltaTable(location)
    print(json.dumps({"version": table.version(), "id": table.metadata().id}))
except BaseException as error:
    print(json.dumps({"error": type(error).__name__}))
"""


def mark_of(version: int, table_id: object) -> str:
    """A table that is made again starts from version 0, under a new id."""
    return f"{version}@{table_id}"


def location_of(address: DeltaAddress) -> str | None:
    """None for a local folder with no log."""
    if not address.store and not Path(address.path, "_delta_log").is_dir():
        return None
    return (address.store or "file://") + quote(address.path)


def delta_mark(address: DeltaAddress, budget: Budget) -> str | None:
    if not all(map(importlib.util.find_spec, ("deltalake", "pyarrow"))):
        raise UnmeasuredError(needs_extra("delta"))
    location = location_of(address)
    if location is None:
        return None
    question = json.dumps([location, [str(folder) for folder in sys.path]])
    try:
        asked = subprocess.run(
            [sys.executable, "-P", "-c", _ASK],
            input=question,
            capture_output=True,
            text=True,
            timeout=budget.left(),
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise UnmeasuredError(OUT_OF_TIME) from None
    answer = json.loads(asked.stdout.splitlines()[-1])
    if "error" not in answer:
        return mark_of(answer["version"], answer["id"])
    if answer["error"] == "TableNotFoundError":
        return None
    raise UnmeasuredError(unreadable(answer["error"]))
