"""The file: each database's tables, columns and types. It holds no host, login, row or view's text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from weave_airflow.engines.catalogue import columns_in
from weave_airflow.engines.link import Link
from weave_airflow.model.tables import Column, Table

MOST_BYTES = 200_000_000


class CatalogError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class SavedTable:
    schema: str
    name: str
    columns: tuple[Column, ...]
    # The schema and name of a view's tables, or of a table's partitions.
    beneath: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Way:
    conn_id: str
    search_path: tuple[str, ...]
    # An operator's own choice of database.
    database: str | None = None


@dataclass(frozen=True, slots=True)
class SavedDatabase:
    engine: str
    name: str
    connections: tuple[Way, ...]
    tables: tuple[SavedTable, ...]
    # Empty if every schema is taken to exist.
    schemas: tuple[str, ...] = ()
    ignores_case: bool = False


@dataclass(frozen=True, slots=True)
class SavedCatalog:
    format: Literal[1]
    made_at: datetime
    databases: tuple[SavedDatabase, ...] = ()

    def as_json(self) -> str:
        return TypeAdapter(SavedCatalog).dump_json(self, indent=1, exclude_defaults=True).decode()


def read_catalog(path: Path) -> SavedCatalog:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise CatalogError(f"{path} is over the limit of {MOST_BYTES:,} bytes for a catalog.")
        # This takes any of JSON's encodings, with or without a byte-order mark.
        return TypeAdapter(SavedCatalog).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise CatalogError(f"{path} could not be read: {error.strerror}.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        why = f"{'.'.join(map(str, fault['loc'])) or 'the whole'}: {fault['msg']}"
    except (ValueError, RecursionError) as error:
        why = str(error)
    raise CatalogError(f"{path} is not a file that `weave catalog` wrote ({why}).")


def saved(links: Iterable[tuple[Link, str | None]]) -> SavedCatalog:
    """Each link comes with the database that was chosen on it. One that cannot be asked raises UnverifiedError."""
    databases: dict[tuple[str, str], SavedDatabase] = {}
    for link, chosen in links:
        database, key = link.database, (link.database.identity or link.database.server, link.database.catalog)
        tables = {(each.schema, each.name): each for each in _tables(link)}
        held = databases.get(key) or SavedDatabase(
            database.dialect.name,
            database.catalog,
            (),
            (),
            tuple(sorted(link.catalogue.schemas())),
            database.ignores_case,
        )
        # Each login may see other tables.
        tables |= {(each.schema, each.name): each for each in held.tables}
        ways = (*held.connections, Way(str(link.conn_id), database.search_path, chosen))
        databases[key] = replace(held, connections=ways, tables=tuple(tables[name] for name in sorted(tables)))
    return SavedCatalog(1, datetime.now(UTC).replace(microsecond=0), tuple(databases.values()))


def _tables(link: Link) -> Iterable[SavedTable]:
    catalogue = link.catalogue
    described = catalogue.described()
    for table in (*described, *(view for view in catalogue.views() if view not in described)):
        columns = _columns(link, table, described.get(table))
        below = sorted((each.schema, each.name) for each in catalogue.directly_beneath(table) or ())
        if columns is not None:
            yield SavedTable(table.schema, table.name, columns, tuple(below))


def _columns(link: Link, table: Table, described: str | None) -> tuple[Column, ...] | None:
    with suppress(ValueError):  # the server cut the description short
        return columns_in(described or "")
    return link.columns_of(table)
