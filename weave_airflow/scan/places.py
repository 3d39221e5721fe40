"""The file and line that each finding of `weave check` points at."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from weave_airflow.airflow_io.files.importing import FoundDag
from weave_airflow.model.analysis import Change
from weave_airflow.model.finding import Finding
from weave_airflow.sql.redacting import whole_word


def shown_path(file: str | Path) -> str:
    """Relative to the working folder if it is inside it, as tools that annotate a pull request need."""
    relative = os.path.relpath(file)
    return str(file) if relative.startswith("..") else relative


def located(finding: Finding, dags: Mapping[str, FoundDag], former_writers: Mapping[str, tuple[str, str]]) -> Finding:
    """Where another task's change breaks this one, it points at the change, and says where it breaks."""
    if (found := dags.get(finding.dag_id)) is None:
        return finding
    about, details = finding.about, dict(finding.details)
    change = Change(**details.pop("changed_by")) if "changed_by" in details else None
    if (former := former_writers.get(about.input_id or "")) and former[0] in dags:
        change = Change(*former, str(about.table))
    word = (about.column or about.table or "").rpartition(".")[2] if change else ""
    file, line = _place(found, finding.task_id, about.file, about.line, word)
    if change:
        details["changed_by"] = {"dag_id": change.dag_id, "task_id": change.task_id}
        details |= {"breaks_in": file, "breaks_at": line}
        file, line = _place(dags[change.dag_id], change.task_id, change.file, change.line, change.word)
    return replace(finding, about=replace(about, file=file, line=line), details=details)


def _place(found: FoundDag, task_id: str | None, file: str | None, line: int | None, word: str) -> tuple[str, int]:
    """SQL that is written out in the DAG's file is found by the word that is nearest to its task."""
    if file:
        return shown_path(file), line or 1
    own = found.lines.get(task_id or next(iter(found.lines), ""), 1)
    spelt = re.compile(whole_word(word), re.IGNORECASE)
    linecache.checkcache(found.file)
    lines = [number for number, text in enumerate(linecache.getlines(found.file), 1) if word and spelt.search(text)]
    # A task's own arguments follow its first line.
    return shown_path(found.file), min(
        lines, key=lambda number: number - own if number >= own else 3 * (own - number), default=own
    )
