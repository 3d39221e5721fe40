"""Adds the graph of tables and columns. The next scan fills it."""

import sqlalchemy as sa
from alembic import op

from weave_airflow.airflow_io.storage import StringID, UtcDateTime

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("weave_table_use", sa.Column("how", sa.String(16)))
    op.add_column("weave_table_use", sa.Column("columns_read", sa.JSON))
    op.add_column("weave_table_use", sa.Column("guessed", sa.JSON))
    op.create_table(
        "weave_graph",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("fingerprint", sa.String(32), nullable=False),
        sa.Column("as_of", UtcDateTime, nullable=False),
        sa.Column("unseen", sa.JSON, nullable=False),
    )
    op.create_table(
        "weave_table",
        sa.Column("id", sa.String(16), primary_key=True),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("database_name", sa.Text, nullable=False),
        sa.Column("conn_id", StringID()),
        sa.Column("table_columns", sa.JSON),
        sa.Column("is_view", sa.Boolean, nullable=False),
        sa.Column("other_ids", sa.JSON, nullable=False),
        sa.Column("writer_dag_id", StringID()),
        sa.Column("writer_task_id", StringID()),
        sa.Column("lost_at", UtcDateTime),
    )
    op.create_table(
        "weave_table_flow",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("task_id", StringID(), primary_key=True),
        sa.Column("source_id", sa.String(16), primary_key=True, index=True),
        sa.Column("target_id", sa.String(16), primary_key=True, index=True),
        sa.Column("how", sa.String(16), nullable=False),
        sa.Column("pairs", sa.JSON),
    )
