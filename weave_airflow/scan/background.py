"""Evaluates run ends one at a time, so that a burst holds up neither the callbacks nor Airflow's own routes.

What is waiting when the server stops is not lost: the next scan catches up. An executor's thread would hold up the
server's exit until all of it was done.
"""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Callable
from functools import cache

from sqlalchemy.orm import Session

from weave_airflow.airflow_io.storage import create_session

MOST_WAITING = 2000

log = logging.getLogger(__name__)
_waiting: queue.Queue[Callable[[Session], None]] = queue.Queue(MOST_WAITING)
_starting = threading.Lock()


def submit(work: Callable[[Session], None]) -> bool:
    """False when too much is waiting already."""
    with _starting:
        _start_worker()
    try:
        _waiting.put_nowait(work)
    except queue.Full:
        return False
    return True


@cache
def _start_worker() -> None:
    threading.Thread(target=_work, name="weave-run-ends", daemon=True).start()


def _work() -> None:
    while True:
        work = _waiting.get()
        try:
            with create_session(scoped=False) as session:
                work(session)
        except Exception:
            log.exception("Weave could not evaluate a run's end. The next scan will try again.")
