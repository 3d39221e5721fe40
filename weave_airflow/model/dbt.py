"""What a task's dbt commands came to. dbt's messages may quote rows, so none is kept."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Trouble:
    """A test that failed or warned, or a node that could not be built or run."""

    unique_id: str
    # "model", "seed", "snapshot", "test" or another of dbt's kinds.
    kind: str
    name: str
    # "fail", "warn" or "error".
    status: str
    # The rows that a test found.
    rows: int | None = None
    # The relations that a test looks at, as `schema.name`, and its column.
    tables: tuple[str, ...] = ()
    column: str | None = None
    # The models, seeds and snapshots that dbt skipped for it.
    skipped: tuple[str, ...] = ()

    @property
    def is_test(self) -> bool:
        return self.kind in ("test", "unit_test")


@dataclass(frozen=True, slots=True)
class DbtResults:
    # How many tests ran.
    tests: int = 0
    troubles: tuple[Trouble, ...] = ()
    # Why there may be more.
    incomplete_reason: str | None = None
    skipped_tests: int = 0
    # The ids of all that ran, while the task runs.
    ran: frozenset[str] = frozenset()

    def followed_by(self, later: DbtResults) -> DbtResults:
        """What ran again counts as it ended the last time."""
        return DbtResults(
            self.tests + later.tests,
            (*(each for each in self.troubles if each.unique_id not in later.ran), *later.troubles),
            self.incomplete_reason or later.incomplete_reason,
            self.skipped_tests + later.skipped_tests,
            self.ran | later.ran,
        )
