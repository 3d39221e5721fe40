"""Alembic's entry point. `airflow db migrate` runs it."""

from alembic import context

from weave_airflow.airflow_io.storage import get_engine
from weave_airflow.db.tables import VERSION_TABLE, metadata

engine = context.config.attributes.get("engine") or get_engine()
with engine.begin() as connection:
    context.configure(
        connection=connection, target_metadata=metadata, version_table=VERSION_TABLE, render_as_batch=True
    )
    context.run_migrations()
