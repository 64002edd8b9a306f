"""A store's location is a PostgreSQL URL, or the path of a SQLite file."""

from importlib.util import find_spec

from headway.controller.store.database import Database
from headway.model.errors import Refused


def is_url(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def open_database(location: str) -> Database:
    if not is_url(location):
        return Database(location)
    if find_spec("psycopg") is None:
        hint = "Install it with: pip install 'headway[postgres]'"
        raise Refused("A store in PostgreSQL needs the postgres extra.", hint, "missing-extra")
    from headway.controller.store.postgres import Postgres

    return Postgres(location)
