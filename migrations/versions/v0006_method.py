"""An msprof time says by which method it was taken. Until now there was only `op`."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for table in ("runs", "champions", "champion_events", "regressions", "jobs"):
        op.add_column(table, sa.Column("method", sa.Text))
    for table in ("runs", "champions", "regressions"):
        op.execute(f"UPDATE {table} SET method = 'op' WHERE source = 'msprof'")
    op.execute(
        "UPDATE champion_events SET method = 'op' "
        "WHERE champion_id IN (SELECT id FROM champions WHERE source = 'msprof')"
    )
