"""Adds the key that seals a scan's XCom."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("weave_state", sa.Column("seal_key", sa.String(64)))
