"""The calls of executors, and their results."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "calls",
        sa.Column("executor", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("pool", sa.Integer, nullable=False),
        sa.Column("function_of", sa.BigInteger, nullable=False),
        sa.Column("after", sa.Text, nullable=False),
        sa.Column("function", sa.LargeBinary),
        sa.Column("arguments", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("executor", sa.BigInteger, primary_key=True),
        sa.Column("serial", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_index("results_by_call", "results", ["executor", "number"])
