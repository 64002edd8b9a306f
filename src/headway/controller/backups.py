"""A backup is a SQLite store, whichever kind it was taken from."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import sqlalchemy as sa

from headway.cluster import rewind
from headway.controller.state import PersistentState
from headway.controller.store import copying
from headway.controller.store.database import Database, StoreFailed
from headway.controller.store.locations import open_database
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.model.errors import Refused
from headway.protocol.files import sync_directory_of

_COMPANIONS = ("-wal", "-shm")  # SQLite's files beside a store


def take(location: str, path: str) -> None:
    """`path` appears only when it is whole."""
    with _draft_beside(path) as draft, closing(open_database(location)) as source:
        with closing(Database(draft)) as target:
            target.name = path
            with target.transaction():
                copying.copy_tables(source, target)
            _make_whole(target)
        put_in_place(draft, path)


@contextmanager
def opened(path: str, beside: str) -> Iterator[tuple[PersistentState, str]]:
    """A copy of the backup, loaded, and where that copy is. The backup itself is only read."""
    os.makedirs(os.path.dirname(beside), mode=0o700, exist_ok=True)
    with _draft_beside(beside) as draft:
        shutil.copyfile(path, draft)
        try:
            database = Database(draft)
        except StoreFailed as error:
            raise _unusable(path, draft, error) from None
        with closing(database):
            try:
                store = Store(database)
                if database.rows(sa.text("PRAGMA quick_check"))[0][0] != "ok":
                    raise _not_a_backup(path)
                if not store.records("cluster", Settings):
                    raise _not_a_backup(path)
                state = PersistentState(store, time.time(), 0.0)
            except StoreFailed as error:
                raise _unusable(path, draft, error) from None
            yield state, draft


def _not_a_backup(path: str) -> Refused:
    hint = "Give a whole file that `headway backup` wrote. Nothing has changed."
    return Refused(f"{path} is damaged, or is no backup of Headway's.", hint, "bad-backup")


def _unusable(path: str, draft: str, error: StoreFailed) -> Refused:
    if error.code == "store-damaged":
        return _not_a_backup(path)
    named = path if error.code == "store-too-new" else draft
    return Refused(error.message.replace(draft, named), error.hint, error.code)


def highest_id(location: str) -> int:
    """Of the store that is being replaced, which may well be beyond reading."""
    with suppress(StoreFailed), closing(open_database(location)) as database:
        return Store(database).records("counter", int).get("job", 0)
    return 0


def move_ahead(state: PersistentState, highest_id: int) -> None:
    rewind.rewind(state.cluster, highest_id)
    # Agents ignore an epoch below one that they have seen, even that of an earlier restore.
    state.settings.epoch = max(state.settings.epoch + rewind.LEAP, int(time.time()))
    state.save_settings()
    for key in list(state.credentials):  # any of them may have been revoked since
        state.set_credential(key, None)
    state.commit()
    _make_whole(state.store.database)


def set_aside(path: str) -> str:
    """Rename a SQLite store, and give its new name."""
    descriptor, kept = tempfile.mkstemp(
        dir=os.path.dirname(path), prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), suffix=".db"
    )
    os.close(descriptor)
    for suffix in (*_COMPANIONS, ""):
        with suppress(FileNotFoundError):
            os.replace(path + suffix, kept + suffix)
    return kept


def put_in_place(draft: str, path: str) -> None:
    for suffix in _COMPANIONS:  # SQLite would take another store's log for this one's
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)
    os.replace(draft, path)
    sync_directory_of(path)


def _make_whole(database: Database) -> None:
    """Fold the log into the file. Closing would too, but says nothing if the disk is full."""
    database.rows(sa.text("PRAGMA journal_mode = DELETE"))


@contextmanager
def _draft_beside(path: str) -> Iterator[str]:
    """An empty file that only its owner can read: a store holds keys and environments."""
    directory = os.path.dirname(os.path.abspath(path))
    try:
        drafts = tempfile.TemporaryDirectory(dir=directory, prefix=".headway-")
    except OSError as error:
        raise Refused(f"Cannot write in {directory}: {error.strerror}.", code="bad-path") from None
    with drafts as name:
        os.close(os.open(f"{name}/store", os.O_CREAT | os.O_WRONLY, 0o600))
        yield f"{name}/store"
