"""Measures a Delta Lake table. It loads deltalake only once the task has run."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from weave_airflow.engines.delta import address_of
from weave_airflow.engines.profiling import OUT_OF_TIME, Budget, UnmeasuredError
from weave_airflow.engines.versions import History, VersionedProfiler
from weave_airflow.isolation import in_process


class DeltaProfiler(VersionedProfiler):
    def history(self) -> History | None:
        from weave_airflow.engines.delta.history import open_history

        return open_history(location) if (location := self._location()) else None

    def version_id(self, budget: Budget) -> str | None:
        """Every process forked from one that has used deltalake panics on using it, and a task may fork."""
        if (location := self._location()) is None:
            return None
        answers, status = in_process(latest_version, location, budget.left())
        version_id, error = answers[0] if answers else (None, f"status {status}")
        if error:
            raise UnmeasuredError(OUT_OF_TIME if status is None else f"could not be measured ({error})")
        return version_id

    def _location(self) -> str | None:
        """None for a local folder with no log."""
        address = address_of(self.uri)
        if address is None or not (address.store or Path(address.path, "_delta_log").is_dir()):
            return None
        return (address.store or "file://") + quote(address.path)


def latest_version(location: str) -> Iterator[tuple[str | None, str | None]]:
    """Yields the version's id, or the kind of error."""
    from deltalake import DeltaTable
    from deltalake.exceptions import TableNotFoundError

    try:
        table = DeltaTable(location)
        yield id_of_version(table.version(), table.metadata().id), None
    except TableNotFoundError:
        yield None, None
    except Exception as error:  # noqa: BLE001
        yield None, type(error).__name__


def id_of_version(version: int, table_id: object) -> str:
    """A table that is made again starts from version 0, under a new id."""
    return f"{version}@{table_id}"
