"""In a task's virtualenv: watches its callable, and sends the record to the task's own process as the script ends."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection

from weave_airflow.observe import watching
from weave_airflow.observe.record import Now, Record
from weave_airflow.observe.values import Call


@dataclass(eq=False)
class _Kept:
    """The shell's parser is not to be had here."""

    record: Record
    call: Call

    def end(self, status: int | None, piped: str | None) -> None:
        self.record.calls.append((replace(self.call, stdin=piped or self.call.stdin), status))


def watch(pipe: str) -> None:
    watching.start(_Kept)
    atexit.register(_send, pipe)


def _send(pipe: str) -> None:
    with suppress(Exception):
        # The script leaves its result or its error in files that its arguments name.
        opened = Now.record.opened if Now.record else {}
        for name in sys.argv[1:]:
            opened.pop(os.path.realpath(name), None)
        if record := watching.stop():
            # This fails, and does not wait, if the task's process has gone.
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            os.set_blocking(descriptor, True)
            with Connection(descriptor, readable=False) as connection:
                connection.send(record)
