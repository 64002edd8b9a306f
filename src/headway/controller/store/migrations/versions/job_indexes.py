"""Find a user's ended jobs, and the jobs that a restart loads first, without reading them all."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_MARKS = ('%"assigned":%', '%"array":%', '%"attached":true%')  # to mark too many does no harm


def upgrade() -> None:
    op.add_column("jobs", sa.Column("urgent", sa.Integer))
    jobs = sa.table("jobs", *map(sa.column, ("urgent", "state", "array_id", "ended_at", "record")))
    is_urgent = sa.or_(
        jobs.c.state != "pending", jobs.c.array_id.is_not(None), *map(jobs.c.record.like, _MARKS)
    )
    op.execute(jobs.update().where(jobs.c.ended_at.is_(None), is_urgent).values(urgent=1))
    for name, columns, where in (
        ("jobs_urgent", ["id"], sa.text("urgent IS NOT NULL")),
        ("jobs_by_owner", ["owner", "ended_at"], sa.text("ended_at IS NOT NULL")),
    ):
        op.create_index(name, "jobs", columns, sqlite_where=where, postgresql_where=where)
