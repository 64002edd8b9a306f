"""Copy a whole store into an empty one, of either kind."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from headway.controller.store import schema
from headway.controller.store.database import Database
from headway.model.errors import Refused

_PAGE = 2000
_PAGE_OF_BLOBS = 16  # each may be 16M
_OF_BYTES = (schema.blobs, schema.calls, schema.results)


def check_empty(target: Database) -> None:
    if target.rows(sa.select(schema.records.c.kind).limit(1)):
        message = f"The store {target.name} already holds a cluster."
        raise Refused(message, "Give an empty one.", "store-not-empty")


def copy_tables(source: Database, target: Database) -> None:
    """Copy one moment of `source`, which may be in use. The caller holds target's transaction."""
    check_empty(target)
    with source.snapshot():
        for table in schema.metadata.sorted_tables:
            for page in _pages(source, table):
                target.upsert(table, page)


def _pages(source: Database, table: sa.Table) -> Iterator[list[tuple[Any, ...]]]:
    key = list(table.primary_key)
    first = sa.select(table).order_by(*key)
    query = first = first.limit(_PAGE_OF_BLOBS if table in _OF_BYTES else _PAGE)
    while rows := source.rows(query):
        yield [tuple(row) for row in rows]
        query = first.where(sa.tuple_(*key) > tuple(rows[-1]._mapping[each] for each in key))
