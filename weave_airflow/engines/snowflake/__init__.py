"""Snowflake."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from weave_airflow.engines.interface import Engine
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.names import Database

if TYPE_CHECKING:
    from airflow.sdk import Connection


class _Snowflake(Engine):
    def locate(self, connection: Connection, name: str | None) -> Database:
        extra, schema = connection.extra_dejson, connection.schema
        server, catalog = (
            self.server(extra.get("account") or connection.host, None),
            name or extra.get("database") or "",
        )
        return Database(server, self.dialect, catalog.upper(), ((schema or "PUBLIC").upper(),), not schema)

    def table_of(self, asset: SplitResult) -> Table | None:
        table = super().table_of(asset)
        return table and Table(table.server, table.catalog.upper(), table.schema.upper(), table.name.upper())


ENGINE = _Snowflake(Dialect("snowflake", use_sets_catalog=True), default_schema="PUBLIC", asset_parts=3)
