"""Release 0.1 kept exported values outside environments too, and so for longer than a week."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

_LABEL = ".gridengine.v"
_VARIABLE = "SLURM_EXPORT_ENV"
_AT_A_GO = 1000

_jobs = sa.table("jobs", sa.column("id", sa.BigInteger), sa.column("record", sa.Text))
_blobs = sa.table(
    "blobs",
    sa.column("digest", sa.Text),
    sa.column("is_environment", sa.Integer),
    sa.column("data", sa.LargeBinary),
)


def upgrade() -> None:
    _keep_only_names(op.get_bind())
    _treat_templates_as_environments(op.get_bind())


def _keep_only_names(connection: sa.Connection) -> None:
    labelled = sa.select(_jobs).where(_jobs.c.record.contains(_LABEL)).order_by(_jobs.c.id)
    last = 0
    while rows := connection.execute(labelled.where(_jobs.c.id > last).limit(_AT_A_GO)).all():
        for number, text in rows:
            record = json.loads(text)
            for label in record.get("labels", ()):
                if label[0] == _LABEL and "=" in label[1]:
                    label[1] = ",".join(re.findall(r"(?:^|,)(\w+)=", label[1]))
            text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
            connection.execute(_jobs.update().where(_jobs.c.id == number).values(record=text))
        last = rows[-1][0]


def _treat_templates_as_environments(connection: sa.Connection) -> None:
    """A job that waits still needs them, and one whose environment has gone cannot run again."""
    is_json = sa.func.substr(_blobs.c.data, 1, 2) == sa.literal(b'{"', sa.LargeBinary)
    query = sa.select(_blobs.c.digest, _blobs.c.data).where(_blobs.c.is_environment == 0, is_json)
    found = connection.execute(query)
    for digest in [digest for digest, data in found if f'"{_VARIABLE}":'.encode() in data]:
        connection.execute(_blobs.update().filter_by(digest=digest).values(is_environment=1))
