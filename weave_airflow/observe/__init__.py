"""Sees what a running task really reads and writes."""

from __future__ import annotations

from weave_airflow.model.definition import TaskDefinition
from weave_airflow.observe import hook_sql

# Each has `start()`, called before a task, and `seen()`, called after it. They run in every task, so they stay light.
OBSERVERS = (hook_sql,)


def start() -> None:
    for observer in OBSERVERS:
        observer.start()


def seen() -> TaskDefinition | None:
    """Gives what the task was seen to do, as if its definition had said so."""
    every = [found for observer in OBSERVERS if (found := observer.seen())]
    incomplete = next((found.incomplete_reason for found in every if found.incomplete_reason), None)
    scripts = tuple(script for found in every for script in found.scripts)
    return TaskDefinition(scripts, incomplete_reason=incomplete) if every else None
