"""Lets `airflow db migrate` and `airflow db reset` look after Weave's tables."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from weave_airflow.airflow_io.storage import BaseDBManager
from weave_airflow.db import tables

if TYPE_CHECKING:
    from alembic.config import Config


class WeaveDBManager(BaseDBManager):
    metadata = tables.metadata
    version_table_name = tables.VERSION_TABLE
    migration_dir = str(Path(__file__).parent / "migrations")
    supports_table_dropping = True

    def get_alembic_config(self) -> Config:
        from alembic.config import Config

        config = Config(attributes={"engine": self.session.get_bind().engine})
        config.set_main_option("script_location", self.migration_dir.replace("%", "%%"))
        return config

    def create_db_from_orm(self) -> None:
        """A new store is made by the migrations too, so that there is one way to make it."""
        from alembic import command

        command.upgrade(self.get_alembic_config(), "head")
