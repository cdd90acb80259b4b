"""A champion can be pinned, and an event can say why it happened."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("champions", sa.Column("pinned", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("champion_events", sa.Column("note", sa.Text))
