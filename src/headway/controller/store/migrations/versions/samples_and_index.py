"""Jobs' use over time, and the index. A running controller fills that in from the jobs."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

_SUMMED = (
    *("jobs", "waited", "cpus", "gpus", "memory", "cpus_judged", "cpus_used", "gpus_judged"),
    *("gpus_used", "memory_judged", "memory_used"),
    *("charged_cpu_hours", "charged_gpu_hours", "charged_units"),
)


def upgrade() -> None:
    op.create_table(
        "samples",
        sa.Column("job", sa.BigInteger, primary_key=True),
        sa.Column("attempt", sa.BigInteger, primary_key=True),
        sa.Column("step", sa.BigInteger, primary_key=True),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("points", sa.Text, nullable=False),
    )
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "index_journal",
        sa.Column("id", row_id, primary_key=True, autoincrement=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "index_bitmaps",
        sa.Column("field", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("symbol", sa.Text, primary_key=True),
        sa.Column("block", sa.BigInteger, primary_key=True),
        sa.Column("bits", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "index_sums",
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("service_class", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double, nullable=False) for name in _SUMMED),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "index_waste",
        sa.Column("resource", sa.Text, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("amount", sa.Double, primary_key=True),
        sa.Column("job", sa.BigInteger, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
