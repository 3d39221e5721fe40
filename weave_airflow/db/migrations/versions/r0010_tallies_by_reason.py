"""Makes room in a DAG's tally for what is unchecked, by reason. The next scan counts each DAG again."""

import sqlalchemy as sa
from alembic import op

from weave_airflow.airflow_io.storage import StringID

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.drop_table("weave_tally")
    op.create_table(
        "weave_tally",
        sa.Column("dag_id", StringID(), primary_key=True),
        sa.Column("figures", sa.Text(), nullable=False),
    )
    op.execute("UPDATE weave_outcome SET digest = '', expires_at = NULL")
