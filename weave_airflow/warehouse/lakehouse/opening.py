"""What a task's hooks call. It loads no table library until a table is opened."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from weave_airflow.engines.delta.profiler import delta_mark
from weave_airflow.engines.profiling import Budget, UnmeasuredError
from weave_airflow.engines.versions import History
from weave_airflow.model.lakehouse import DeltaAddress, IcebergAddress, lakehouse_address
from weave_airflow.model.measurement import Counts, Spread
from weave_airflow.warehouse.lakehouse.reasons import needs_extra, reason_for


def as_lakehouse_uri(uri: str, extra: Mapping[str, object]) -> str | None:
    if lakehouse_address(uri):
        return uri
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    is_declared = str(extra.get("format")).lower() == "delta"
    if not parts.scheme or (parts.scheme == "file" and parts.netloc in ("", "localhost")):
        path = Path(unquote(parts.path) if parts.scheme else uri)
        # Unlike Path.is_dir, this raises nothing for a name that is too long or a folder that may not be read.
        if not is_declared and not os.path.isdir(path / "_delta_log"):  # noqa: PTH112
            return None
        found = f"delta://{quote(str(path.absolute()))}"
    elif is_declared and not parts.scheme.startswith(("delta", "iceberg")):
        found = f"delta+{uri}"
    else:
        return None
    return found if lakehouse_address(found) else None


def version_now(uri: str, budget: Budget) -> str | None:
    """None where the table does not exist, or has no version yet. The text means something only to `compare`."""
    address = lakehouse_address(uri)
    with _explained():
        if isinstance(address, DeltaAddress):
            return budget.run(lambda: delta_mark(address, budget))
        history = budget.run(lambda: _open(uri))
        return None if history is None else history.mark()


def compare(uri: str, version_before: str | None, budget: Budget) -> tuple[Counts, Spread, Spread]:
    """The counts now, the spread now and the spread before. A gap before may leave its rows unknown, as 0."""
    with _explained():
        history = budget.run(lambda: _open(uri))
        if history is None:
            raise UnmeasuredError("does not exist")
        from weave_airflow.engines.versioned import compare_versions

        return compare_versions(history, version_before, budget)


def _open(uri: str) -> History | None:
    address = lakehouse_address(uri)
    try:
        if isinstance(address, DeltaAddress):
            from weave_airflow.engines.delta.history import open_delta

            return open_delta(address)
        if isinstance(address, IcebergAddress):
            from weave_airflow.engines.iceberg.profiler import open_iceberg

            return open_iceberg(address)
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("deltalake", "pyarrow", "pyiceberg"):
            raise
        extra = "delta" if isinstance(address, DeltaAddress) else "iceberg"
        raise UnmeasuredError(needs_extra(extra)) from None
    raise UnmeasuredError("is not a Delta Lake or Iceberg table")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnmeasuredError:
        raise
    except Exception as error:  # noqa: BLE001
        raise UnmeasuredError(reason_for(error)) from None
