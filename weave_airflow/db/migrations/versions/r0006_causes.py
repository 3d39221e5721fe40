"""Adds when problems happened, acceptances, and what people did about incidents."""

import sqlalchemy as sa
from alembic import op

from weave_airflow.airflow_io.storage import StringID, UtcDateTime

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    user_name = sa.String(512).with_variant(sa.String(512, collation="utf8mb4_bin"), "mysql")
    op.add_column("weave_finding", sa.Column("happened_at", UtcDateTime))
    op.add_column("weave_finding", sa.Column("began_at", UtcDateTime))
    op.add_column("weave_incident", sa.Column("symptom_id", sa.String(16)))
    op.create_table(
        "weave_acceptance",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("finding_id", sa.String(16), nullable=False, index=True),
        sa.Column("cause_id", sa.String(16), nullable=False, index=True),
        sa.Column("dag_id", StringID(), nullable=False, index=True),
        sa.Column("task_id", StringID()),
        sa.Column("rule", sa.String(64), nullable=False),
        sa.Column("evidence", sa.JSON, nullable=False),
        sa.Column("happened_at", UtcDateTime),
        sa.Column("began_at", UtcDateTime),
        sa.Column("last_seen", UtcDateTime, nullable=False),
        sa.Column("user_name", user_name, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("accepted_at", UtcDateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "weave_action",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("incident", sa.String(16), nullable=False, index=True),
        sa.Column("table_id", sa.String(16)),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("user_name", user_name, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("done_at", UtcDateTime, nullable=False),
        sqlite_autoincrement=True,
    )
