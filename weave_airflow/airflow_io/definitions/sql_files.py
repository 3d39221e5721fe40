"""Finds the file that a task's SQL came from. Airflow puts the contents in the path's place as it loads the DAG."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from weave_airflow.model.definition import Script, SqlText
from weave_airflow.model.snapshot import Dag, Task

if TYPE_CHECKING:
    from airflow.sdk import DAG


class SqlFiles:
    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, str]] = {}

    def name_sources(self, dag: Dag, source: DAG) -> Dag:
        """With the full path of each SQL text that some file holds."""
        folders = [self._files(folder) for folder in (source.folder, *(source.template_searchpath or ()))]
        if not any(folders):
            return dag

        def script(old: Script) -> Script:
            steps = (
                replace(step, file=next((files[step.text] for files in folders if step.text in files), None))
                if isinstance(step, SqlText)
                else step
                for step in old.steps
            )
            return replace(old, steps=tuple(steps))

        def task(old: Task) -> Task:
            return replace(old, definition=replace(old.definition, scripts=tuple(map(script, old.definition.scripts))))

        return replace(dag, tasks=tuple(map(task, dag.tasks)))

    def _files(self, folder: str) -> dict[str, str]:
        if folder not in self._by_folder:
            files = (file for file in sorted(Path(folder).rglob("*.sql"), reverse=True) if file.is_file())
            self._by_folder[folder] = {file.read_text("utf-8", "replace"): str(file.absolute()) for file in files}
        return self._by_folder[folder]
