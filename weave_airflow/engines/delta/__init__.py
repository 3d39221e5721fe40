"""Delta Lake tables, which a task's outlets name."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from weave_airflow.engines.interface import Engine
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect

_SAME_STORE = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss"}
# What stands before their "@" is a container, not a user.
_AZURE = ("abfss", "wasb", "wasbs")


@dataclass(frozen=True, slots=True)
class DeltaAddress:
    # "s3://bucket", or empty for this machine.
    store: str
    path: str


def address_of(parts: SplitResult) -> DeltaAddress | None:
    """The URI's user, password and query are left out."""
    scheme = parts.scheme.partition("+")[2]
    scheme = _SAME_STORE.get(scheme, scheme)
    user, _, host = parts.netloc.rpartition("@")
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    if scheme in ("", "file"):
        is_local = host in ("", "localhost") and parts.path.startswith("/")
        return DeltaAddress("", path) if is_local and path != "/" else None
    # A password with a bare slash in it spills into the path, and its start looks like a port.
    if not host or (":" in host and ("@" in parts.path or not host.rpartition(":")[2].isdigit())):
        return None
    container = f"{user}@" if scheme in _AZURE and user and ":" not in user else ""
    return DeltaAddress(f"{scheme}://{container}{host.lower()}", path)


class _Delta(Engine):
    def table_of(self, asset: SplitResult) -> Table | None:
        if (address := address_of(asset)) is None:
            return None
        folders = address.path.split("/")[1:]
        return Table("delta", "/".join((address.store, *folders[:-2])), "", "/".join(folders[-2:]) or "/")

    def measured_as(self, uri: str, extra: Mapping[str, object]) -> str | None:
        parts, is_declared = urlsplit(uri), str(extra.get("format")).lower() == "delta"
        if not parts.scheme or (parts.scheme == "file" and parts.netloc in ("", "localhost")):
            path = Path(unquote(parts.path) if parts.scheme else uri)
            # Unlike Path.is_dir, this raises nothing for a name that is too long or a folder that may not be read.
            if not is_declared and not os.path.isdir(path / "_delta_log"):  # noqa: PTH112
                return None
            uri = f"delta://{quote(str(path.absolute()))}"
        elif parts.scheme.partition("+")[0] != "delta":
            if not is_declared or parts.scheme.startswith(("delta", "iceberg")):
                return None
            uri = f"delta+{uri}"
        return uri if address_of(urlsplit(uri)) else None


ENGINE = _Delta(
    Dialect("delta"), needs=("deltalake", "pyarrow"), measure=f"{__name__}.profiler:DeltaProfiler", has_sql=False
)
