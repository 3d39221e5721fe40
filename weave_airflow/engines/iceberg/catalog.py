"""Finds an Iceberg table in its catalog, and creates nothing on the way."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.utils.config import Config
from sqlalchemy import inspect, make_url

from weave_airflow.engines.iceberg import IcebergAddress
from weave_airflow.engines.profiling import UnmeasuredError

if TYPE_CHECKING:
    from pyiceberg.table import Table

# Otherwise a SQL catalog creates or migrates its own tables as it is opened.
_CHANGE_NOTHING = {"init_catalog_tables": "false", "schema_version": "v0"}


def find_table(address: IcebergAddress) -> Table | None:
    settings: dict[str, Any] | None = Config().get_catalog_config(address.catalog)
    if settings is None:
        raise UnmeasuredError(f"is in the catalog {address.catalog}, which PyIceberg's configuration does not name")
    if _is_missing_file(settings.get("uri", "")):
        return None
    # This import fixes PyIceberg's configuration for the process, and a task may be about to set its own.
    from pyiceberg.catalog import load_catalog

    catalog = load_catalog(address.catalog, **(settings | _CHANGE_NOTHING))
    engine = getattr(catalog, "engine", None)
    try:
        if engine is not None and not inspect(engine).has_table("iceberg_tables"):
            return None
        return catalog.load_table((*address.namespace, address.name))
    except (NoSuchTableError, NoSuchNamespaceError):
        return None
    finally:
        if engine is not None:
            engine.dispose()


def _is_missing_file(uri: str) -> bool:
    """Connecting to SQLite would create it."""
    return uri.startswith("sqlite") and not Path((make_url(uri).database or "").removeprefix("file:")).is_file()
