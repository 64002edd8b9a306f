"""Start a controller on its store, and run it until it is told to stop."""

import asyncio
import logging
import os
import resource
from contextlib import closing
from pathlib import Path

from headway.controller import opening
from headway.controller.daemon import Controller, Duties
from headway.controller.store.database import Database
from headway.controller.store.locations import open_database
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.model.errors import Refused
from headway.protocol import pidlock
from headway.protocol.home import Home
from headway.protocol.local import user_name

log = logging.getLogger(__name__)


def open_store(home: Home, owner: str, shared: bool) -> tuple[Store, Settings]:
    """The home's SQLite store, in a new epoch."""
    opening.claim_host(home)
    store = Store(Database(home.store))
    return store, opening.begin_epoch(store, home, owner, shared)


def serve(
    home: Home, listen: str | None, shared: bool, config: str | None, url: str | None = None
) -> None:
    """Run the controller until it is told to stop. `url` names a store in PostgreSQL."""
    os.makedirs(home.controller, exist_ok=True)
    if not pidlock.acquire(home.controller):
        raise Refused(f"A controller is already running in {home.path}.", code="already-running")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    duties = Duties(home, "root" if shared else user_name(os.geteuid()), shared, listen, config)
    Path(home.stop_mark).unlink(missing_ok=True)
    if url:
        with closing(open_database(url)) as database:
            # Only now is its extra known to be there.
            from headway.controller.failover import roles

            roles.serve(database, duties)
    else:
        store, settings = open_store(home, duties.owner, shared)

        async def run() -> None:
            await Controller(store, settings, duties, None).run()

        with closing(store.database):
            asyncio.run(run())
    Path(home.stop_mark).touch()
    log.info("The controller has stopped.")
