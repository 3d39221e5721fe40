"""The Delta Lake and Iceberg tables that a task's outlets name."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from weave_airflow.model.tables import Table

_SAME_STORE = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss"}
# What stands before their "@" is a container, not a user.
_AZURE = ("abfss", "wasb", "wasbs")


@dataclass(frozen=True, slots=True)
class DeltaAddress:
    # "s3://bucket", or empty for this machine.
    store: str
    path: str


@dataclass(frozen=True, slots=True)
class IcebergAddress:
    catalog: str
    namespace: tuple[str, ...]
    name: str


def lakehouse_table(uri: str) -> Table | None:
    match lakehouse_address(uri):
        case DeltaAddress(store, path):
            folders = path.split("/")[1:]
            return Table("delta", "/".join((store, *folders[:-2])), "", "/".join(folders[-2:]) or "/")
        case IcebergAddress(catalog, namespace, name):
            # PyIceberg finds a catalog's settings by its name in any case.
            return Table("iceberg", catalog.lower(), ".".join(namespace), name)
    return None


def lakehouse_address(uri: str) -> DeltaAddress | IcebergAddress | None:
    """The URI's user, password and query are left out."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    if parts.scheme == "iceberg":
        return _iceberg(parts)
    kind, _, scheme = parts.scheme.partition("+")
    return _delta(_SAME_STORE.get(scheme, scheme), parts) if kind == "delta" else None


def _delta(scheme: str, parts: SplitResult) -> DeltaAddress | None:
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


def _iceberg(parts: SplitResult) -> IcebergAddress | None:
    catalog = unquote(parts.netloc.rpartition("@")[2])
    names = [unquote(name) for name in parts.path.replace(".", "/").split("/") if name]
    if not catalog or ":" in catalog or len(names) < 2:
        return None
    return IcebergAddress(catalog, tuple(names[:-1]), names[-1])
