"""`migrate`."""

import os

import click

from headway.cli import output
from headway.daemons import processes, provider_daemons, startup, store_url
from headway.model.errors import HeadwayError, Refused
from headway.protocol import pidlock
from headway.protocol.home import Home


@click.command()
@click.argument("url")
def migrate(url: str) -> None:
    """Move this cluster's state from SQLite to an empty PostgreSQL database.

    Running jobs go on. A URL of - is read from standard input, which keeps a password out of the
    list of processes.
    """
    home = Home()
    if not os.path.exists(home.store) or os.path.exists(home.store_url):
        raise Refused(f"{home.path} holds no SQLite store.", code="no-store")

    def stop() -> None:
        # Nodes that came in by the local socket would not find the controller again.
        if not processes.remembered(home).get("listen"):
            provider_daemons.close(home)
        startup.stop_controller(home)

    with processes.one_at_a_time(home):
        was_up = pidlock.holder(home.controller)
        try:
            name = store_url.move(home, url, stop)
        except HeadwayError as error:
            failure: HeadwayError | None = error
        else:
            failure = None
            output.tell(f"The state is now in {name}.")
    if was_up:
        startup.bring_up(home, {})
    if failure:
        raise failure
