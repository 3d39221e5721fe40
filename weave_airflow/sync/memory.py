"""What `weave sync` remembers between commands: what was reviewed, and how to undo what was applied."""

from __future__ import annotations

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow.configuration import get_airflow_home
from pydantic import BaseModel, ConfigDict, ValidationError

from weave_airflow.sync.disk import replace
from weave_airflow.sync.edge import Edge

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


class Memory(BaseModel):
    # By the file's real path.
    reviews: dict[Path, Reviewed] = {}
    # One step for each apply, oldest first.
    steps: list[list[Change]] = []

    def save(self) -> None:
        self.steps = [step for step in self.steps if step][-UNDO_STEPS:]
        replace(_folder() / "memory.json", self.model_dump_json().encode())


@contextmanager
def recall() -> Iterator[Memory]:
    """Holds a lock meanwhile, so that two syncs take turns."""
    # It holds copies of DAG files, which may hold secrets.
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    file = _folder() / "memory.json"
    with (_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            memory = Memory.model_validate_json(file.read_bytes()) if file.exists() else Memory()
        except ValidationError as error:
            raise DamagedMemoryError(f"{file} is damaged. Delete it, which forgets what can be undone.") from error
        yield memory


def _folder() -> Path:
    return Path(get_airflow_home()) / "weave-sync"
