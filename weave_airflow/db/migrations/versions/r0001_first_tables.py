"""The first form of every table."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

from weave_airflow.airflow_io.storage import StringID, UtcDateTime

revision = "0001"
down_revision = None


def upgrade() -> None:
    state = op.create_table(
        "weave_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("installed_at", UtcDateTime, nullable=False),
    )
    op.bulk_insert(state, [{"id": 1, "installed_at": datetime.now(UTC)}])
    op.create_table(
        "weave_outcome",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("family", sa.String(32), primary_key=True),
        sa.Column("as_of", UtcDateTime, nullable=False),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("task_ids", sa.JSON, nullable=False),
        sa.Column("covered", sa.JSON, nullable=False),
        sa.Column("unchecked", sa.JSON, nullable=False),
        sa.Column("digest", sa.String(32), nullable=False),
    )
    op.create_table(
        "weave_finding",
        sa.Column("id", sa.String(16), primary_key=True),
        sa.Column("dag_id", StringID(), nullable=False, index=True),
        sa.Column("task_id", StringID()),
        sa.Column("family", sa.String(32), nullable=False),
        sa.Column("rule", sa.String(64), nullable=False),
        sa.Column("answer", sa.String(16), nullable=False),
        sa.Column("confidence", sa.String(8), nullable=False),
        sa.Column("interrupted", sa.Boolean, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("evidence", sa.JSON, nullable=False),
        sa.Column("first_seen", UtcDateTime, nullable=False),
        sa.Column("last_seen", UtcDateTime, nullable=False),
        sa.Column("resolved_at", UtcDateTime, index=True),
        sa.Column("tier", sa.Integer),
        sa.Index("ix_weave_finding_listed", "tier", "dag_id", "rule"),
    )
    op.create_table(
        "weave_snooze",
        sa.Column("gist", sa.String(16), primary_key=True),
        sa.Column("dag_id", StringID(), nullable=False, index=True),
        sa.Column("task_id", StringID()),
        sa.Column("family", sa.String(32), nullable=False),
        sa.Column("rule", sa.String(64), nullable=False),
        sa.Column("user_name", sa.String(512), nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("until", UtcDateTime, nullable=False),
    )
    op.create_table(
        "weave_read_mark",
        sa.Column("user_name", sa.String(512), primary_key=True),
        sa.Column("finding_id", sa.String(16), primary_key=True, index=True),
        sa.Column("read_at", UtcDateTime, nullable=False),
    )
    op.create_table(
        "weave_message",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("user_name", sa.String(512), nullable=False, index=True),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("dag_id", StringID()),
        sa.Column("run_id", StringID()),
        sa.Column("finding_ids", sa.JSON, nullable=False),
        sa.Column("created_at", UtcDateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "weave_run_end",
        sa.Column("id", sa.String(16), primary_key=True),
        sa.Column("ended_at", UtcDateTime, nullable=False, index=True),
    )
    op.create_table(
        "weave_measurement",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("run_id", StringID(), primary_key=True),
        sa.Column("task_id", StringID(), primary_key=True),
        sa.Column("map_index", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("task_instance_id", sa.String(36), nullable=False),
        sa.Column("taken_at", UtcDateTime, nullable=False, index=True),
        sa.Column("counts", sa.Text(2**24 - 1).with_variant(sa.Text(), "postgresql", "sqlite"), nullable=False),
        sa.Column("sketches", sa.Text(2**24 - 1).with_variant(sa.Text(), "postgresql", "sqlite")),
        sa.Column("observed", sa.Text),
    )
    op.create_table(
        "weave_table_use",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("task_id", StringID(), primary_key=True),
        sa.Column("table_id", sa.String(16), primary_key=True, index=True),
        sa.Column("writes", sa.Boolean, primary_key=True),
    )
    op.create_table(
        "weave_schedule",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("seen", sa.JSON, nullable=False),
    )
    op.create_table(
        "weave_parse",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("parsed", sa.Text(2**24 - 1).with_variant(sa.Text(), "postgresql", "sqlite"), nullable=False),
    )
    op.create_table(
        "weave_incident",
        sa.Column("channel", StringID(length=64), primary_key=True),
        sa.Column("id", sa.String(16), primary_key=True),
        sa.Column("rule", sa.String(64), nullable=False),
        sa.Column("dag_id", StringID(), index=True),
        sa.Column("task_id", StringID()),
        sa.Column("column_name", sa.Text),
        sa.Column("opened_at", UtcDateTime, nullable=False),
        sa.Column("snoozed_as", sa.String(16)),
        sa.Column("unsure_since", UtcDateTime),
    )
    op.create_table(
        "weave_alert",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("channel", StringID(length=64), nullable=False, index=True),
        sa.Column("incident", sa.String(16), nullable=False),
        sa.Column("rule", sa.String(64), nullable=False),
        sa.Column("dag_id", StringID(), index=True),
        sa.Column("task_id", StringID()),
        sa.Column("column_name", sa.Text),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("created_at", UtcDateTime, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "weave_channel",
        sa.Column("name", StringID(length=64), primary_key=True),
        sa.Column("not_before", UtcDateTime, nullable=False),
        sa.Column("claim", sa.String(32)),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
    )
