"""The store in PostgreSQL: connections that come back by themselves, and commits that are fenced.

`headway.controller.failover.leadership` decides who holds the row that the fence looks at.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.dialects import postgresql

from headway.controller.store.database import Database, StoreFailed
from headway.model.errors import Invalid, Unreachable

# These two tables are about the controllers and not the cluster, so no copy of a store has them.
_TABLES = """
CREATE TABLE IF NOT EXISTS leadership (
    epoch bigint PRIMARY KEY, renewals bigint NOT NULL, holder text, seconds float8 NOT NULL);
CREATE TABLE IF NOT EXISTS controllers (
    host text, home text, address text NOT NULL, holder text NOT NULL, pid bigint,
    seen_at timestamptz NOT NULL, PRIMARY KEY (host, home));
INSERT INTO leadership SELECT 0, 0, NULL, 0 WHERE NOT EXISTS (SELECT FROM leadership);
"""
_SETUP_LOCK = int.from_bytes(b"headway")

# This lock lets renewals by, and makes a change of epoch wait until the transaction has ended.
_FENCE = sa.text("SELECT FROM leadership WHERE epoch = :epoch FOR KEY SHARE")
# A controller that froze or vanished in mid-transaction would otherwise hold that lock for ever.
EVICT = """
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE relation = 'leadership'::regclass AND mode = 'RowShareLock' AND pid <> pg_backend_pid()
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
AND EXISTS (SELECT FROM leadership WHERE epoch = :epoch)
"""
_CONTROLLERS = sa.text("""
SELECT host, home, address, pid, CASE
    WHEN pid IS NULL OR seen_at < now() - make_interval(secs => greatest(seconds, 3)) THEN 'away'
    WHEN controllers.holder = leadership.holder THEN 'leader' ELSE 'standby' END AS role
FROM controllers, leadership ORDER BY host, home
""")

# Unless the URL says otherwise. A server that has vanished must not hold a controller for long.
_DEFAULTS = {
    "application_name": "headway",
    "connect_timeout": "4",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "tcp_user_timeout": "10000",
    "target_session_attrs": "read-write",
}
# Lost connections, rollbacks, shutdowns, lock waits, and a primary that has become a replica.
_PASSING = ("08", "40", "57", "55P03", "25006")


class StoreAway(StoreFailed, Unreachable):
    """Clients send the request again, with its id, to whichever controller leads by then."""


class Postgres(Database):
    replicated = True
    _insert = staticmethod(postgresql.insert)
    _driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        self.url = url
        self.epoch: int | None = None  # once set, every write needs the leadership of this epoch
        self._parameters: dict[str, Any] = _DEFAULTS | parameters(url) | {"client_encoding": "utf8"}
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: psycopg.connect("", **self._parameters),
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
            paramstyle="format",
            use_native_hstore=False,
        )
        self._open = self._in_transaction = False
        given = self._parameters
        user, port = given.get("user"), given.get("port")
        server = (f"{user}@" if user else "") + given.get("host", "") + (f":{port}" if port else "")
        super().__init__(f"postgresql://{server}/{given.get('dbname', '')}")

    def controllers(self) -> list[dict[str, Any]]:
        return [dict(row._mapping) for row in self.rows(_CONTROLLERS)]

    def close(self) -> None:
        if self._open:
            self._open = False
            self._connection.invalidate()
            with suppress(sa.exc.SQLAlchemyError):
                self._connection.close()

    def execute(self, statement: sa.Executable, values: list[dict[str, Any]] | None = None) -> int:
        if self._in_transaction:
            return super().execute(statement, values)
        with self.transaction():
            return super().execute(statement, values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._within("BEGIN ISOLATION LEVEL READ COMMITTED"):
            if self.epoch is not None and not self.rows(_FENCE, epoch=self.epoch):
                message = "This controller does not lead the cluster any more."
                raise StoreAway(message, "Another has taken over.", "not-leader")
            yield

    def snapshot(self) -> AbstractContextManager[None]:
        return self._within("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    @contextmanager
    def _within(self, begin: str) -> Iterator[None]:
        with super()._within(begin):
            self._in_transaction = True
            try:
                yield
                if not self._open:  # a failure inside was caught, and COMMIT would hide it
                    raise StoreAway(f"The store {self.name} failed.", "", "store-unreachable")
            finally:
                self._in_transaction = False

    def _connect(self) -> None:
        if self._open:
            return
        connection = self._connection = self._engine.connect()
        self._open = True
        connection.exec_driver_sql("SET lock_timeout = '2s'")
        if connection.scalar(sa.text("SHOW synchronous_commit")) == "off":
            connection.exec_driver_sql("SET synchronous_commit = on")
        if self.epoch is not None:
            # A doubtful commit on the last connection must be over before anything is read back.
            connection.execute(sa.text(EVICT), {"epoch": self.epoch})
            barrier = "SELECT FROM leadership WHERE epoch = :epoch FOR UPDATE"
            connection.execute(sa.text(barrier), {"epoch": self.epoch})

    def _migrate(self) -> None:
        run = self._connection.exec_driver_sql
        if (encoding := run("SHOW server_encoding").scalar()) not in ("UTF8", "SQL_ASCII"):
            hint = "Make one with: createdb --encoding=UTF8 --template=template0"
            raise Invalid(f"The database {self.name} is in {encoding}.", hint, "bad-store")
        # Two controllers may find the same empty database.
        run("SET lock_timeout = '60s'")
        run(f"SELECT pg_advisory_lock({_SETUP_LOCK})")
        super()._migrate()
        if not sa.inspect(self._connection).has_table("leadership"):
            run(_TABLES)
        run(f"SELECT pg_advisory_unlock({_SETUP_LOCK})")
        run("SET lock_timeout = '2s'")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with super()._explained():
            if not self._in_transaction:
                self._connect()
            yield

    def _failure(self, error: BaseException) -> StoreFailed:
        self.close()  # a fresh connection is the one state that is sure to be sound
        state = getattr(error, "sqlstate", None)
        cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
        if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
            hint = "Check that PostgreSQL is running, and that it lets this user in."
            return StoreAway(f"Cannot use {self.name}: {cause}.", hint, "store-unreachable")
        if state == "53100":
            message = f"The disk that holds {self.name} is full."
            return StoreFailed(message, "Free some space and try again.", "disk-full")
        hint = "Check that this user owns the database; PostgreSQL's log may say more."
        return StoreFailed(f"The store {self.name} failed: {cause}.", hint, "store-failed")


def parameters(url: str) -> dict[str, Any]:
    try:
        found = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):  # libpq's message quotes the URL, password and all
        found = None
    # A bare @ or / in a password puts pieces of it where messages would repeat them.
    if found is None or any("@" in str(found.get(key)) for key in ("host", "port", "dbname")):
        hint = "Write it like postgresql://USER@HOST/DATABASE, with %40 for @ and %2F for /."
        raise Invalid("The store's URL is malformed.", hint, "bad-store")
    return found
