"""A run says whether it replaced the trials before it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("runs", sa.Column("fresh", sa.Boolean, nullable=False, server_default=sa.false()))
