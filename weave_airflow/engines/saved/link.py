"""From a connection's id to its database in a saved catalog."""

from __future__ import annotations

from dataclasses import replace

from weave_airflow.engines.interface import CatalogueQueries
from weave_airflow.engines.link import Link
from weave_airflow.engines.registry import engine_named
from weave_airflow.engines.saved.compiler import SavedCompiler
from weave_airflow.engines.saved.file import SavedCatalog
from weave_airflow.sql.names import Database


def saved_link(catalog: SavedCatalog, conn_id: str | None, chosen: str | None) -> Link | None:
    for number, saved in enumerate(catalog.databases):
        for way in saved.connections:
            is_it = way.conn_id == conn_id and (way.database == chosen or (chosen == saved.name and not way.database))
            if is_it and (engine := engine_named(saved.engine)):
                database = Database(
                    f"catalog:{number}", engine.dialect, saved.name, way.search_path, ignores_case=saved.ignores_case
                )
                queries = CatalogueQueries("schemas" if saved.schemas else None, "beneath")
                compiler = SavedCompiler(saved, database, queries)
                return Link(conn_id, replace(engine, describe=queries), database, compiler, knows_only_names=True)
    return None
