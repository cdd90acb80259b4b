"""A champion stores the row counts that it suits, and a job may ask for a range of them.

Older champions get zeros, which are read as a cautious range.
"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table in ("champions", "champion_events"):
        for name in ("min_rows", "max_rows"):
            op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default=sa.text("0")))
    op.add_column("jobs", sa.Column("min_rows", sa.BigInteger))
