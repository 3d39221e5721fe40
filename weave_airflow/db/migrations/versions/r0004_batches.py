"""Adds the figures of each run's batches to its measurement."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("weave_measurement", sa.Column("batches", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")))
