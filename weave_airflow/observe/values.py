"""Where a task connects, and the files and programs that it uses."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MEMORY = ":memory:"
# Stands in a command for text that is known only as it runs.
UNKNOWN = "\ue000"


@dataclass(frozen=True)
class Place:
    """A database, as the task reached it."""

    engine: str
    # Or the path of its file.
    host: str = ""
    port: int | None = None
    database: str | None = None
    login: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False, compare=False)
    # As the extras of an Airflow connection.
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    # Where a hook told of the SQL, this is all that is known.
    conn_id: str | None = None


@dataclass(frozen=True)
class File:
    """A data file, or a folder of them."""

    uri: str = field(repr=False)
    is_written: bool
    # Where the name does not say.
    is_parquet: bool = False
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Call:
    """A program that the task starts."""

    words: tuple[str, ...] = field(repr=False)
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    # None where it is given something that Weave cannot read.
    stdin: str | None = field(default="", repr=False)
    started: float = field(default_factory=time.time)

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, name))  # noqa: PTH118
