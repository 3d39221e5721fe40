"""Iceberg tables, which a task's outlets name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from weave_airflow.engines.interface import Engine
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect


@dataclass(frozen=True, slots=True)
class IcebergAddress:
    catalog: str
    namespace: tuple[str, ...]
    name: str


def address_of(parts: SplitResult) -> IcebergAddress | None:
    catalog = unquote(parts.netloc.rpartition("@")[2])
    names = [unquote(name) for name in parts.path.replace(".", "/").split("/") if name]
    if parts.scheme != "iceberg" or not catalog or ":" in catalog or len(names) < 2:
        return None
    return IcebergAddress(catalog, tuple(names[:-1]), names[-1])


class _Iceberg(Engine):
    def table_of(self, asset: SplitResult) -> Table | None:
        if (address := address_of(asset)) is None:
            return None
        # PyIceberg finds a catalog's settings by its name in any case.
        return Table("iceberg", address.catalog.lower(), ".".join(address.namespace), address.name)

    def measured_as(self, uri: str, extra: Mapping[str, object]) -> str | None:
        return uri if address_of(urlsplit(uri)) else None


ENGINE = _Iceberg(
    Dialect("iceberg"), needs=("pyiceberg", "pyarrow"), measure=f"{__name__}.profiler:IcebergProfiler", has_sql=False
)
