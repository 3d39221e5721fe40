"""What keeps Weave from changing a DAG's file."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from weave_airflow.sync.disk import is_writable

LOCK_TAG = "weave:locked"


def why_locked(tags: Collection[str], file: Path | None) -> str | None:
    if LOCK_TAG in tags:
        return f'it is tagged "{LOCK_TAG}"'
    return "its file or folder is not writable" if file and file.is_file() and not is_writable(file) else None
