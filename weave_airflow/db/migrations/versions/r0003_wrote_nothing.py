"""Adds the tasks that were watched and wrote no table to each outcome."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("weave_outcome", sa.Column("wrote_nothing", sa.JSON))
