"""BigQuery."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote

from weave_airflow.engines.interface import Engine
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.names import Database

if TYPE_CHECKING:
    from airflow.sdk import Connection


class _BigQuery(Engine):
    def locate(self, connection: Connection, name: str | None) -> Database:
        return self.locate_undefined(None, name or connection.extra_dejson.get("project"))

    def locate_undefined(self, conn_id: str | None, name: str | None) -> Database:
        return Database("bigquery", self.dialect, name or "", path_assumed=True)

    def table_of(self, asset: SplitResult) -> Table | None:
        path = [unquote(part) for part in asset.path.strip("/").split("/")]
        return Table("bigquery", asset.netloc, path[0], path[1]) if len(path) == 2 else None


def _table_argument(text: str) -> str:
    """An operator also takes project:dataset.table$partition."""
    return "`" + text.strip("`").replace(":", ".").partition("$")[0] + "`"


ENGINE = _BigQuery(Dialect("bigquery", table_argument=_table_argument), ("gcpbigquery", "google_cloud_platform"))
