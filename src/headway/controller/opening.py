"""Before a controller serves: is this store its own, and which epoch begins?"""

import os
import secrets
import time

import zmq

from headway.controller.store.records import Settings
from headway.controller.store.store import Batch, Store
from headway.model.errors import Refused
from headway.model.nodes import Node
from headway.protocol.home import Home, host_name


def begin_epoch(
    store: Store, home: Home, owner: str, shared: bool, epoch: int | None = None
) -> Settings:
    """Make the cluster if it is new, and begin the given epoch, or else the next."""
    settings = store.records("cluster", Settings).get("settings")
    if settings is None:
        public, secret = zmq.curve_keypair()
        settings = Settings(
            owner=owner,
            shared=shared,
            public_key=public.decode(),
            secret_key=secret.decode(),
            local_endpoint=f"ipc://@headway-{secrets.token_hex(12)}",
        )
    check_kind(home, settings, owner, shared)
    settings.epoch = epoch or settings.epoch + 1
    batch = Batch(records={("cluster", "settings"): settings})
    # Nodes that came from a SQLite store may now be cut off from their controller like any other.
    for name, node in store.records("node", Node).items() if store.database.replicated else ():
        if node.local:
            node.local = False
            batch.records["node", name] = node
    store.commit(batch, time.time())
    return settings


def check_kind(home: Home, settings: Settings, owner: str, shared: bool) -> None:
    if settings.owner != owner or settings.shared != shared:
        kind = (
            "a shared cluster" if settings.shared else f"the personal cluster of {settings.owner}"
        )
        hint = "Start it as what it is, or set HEADWAY_HOME to another directory."
        raise Refused(f"{home.path} holds {kind}.", hint, "wrong-kind")


def claim_host(home: Home) -> None:
    """SQLite's locks do not hold between hosts, so a store stays with the one that made it."""
    marker = f"{os.path.dirname(home.store)}/host"
    os.makedirs(os.path.dirname(marker), mode=0o700, exist_ok=True)
    with open(marker, "a+") as file:
        file.seek(0)
        if not (host := file.read().strip()):
            file.write(host_name() + "\n")
        elif host != host_name():
            raise Refused(
                f"The controller of {home.path} belongs on {host}, and this is {host_name()}.",
                f"Join this machine with `headway invite` there; or, if that host is gone for good "
                f"or has been renamed, delete {marker}.",
                "wrong-host",
            )
