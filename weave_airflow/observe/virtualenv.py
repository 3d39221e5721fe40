"""Has a callable watched in the other Python that its operator starts.

The record holds credentials, so it comes back through a pipe and is never on disk.
"""

from __future__ import annotations

import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import wrapt

import weave_airflow
from weave_airflow.observe.record import Now, Record
from weave_airflow.observe.shell.programs import Following
from weave_airflow.observe.values import Call

UNSEEN = "Weave could not watch it in its own Python, which takes Python 3.11 or later"
# It follows the callable's definition, so that no line moves. It is valid in any Python 3, and cannot raise.
_SOURCE = """

def __weave_watch(homes, pipe):
    import sys
    from importlib.machinery import PathFinder

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return PathFinder.find_spec(name, [homes[name]]) if name in homes else None

    sys.meta_path.append(Finder)
    try:
        if sys.version_info >= (3, 11):
            from weave_airflow.observe.child import watch
            watch(pipe)
    except Exception:
        pass
    sys.meta_path.remove(Finder)

__weave_watch({homes!r}, {pipe!r})
del __weave_watch
"""


class Child:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="weave-")
        pipe = f"{self._folder.name}/record"
        os.mkfifo(pipe, 0o600)
        self._connection = Connection(os.open(pipe, os.O_RDWR))
        homes = {module.__name__: str(Path(module.__path__[0]).parent) for module in (weave_airflow, wrapt)}
        self.source = _SOURCE.format(homes=homes, pipe=pipe)
        self.record = Record()
        self.record.miss(UNSEEN)
        self._reader = threading.Thread(target=self._read, daemon=True)

    def follow(self, record: Record, call: Call) -> Child | _Ignored:
        """Its operator starts other programs too, to build the environment."""
        if not any(word.endswith("script.py") for word in call.words[1:2]):
            return _Ignored()
        self._reader.start()
        return self

    def end(self, status: int | None, piped: str | None) -> None:
        # Ends the wait, if it has sent nothing. A process that was killed may have sent a part.
        self._connection.send(None)
        self._reader.join(2)
        self._folder.cleanup()
        for call, its_status in self.record.calls:
            Following(self.record, call).end(its_status, None)
        Now.on_trouble(self.record)

    def _read(self) -> None:
        with suppress(Exception):
            self.record = self._connection.recv() or self.record


@dataclass(eq=False)
class _Ignored:
    def end(self, status: int | None, piped: str | None) -> None:
        pass
