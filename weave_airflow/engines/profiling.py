"""What Weave asks of whatever holds a table that a task writes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from weave_airflow.model.measurement import Counts, Spread
from weave_airflow.model.tables import Table

T = TypeVar("T")

OUT_OF_TIME = "could not be measured within [weave] measure_seconds"
TOO_LARGE = "is too large to count within [weave] measure_seconds"


class UnmeasuredError(Exception):
    """The text follows the table's name, as "was locked" does. It holds no credential and none of the table's data."""

    def __init__(self, reason: str, *, restricted: bool = False) -> None:
        super().__init__(reason)
        self.restricted = restricted


class Budget:
    """The time that is left for measuring one task."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def left(self) -> float:
        """Raises when there is none."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise UnmeasuredError(OUT_OF_TIME)
        return seconds

    def run(self, work: Callable[[], T]) -> T:
        """For work that no engine can be told to stop: it is left behind in its thread."""
        seconds, answer = self.left(), Future[T]()

        def attempt() -> None:
            try:
                answer.set_result(work())
            except BaseException as error:  # noqa: BLE001
                # A Rust extension's panic is not an Exception.
                answer.set_exception(error if isinstance(error, Exception) else RuntimeError(type(error).__name__))

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        thread.join(seconds)
        if not answer.done():
            raise UnmeasuredError(OUT_OF_TIME)
        return answer.result()


class Profiler(Protocol):
    """Both questions raise UnmeasuredError where they cannot be answered."""

    def before(self, table: Table, budget: Budget) -> Spread:
        """A table that does not exist has no rows."""

    def after(self, table: Table, budget: Budget) -> tuple[Counts, Spread]: ...

    def close(self) -> None: ...
