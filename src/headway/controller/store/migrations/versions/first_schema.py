"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "jobs",
        sa.Column("id", row_id, primary_key=True, autoincrement=False),
        sa.Column("array_id", sa.BigInteger),
        sa.Column("task_index", sa.BigInteger),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("partition_name", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_index("jobs_by_end", "jobs", ["ended_at", "id"])
    op.create_index("jobs_by_array", "jobs", ["array_id", "task_index", "id"])
    op.create_table(
        "steps",
        sa.Column("job", sa.BigInteger, primary_key=True),
        sa.Column("attempt", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("ended_at", sa.Double),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_index("steps_by_end", "steps", ["ended_at"])
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("is_environment", sa.Integer, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "replies",
        sa.Column("request", sa.Text, primary_key=True),
        sa.Column("made_at", sa.Double, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
    )
    op.create_index("replies_by_age", "replies", ["made_at"])
    op.create_table(
        "records",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
