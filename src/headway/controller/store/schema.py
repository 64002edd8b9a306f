"""The tables as they stand. Every change to them needs a script in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "6"

metadata = MetaData()
# Only a key of this very type is the row id in SQLite, where it has 64 bits all the same.
_Id = BigInteger().with_variant(Integer(), "sqlite")

# `record` is the whole job, as JSON. The other columns repeat what listings select by.
jobs = Table(
    "jobs",
    metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("array_id", BigInteger),
    Column("task_index", BigInteger),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("partition_name", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("ended_at", Double),
    Column("record", Text, nullable=False),
    Column("urgent", Integer),  # 1 if a restart loads it first
    Index("jobs_by_end", "ended_at", "id"),
    Index("jobs_by_array", "array_id", "task_index", "id"),
)
# These are partial in PostgreSQL too. To say so here would load its dialect at every start.
Index("jobs_urgent", jobs.c.id, sqlite_where=jobs.c.urgent.is_not(None))
Index("jobs_by_owner", jobs.c.owner, jobs.c.ended_at, sqlite_where=jobs.c.ended_at.is_not(None))

steps = Table(
    "steps",
    metadata,
    Column("job", BigInteger, primary_key=True),
    Column("attempt", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("ended_at", Double),
    Column("record", Text, nullable=False),
    Index("steps_by_end", "ended_at"),
)

# Scripts, environments and templates, by the SHA-256 of their bytes.
blobs = Table(
    "blobs",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("is_environment", Integer, nullable=False),
    Column("used_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# What was answered to requests that changed something, in case they come again.
replies = Table(
    "replies",
    metadata,
    Column("request", Text, primary_key=True),
    Column("made_at", Double, nullable=False),
    Column("result", Text, nullable=False),
    Index("replies_by_age", "made_at"),
)

# Everything that is small and is read whole at start-up, as JSON: settings, counters, nodes,
# reservations, credentials and what the scheduler has learned.
records = Table(
    "records",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# What pruned jobs had used, by the day in UTC. `figures` is JSON.
totals = Table(
    "totals",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("owner", Text, primary_key=True),
    Column("project", Text, primary_key=True),
    Column("queue", Text, primary_key=True),
    Column("service_class", Text, primary_key=True),
    Column("figures", Text, nullable=False),
)

# Who changed what. A row is committed together with its change.
audit = Table(
    "audit",
    metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("made_at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Index("audit_by_age", "made_at"),
)

# The calls of executors, and their results. Both hold pickles, which only their user ever loads.
calls = Table(
    "calls",
    metadata,
    Column("executor", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("pool", Integer, nullable=False),
    Column("function_of", BigInteger, nullable=False),
    Column("after", Text, nullable=False),
    Column("function", LargeBinary),
    Column("arguments", LargeBinary, nullable=False),
)

results = Table(
    "results",
    metadata,
    Column("executor", BigInteger, primary_key=True),
    Column("serial", BigInteger, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("results_by_call", "executor", "number"),
)

# What a job or a step has used on one node over its run, as JSON.
samples = Table(
    "samples",
    metadata,
    Column("job", BigInteger, primary_key=True),
    Column("attempt", BigInteger, primary_key=True),
    Column("step", BigInteger, primary_key=True),
    Column("node", Text, primary_key=True),
    Column("points", Text, nullable=False),
)

# The rest is the index, which `headway.controller.index` derives from `jobs`.

# The records of jobs as they were indexed, if they have changed or gone since.
index_journal = Table(
    "index_journal",
    metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("record", Text, nullable=False),
)

# Which jobs, in a block of ids, have this symbol at this position of a field. `bits` is deflated.
index_bitmaps = Table(
    "index_bitmaps",
    metadata,
    Column("field", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("symbol", Text, primary_key=True),
    Column("block", BigInteger, primary_key=True),
    Column("bits", LargeBinary, nullable=False),
)

# As `totals`, for the jobs that are kept. Each figure has a column, so that SQL can add them up.
SUMMED = (
    *("jobs", "waited", "cpus", "gpus", "memory", "cpus_judged", "cpus_used", "gpus_judged"),
    *("gpus_used", "memory_judged", "memory_used"),
    *("charged_cpu_hours", "charged_gpu_hours", "charged_units"),
)
index_sums = Table(
    "index_sums",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("owner", Text, primary_key=True),
    Column("project", Text, primary_key=True),
    Column("queue", Text, primary_key=True),
    Column("service_class", Text, primary_key=True),
    *(Column(name, Double, nullable=False) for name in SUMMED),
    sqlite_with_rowid=False,
)

# How much of a resource a job left idle, times seconds, by the day on which it last ran.
index_waste = Table(
    "index_waste",
    metadata,
    Column("resource", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("amount", Double, primary_key=True),
    Column("job", BigInteger, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("queue", Text, nullable=False),
    sqlite_with_rowid=False,
)
