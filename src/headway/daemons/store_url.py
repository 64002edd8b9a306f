"""Tie a home to a store in PostgreSQL. The URL may hold a password, so it is never shown."""

import os
import sys
from collections.abc import Callable
from contextlib import closing
from getpass import getpass

from headway.model.errors import Invalid, Refused
from headway.protocol import pidlock
from headway.protocol.files import write_atomically
from headway.protocol.home import Home


def checked(home: Home, given: str, lasting: bool = False) -> str:
    """The URL, once it has been seen to work. A `lasting` command line must hold no password."""
    from headway.controller.store.locations import open_database

    url = _read(given)
    if os.path.exists(home.store) and not os.path.exists(home.store_url):
        hint = "Move it with `headway migrate URL`, or choose another HEADWAY_HOME."
        raise Refused(f"{home.path} holds a cluster in SQLite.", hint, "has-store")
    open_database(url).close()
    from headway.controller.store.postgres import parameters

    if lasting and given != "-" and "password" in parameters(url):
        raise Invalid(
            "Every user of this machine could read the password in this command line.",
            "Put it in ~/.pgpass, or give --store - and the URL on standard input.",
            "password-exposed",
        )
    return url


def _read(given: str) -> str:
    from headway.controller.store.locations import is_url

    if given == "-":
        given = getpass("URL of the store: ") if sys.stdin.isatty() else sys.stdin.readline()
    url = given.strip()
    if not is_url(url):
        hint = "Write it like postgresql://USER@HOST/DATABASE."
        raise Invalid("The store must be a PostgreSQL URL.", hint, "bad-store")
    return url


def remember(home: Home, url: str) -> None:
    write_atomically(home.store_url, f"{url}\n".encode(), 0o600)


def move(home: Home, given: str, stop_controller: Callable[[], None]) -> str:
    """Copy the SQLite store and switch to the copy. Gives the name of the new store."""
    from headway.controller import opening
    from headway.controller.store import copying
    from headway.controller.store.database import Database
    from headway.controller.store.locations import open_database

    url = _read(given)
    opening.claim_host(home)
    with closing(open_database(url)) as target:
        copying.check_empty(target)
        stop_controller()
        os.makedirs(home.controller, exist_ok=True)
        if not pidlock.acquire(home.controller):
            hint = "Stop whatever restarts it, such as systemd, and try again."
            raise Refused("The controller has come back.", hint, "already-running")
        try:
            with closing(Database(home.store)) as source, target.transaction():
                copying.copy_tables(source, target)
            remember(home, url)
            os.replace(home.store, f"{home.store}.migrated")
        finally:
            pidlock.holder(home.controller)  # asking lets go of the lock
    return target.name
