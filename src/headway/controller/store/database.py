"""The connection to the database: opening, migrating, transactions, and failures put in words."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from headway.controller.store import schema
from headway.model.errors import HeadwayError

_LOCK_WAIT_SECONDS = 2


class StoreFailed(HeadwayError):
    """The store cannot be read or written. Whatever was being committed may or may not be there."""


class Database:
    """A SQLite file. `postgres.Postgres` replaces the parts that differ on a server."""

    replicated = False  # whether several controllers may share it
    _insert: Callable[[sa.Table], Any] = staticmethod(sqlite.insert)
    _driver_error: type[Exception] = sqlite3.Error

    def __init__(self, path: str) -> None:
        self.name = path
        self._upserts: dict[tuple[sa.Table, bool], str] = {}
        self._texts: dict[sa.ClauseElement, str] = {}
        self._connection: sa.Connection
        with self._explained():
            self._connect()
            self._migrate()

    def _connect(self) -> None:
        # Transactions are begun by hand, so that a read holds none open and a migration is one.
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=self.name),
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
            connect_args={"timeout": _LOCK_WAIT_SECONDS},
        )
        self._connection = engine.connect()
        self._connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        self._connection.exec_driver_sql("PRAGMA synchronous = FULL")
        # Or a pruned environment would stay in the file's free pages. Builds differ in this.
        self._connection.exec_driver_sql("PRAGMA secure_delete = ON")

    def controllers(self) -> list[dict[str, Any]]:
        """Those that share this store, for `status`."""
        return []

    def close(self) -> None:
        self._connection.close()

    def rows(self, query: sa.Executable, **values: object) -> Sequence[Any]:
        with self._explained():
            return self._connection.execute(query, values).all()

    def look_up(self, query: sa.Select[Any], key: object) -> Any:
        """One value or None, by a constant query with one parameter. As quick as `upsert`."""
        with self._explained(), closing(self._driver().cursor()) as cursor:
            row = cursor.execute(self._text(query), (key,)).fetchone()
        return row[0] if row else None

    def execute_for_each(self, statement: sa.ClauseElement, keys: Sequence[object]) -> None:
        """In a transaction, a constant statement with one parameter."""
        with self._explained(), closing(self._driver().cursor()) as cursor:
            cursor.executemany(self._text(statement), [(key,) for key in keys])

    def _text(self, statement: sa.ClauseElement) -> str:
        if statement not in self._texts:
            self._texts[statement] = str(statement.compile(self._connection))
        return self._texts[statement]

    def execute(self, statement: sa.Executable, values: list[dict[str, Any]] | None = None) -> int:
        """Gives the number of rows changed."""
        with self._explained():
            return self._connection.execute(statement, values).rowcount

    def upsert(self, table: sa.Table, rows: Sequence[tuple[Any, ...]], add: bool = False) -> None:
        """Rows are in column order, and go straight to the driver, which saves much time.

        With `add`, their values are added to those that are there.
        """
        if not rows:
            return
        if (table, add) not in self._upserts:
            insert = self._insert(table)
            fresh = {
                each.name: table.c[each.name] + each if add else each
                for each in insert.excluded
                if not each.primary_key
            }
            statement = insert.on_conflict_do_update(index_elements=table.primary_key, set_=fresh)
            self._upserts[table, add] = str(statement.compile(self._connection))
        with self._explained(), closing(self._driver().cursor()) as cursor:
            cursor.executemany(self._upserts[table, add], rows)

    def delete(self, table: sa.Table, keys: list[dict[str, Any]]) -> None:
        if keys:
            where = (each == sa.bindparam(each.name) for each in table.primary_key)
            self.execute(table.delete().where(*where), keys)

    def insert_missing(self, table: sa.Table, rows: sa.Select[Any]) -> sa.Insert:
        """A statement that adds those of the rows whose keys are not there yet."""
        insert = self._insert(table).from_select(list(table.c), rows)
        statement: sa.Insert = insert.on_conflict_do_nothing()
        return statement

    def transaction(self) -> AbstractContextManager[None]:
        return self._within("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads inside this see one moment of the store, and hold up no writer."""
        return self._within("BEGIN")

    def _driver(self) -> Any:
        return self._connection.connection.driver_connection

    @contextmanager
    def _within(self, begin: str) -> Iterator[None]:
        with self._explained():
            driver = self._driver()
            driver.execute(begin)
            try:
                yield
                driver.execute("COMMIT")
            except BaseException:
                with suppress(self._driver_error):  # the connection itself may be what failed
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
        except self._driver_error as error:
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
