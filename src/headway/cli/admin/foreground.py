"""`controller` and `agent`: the daemons, in the foreground."""

import os

import click

from headway.daemons import processes
from headway.model.errors import Refused
from headway.protocol import daemon_log
from headway.protocol.home import Home


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Let other machines join at this address.")
@click.option(
    "--shared", is_flag=True, help="Serve every user; needs root, which it then gives up."
)
@click.option("--store", metavar="URL", help="Keep the state in PostgreSQL, or stand by there.")
def controller(listen: str | None, shared: bool, store: str | None) -> None:
    """Run the controller in the foreground, as for systemd.

    Options that are left out are those that `headway up` was last given.
    """
    processes.collect_seldom()
    from headway.controller.main import serve
    from headway.daemons import privileges, store_url
    from headway.daemons.configuration import read_config

    home = Home()
    options = processes.remembered(home)
    shared = shared or options.get("shared", False)
    os.umask(0o022)
    os.makedirs(home.path, mode=0o700, exist_ok=True)
    config = read_config(home.config) if os.path.exists(home.config) else None
    if shared:
        privileges.check_safe(home)
    if store:
        store_url.remember(home, store_url.checked(home, store, lasting=True))
    url = home.store_location() if os.path.exists(home.store_url) else None
    if shared:
        privileges.become_controller(home)
    daemon_log.set_up()
    serve(home, options.get("listen") if listen is None else listen, shared, config, url)


@click.command()
@click.option("--name", metavar="NAME", help="Which node, if this host has several.")
@click.option("--jobs-unit", metavar="UNIT", help="Keep jobs in the cgroup of this systemd unit.")
def agent(name: str | None, jobs_unit: str | None) -> None:
    """Run a node's agent in the foreground, as for systemd.

    The node is one that `headway join` or `headway up` has set up. Beside a controller that has no
    node yet, this makes one.
    """
    from headway.agent.daemon import serve
    from headway.cli import output
    from headway.daemons import local_nodes, units

    home = Home()
    names = home.node_names()
    if not names and os.path.exists(home.controller):
        options = processes.remembered(home) | ({"name": name} if name else {})
        names = local_nodes.set_up(home, output.connection(), options)
    if name not in names and (name or len(names) != 1):
        hint = (
            f"Name one with --name: {', '.join(names)}." if names else "Run `headway join` first."
        )
        raise Refused(f"{home.path} has no one such node on this host.", hint, "unknown-node")
    daemon_log.set_up()
    if jobs_unit:
        units.enter(jobs_unit)
    serve(home, name or names[0])
