"""A champion keeps what the estimate says of it and of its default."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for table in ("champions", "champion_events"):
        op.add_column(table, sa.Column("diagnoses", sa.JSON))
