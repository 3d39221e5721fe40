"""Watches a task from before it runs until it has succeeded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from weave_airflow.airflow_io import running
from weave_airflow.observe import watching
from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.record import Now, Record

if TYPE_CHECKING:
    from weave_airflow.observe.processes import Follower
    from weave_airflow.observe.values import Call, Place
    from weave_airflow.observe.virtualenv import Child

_child: Child | None = None


def start(context: Mapping[str, Any], on_trouble: Callable[[Record], None]) -> None:
    global _child
    _child = None
    if running.runs_in_another_python(task := context["task"]):
        from weave_airflow.observe.virtualenv import Child

        _child = Child()
        running.add_to_script(task, _child.source)
    Now.on_trouble, Driver.is_left_alone = on_trouble, _is_airflows
    record = watching.start(_child.follow if _child else _follow)
    if running.has_resumed(context):
        record.suspect("it was deferred, and Weave saw only what it did on resuming")


def stop() -> Record | None:
    """None if the task was not being watched."""
    record = watching.stop()
    return _child.record if record and _child else record


def _follow(record: Record, call: Call) -> Follower:
    from weave_airflow.observe.shell.programs import Following

    return Following(record, call)


def _is_airflows(place: Place) -> bool:
    """Only under `airflow dags test` does a task's process know where that is, and use it."""
    return running.is_metadata_database(place.host, place.port, place.database)
