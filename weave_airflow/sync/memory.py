"""What the command and the window remember: what the command showed, and how to undo and redo what was applied."""

from __future__ import annotations

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow.configuration import get_airflow_home
from pydantic import BaseModel, ConfigDict, ValidationError

from weave_airflow.checks.order.suggestions import Edge
from weave_airflow.sync.disk import replace

UNDO_STEPS = 20


class DamagedMemoryError(Exception):
    pass


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


class Reviewed(BaseModel, frozen=True):
    digest: str
    ticked: frozenset[Edge]
    unticked: frozenset[Edge]


class Change(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    file: Path
    # What was on `sys.path`, to load the file again in the same way.
    root: Path
    before: bytes
    after: bytes
    edges: tuple[Edge, ...]
    # The stored findings that it fixes. The command knows of none.
    finding_ids: tuple[str, ...] = ()


class Memory(BaseModel):
    # By the file's real path.
    reviews: dict[Path, Reviewed] = {}
    # One step for each apply, oldest first.
    steps: list[list[Change]] = []
    # What the window can redo, in the order that it was undone.
    undone: list[Change] = []

    def save(self) -> None:
        self.steps = [step for step in self.steps if step][-UNDO_STEPS:]
        self.undone = self.undone[-UNDO_STEPS:]
        replace(_folder() / "memory.json", self.model_dump_json().encode())


@contextmanager
def recall(*, wait: bool = True) -> Iterator[Memory]:
    """Holds a lock meanwhile, so that two syncs take turns. One that does not wait raises BlockingIOError."""
    # It holds copies of DAG files, which may hold secrets.
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield glance()


def glance() -> Memory:
    """Reading needs no lock, since the file is replaced whole."""
    file = _folder() / "memory.json"
    try:
        return Memory.model_validate_json(file.read_bytes()) if file.exists() else Memory()
    except ValidationError as error:
        raise DamagedMemoryError(f"{file} is damaged. Delete it, which forgets what can be undone.") from error


def _folder() -> Path:
    return Path(get_airflow_home()) / "weave-sync"
