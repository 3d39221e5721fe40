"""Has the loads of one folder take turns, and frees the turn of one that was killed."""

from __future__ import annotations

import fcntl
import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from weave_airflow.loads.folder.file_key import CLAIMS
from weave_airflow.loads.folder.folders import Folder

# A claim that has not been renewed for this long is a dead load's.
LEASE_SECONDS = 60.0


@contextmanager
def turn_at(folder: Folder) -> Iterator[Callable[[], None]]:
    """Waits for any other load. Call what it yields before each change: that raises if the turn has been lost."""
    if folder.is_local:
        Path(folder.label).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder.label, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield lambda: None
        finally:
            os.close(descriptor)
        return
    claim = _Claim(folder)
    try:
        claim.take()
        yield claim.confirm
    finally:
        claim.give_up()


class _Claim:
    """Object storage has no lock, but it lists what has been written. The turn is whose claim stands alone.

    No two clocks are compared: whoever waits watches whether a claim still changes.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder, self._name = folder, uuid.uuid4().hex
        self._renewed = 0.0
        self._done = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def take(self) -> None:
        first_seen: dict[tuple[str, str | None], float] = {}
        while True:
            if not (others := self._others()):
                self._renew()
                if not (others := self._others()):
                    self._renewer.start()
                    return
                self._folder.delete(f"{CLAIMS}/{self._name}")
            for other in others:
                state = (other, self._folder.read(f"{CLAIMS}/{other}"))
                if time.monotonic() - first_seen.setdefault(state, time.monotonic()) > LEASE_SECONDS:
                    self._folder.delete(f"{CLAIMS}/{other}")
            time.sleep(random.uniform(0, LEASE_SECONDS / 20))

    def confirm(self) -> None:
        if not self._is_fresh():
            raise TimeoutError(
                f'The load could not renew its turn at "{self._folder.label}", so it stopped. The next one fixes that.'
            )

    def give_up(self) -> None:
        self._done.set()
        if self._renewer.is_alive():
            self._renewer.join()
        self._folder.delete(f"{CLAIMS}/{self._name}")

    def _others(self) -> list[str]:
        return [name for name in self._folder.names_in(CLAIMS) if name != self._name]

    def _is_fresh(self) -> bool:
        """The other half of the lease is for a change that is under way."""
        return time.monotonic() - self._renewed < LEASE_SECONDS / 2

    def _renew(self) -> None:
        began = time.monotonic()
        self._folder.write(f"{CLAIMS}/{self._name}", uuid.uuid4().hex)
        self._renewed = began

    def _keep(self) -> None:
        while not self._done.wait(LEASE_SECONDS / 10) and self._is_fresh():
            # Each kind of storage has errors of its own. If they last, `confirm` says so.
            with suppress(Exception):
                self._renew()
