"""A controller on PostgreSQL: it stands by, leads when its turn comes, and stands by again."""

import asyncio
import logging
from contextlib import closing

from headway.controller import opening
from headway.controller.daemon import Controller, Duties, on_stop
from headway.controller.failover.leadership import Leadership
from headway.controller.failover.standby import Standby
from headway.controller.store.database import Database
from headway.controller.store.postgres import Postgres, StoreAway
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.controller.transport.listening import Port
from headway.protocol.home import Home, host_name

log = logging.getLogger(__name__)


def serve(database: Database, duties: Duties) -> None:
    assert isinstance(database, Postgres)
    store = Store(database)
    if settings := store.records("cluster", Settings).get("settings"):
        opening.check_kind(duties.home, settings, duties.owner, duties.shared)
    # Held throughout, so that the address is known and ours before our turn comes.
    with closing(Port(_address(database, duties.home, duties.listen))) as port:
        leadership = Leadership(Postgres(database.url), duties.home, port.endpoint)
        leadership.start()
        try:
            asyncio.run(_alternate(store, leadership, duties._replace(listen=port.address)))
        finally:
            leadership.resign()


def _address(database: Postgres, home: Home, listen: str | None) -> str:
    """Agents must be able to move between controllers, so even local ones use the network."""
    host, _, port = (listen or "127.0.0.1:0").rpartition(":")
    for each in database.controllers():
        if port == "0" and (each["host"], each["home"]) == (host_name(), home.path):
            return f"{host}:{each['address'].rpartition(':')[2]}"  # where its agents will look
    return listen or "127.0.0.1:0"


async def _alternate(store: Store, leadership: Leadership, duties: Duties) -> None:
    assert isinstance(store.database, Postgres)
    stopped = asyncio.Event()
    while not stopped.is_set():
        on_stop(stopped.set)
        if (epoch := leadership.epoch()) is None:
            log.info("The controller stands by.")
            duties = duties._replace(config=None)  # by our turn the file may be out of date
            await Standby(leadership).run(duties.home.controller, stopped)
            continue
        store.database.close()
        store.database.epoch = epoch
        try:
            settings = opening.begin_epoch(store, duties.home, duties.owner, duties.shared, epoch)
            controller = Controller(store, settings, duties, leadership)
        except StoreAway as error:
            log.error("%s", error)
            await asyncio.sleep(0.5)
            continue
        await controller.run()
        if not controller.deposed or controller.told_to_stop:
            return
        log.warning("The leadership of epoch %d has lapsed.", epoch)
        duties = duties._replace(config=None)
        del controller
