"""A champion that gives a wrong output is retired: it keeps its history, and is no longer served."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("champions", sa.Column("retired", sa.Boolean, nullable=False, server_default=sa.false()))
    op.drop_index("ix_champions_op", "champions")
    op.create_index("ix_champions_op", "champions", ["op", "chip", "source", "dtype", "retired"])
