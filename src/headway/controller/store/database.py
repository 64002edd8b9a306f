"""The connection to the database: opening, migrating, transactions, and failures put in words."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from headway.controller.store import schema
from headway.model.errors import HeadwayError

_LOCK_WAIT_SECONDS = 2


class StoreFailed(HeadwayError):
    """The store cannot be read or written. Whatever was being committed may or may not be there."""


class Database:
    def __init__(self, path: str) -> None:
        self.name = path
        self._upserts: dict[sa.Table, str] = {}
        # Transactions are begun by hand, so that a read holds none open and a migration is one.
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=path),
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
            connect_args={"timeout": _LOCK_WAIT_SECONDS},
        )
        with self._explained():
            self._connection = engine.connect()
            self._connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            self._connection.exec_driver_sql("PRAGMA synchronous = FULL")
            self._migrate()

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: sa.Executable, **values: object) -> Sequence[Any]:
        with self._explained():
            return self._connection.execute(query, values).all()

    def execute(self, statement: sa.Executable, values: list[dict[str, Any]] | None = None) -> int:
        """Gives the number of rows changed."""
        with self._explained():
            return self._connection.execute(statement, values).rowcount

    def upsert(self, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Rows are in column order, and bypass SQLAlchemy's costly work on each value."""
        if table not in self._upserts:
            insert = sqlite.insert(table)
            fresh = {each.name: each for each in insert.excluded if not each.primary_key}
            statement = insert.on_conflict_do_update(list(table.primary_key), set_=fresh)
            self._upserts[table] = str(statement.compile(self._connection))
        if rows:
            with self._explained():
                self._connection.exec_driver_sql(self._upserts[table], rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        driver = self._connection.connection.driver_connection
        assert driver is not None
        with self._explained():
            driver.execute("BEGIN IMMEDIATE")
            try:
                yield
                driver.execute("COMMIT")
            except BaseException:
                driver.rollback()
                raise

    def _migrate(self) -> None:
        found = None
        if sa.inspect(self._connection).has_table("alembic_version"):
            found = self._connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if found == schema.REVISION:
            return
        from alembic import command, config, util  # a fifth of a second that most starts can spare

        settings = config.Config(attributes={"connection": self._connection})
        scripts = os.path.join(os.path.dirname(__file__), "migrations")
        settings.set_main_option("script_location", scripts.replace("%", "%%"))
        try:
            with self.transaction():
                command.upgrade(settings, schema.REVISION)
        except util.CommandError:
            raise StoreFailed(
                f"The store {self.name} has format {found}, which is newer than this Headway's.",
                "Upgrade Headway on this machine.",
                "store-too-new",
            ) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise self._failure(error.orig or error) from error
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> StoreFailed:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            message = f"The store {self.name} is locked by another program."
            return StoreFailed(message, "Close that program and try again.", "store-locked")
        if kind == "SQLITE_FULL":
            message = f"The disk that holds {self.name} is full."
            return StoreFailed(message, "Free some space and try again.", "disk-full")
        if kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return damaged(self.name, error)
        hint = "Check its permissions, and that its disk is sound and has room."
        return StoreFailed(f"The store {self.name} failed: {error}.", hint, "store-failed")


def damaged(name: str, cause: object) -> StoreFailed:
    hint = "Restore a backup, or move it away to start afresh. Headway has not changed it."
    return StoreFailed(f"The store {name} is damaged: {cause}.", hint, "store-damaged")
