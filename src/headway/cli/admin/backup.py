"""`backup` and `restore`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

import click

from headway.cli import output
from headway.daemons import processes, startup, store_url
from headway.model.errors import NotFound, Refused
from headway.model.text import counted
from headway.protocol import pidlock
from headway.protocol.home import Home

if TYPE_CHECKING:
    from headway.controller.state import PersistentState


@click.command()
@click.argument("file")
def backup(file: str) -> None:
    """Copy the cluster's state to a new FILE, without stopping anything.

    FILE holds the cluster's key and the jobs' environments, so keep it private.
    """
    from headway.controller import backups, opening

    home = Home()
    if not _has_store(home):
        hint = "Run this on the controller's machine, as the user who runs the controller."
        raise Refused(f"{home.path} holds no store that you can read.", hint, "no-store")
    if os.path.lexists(file):
        raise Refused(f"{file} exists already.", "Choose another name.", "file-exists")
    if not os.path.exists(home.store_url):
        opening.claim_host(home)
    backups.take(home.store_location(), file)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--store", metavar="URL", help="An empty PostgreSQL database; - reads the URL.")
@click.option("--force", is_flag=True, help="Replace the cluster that is here.")
def restore(file: str, store: str | None, force: bool) -> None:
    """Go back to the state in FILE, with its unfinished jobs held.

    Jobs that have started since are killed. A controller that was running is started again.
    """
    from headway.controller import backups

    home = Home()
    if _has_store(home) and not force:
        hint = "To replace it, and kill the jobs that the backup does not know, add --force."
        raise Refused(f"{home.path} holds a cluster.", hint, "has-store")
    if startup.has_successor(home):
        hint = "Run `headway down` on their machines first."
        raise Refused("Other controllers serve this cluster.", hint, "has-standby")
    if os.path.exists(home.store_url) and not store:
        hint = "Give an empty database with --store; the present one is left as it is."
        raise Refused(f"{home.path} keeps its state in PostgreSQL.", hint, "needs-store")
    url = store_url.checked(home, store) if store else None
    was_up = pidlock.holder(home.controller)
    try:
        with processes.one_at_a_time(home), backups.opened(file, home.store) as (state, draft):
            _check_kind(home, state, file)
            _install(home, state, draft, url)
            _prepare_local_nodes(home, state)
            if state.settings.shared:  # a new home has been made private
                os.chmod(home.path, 0o755)
            held = sum(job.array_id is None for job in state.cluster.jobs.values())
            output.tell(
                f"Restored, with {counted(held, 'job')} held. Any may have run since the backup, "
                "so look at each before `headway release`."
            )
    finally:
        if was_up and not pidlock.holder(home.controller):
            startup.bring_up(home, {})
    if not was_up:
        output.tell("Start it with `headway up` and the options that it had.")


def _has_store(home: Home) -> bool:
    return os.path.exists(home.store) or os.path.exists(home.store_url)


def _check_kind(home: Home, state: "PersistentState", file: str) -> None:
    """Refuse now what the controller would refuse once the store has been replaced."""
    from headway.protocol.local import user_name

    settings, options = state.settings, processes.remembered(home)
    kind = "a shared cluster" if settings.shared else f"the personal cluster of {settings.owner}"
    if settings.owner != user_name(os.geteuid()):
        raise Refused(f"{file} holds {kind}.", f"Restore it as {settings.owner}.", "wrong-kind")
    if options and options.get("shared", False) != settings.shared:
        hint = "Set HEADWAY_HOME to another directory."
        raise Refused(f"{file} holds {kind}, and {home.path} does not.", hint, "wrong-kind")


def _install(home: Home, state: "PersistentState", draft: str, url: str | None) -> None:
    from headway.controller import backups, opening
    from headway.controller.store import copying
    from headway.controller.store.locations import open_database

    with ExitStack() as stack:
        target = stack.enter_context(closing(open_database(url))) if url else None
        if target:
            copying.check_empty(target)
        else:
            opening.claim_host(home)
        stack.enter_context(_without_controller(home))
        backups.move_ahead(
            state, backups.highest_id(home.store_location()) if _has_store(home) else 0
        )
        if target and url:
            with target.transaction():
                copying.copy_tables(state.store.database, target)
            store_url.remember(home, url)
            return
        if os.path.exists(home.store):
            output.tell(f"The store that was here is kept as {backups.set_aside(home.store)}.")
        backups.put_in_place(draft, home.store)


@contextmanager
def _without_controller(home: Home) -> Iterator[None]:
    startup.stop_controller(home)
    os.makedirs(home.controller, exist_ok=True)
    if not pidlock.acquire(home.controller):
        hint = "Stop whatever restarts it, such as systemd, and try again."
        raise Refused("The controller has come back.", hint, "already-running")
    try:
        yield
    finally:
        pidlock.holder(home.controller)  # asking lets go of the lock


def _prepare_local_nodes(home: Home, state: "PersistentState") -> None:
    """`up` makes afresh those whose keys the backup lacks, and tells the rest of a new address."""
    from headway.agent import identity

    for name in home.node_names():
        try:
            node = identity.load(home.node(name))
        except NotFound:
            continue
        if node.local:
            processes.stop([home.node(name)])
            if node.public not in state.node_keys:
                shutil.rmtree(home.node(name))
