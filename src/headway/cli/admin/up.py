"""`up` and `down`."""

import os
from typing import Any

import click

from headway.cli import output
from headway.client import options
from headway.client.wire import Connection
from headway.daemons import processes, provider_daemons, startup
from headway.model import hostlist
from headway.model.errors import HeadwayError
from headway.model.text import counted
from headway.protocol import pidlock
from headway.protocol.home import SYSTEM_HOME, Home

_CANCEL_SECONDS = 60.0

cpus_option = click.option(
    "--cpus", metavar="N", type=click.IntRange(0, 10**6), help="Default: all."
)
memory_option = click.option("--memory", metavar="SIZE", help="Default: all.")
gpus_option = click.option(
    "--gpus", metavar="N", type=click.IntRange(0, 1024), help="Default: all."
)


@click.command()
@click.option("--nodes", metavar="N", type=click.IntRange(0, 256), help="Run nodes n1 to nN here.")
@click.option("--name", metavar="NAME", help="Of the node; with --nodes, in place of the n.")
@cpus_option
@memory_option
@gpus_option
@click.option("--store", metavar="URL", help="Keep the state in PostgreSQL; - reads the URL.")
@click.option("--listen", metavar="HOST:PORT", help="Let other machines join; '' to stop that.")
@click.option("--shared", is_flag=True, default=None, help="Serve every user; needs root.")
def up(memory: str | None, store: str | None, **given: Any) -> None:
    """Start whichever daemons are not running, and return when jobs can run.

    By default there is one node, with this machine's hardware. Options are remembered, and
    headway.toml is applied. On a --store that has a leader, the controller stands by.
    """
    given["memory"] = None if memory is None else options.size(memory)
    home = home_for(shared=given["shared"])
    names = startup.bring_up(
        home, {key: value for key, value in given.items() if value is not None}, store
    )
    announce(home, names)


def home_for(shared: bool) -> Home:
    return Home(SYSTEM_HOME if shared and not os.environ.get("HEADWAY_HOME") else None)


def announce(home: Home, names: list[str]) -> None:
    here = "no nodes on this host"
    if names:
        nodes = Connection(home).ask("nodes", names=names)["nodes"]
        here = f"{hostlist.fold(names)} with {counted(sum(each['cpus'] for each in nodes), 'CPU')}"
    output.tell(f"Up in {home.path}: {here}.")


@click.command()
@click.option("--cancel", is_flag=True, help="Cancel every job first.")
def down(cancel: bool) -> None:
    """Stop this host's daemons. Running jobs go on, unless --cancel.

    Providers give back their allocations, so the jobs in those are queued again.
    """
    home = Home()
    directories = [home.node(name) for name in home.node_names()]
    if cancel and (directories or os.path.exists(home.controller)):
        _cancel_all(home, directories)
    if provider_daemons.holding(home) and not pidlock.holder(home.controller):
        startup.bring_up(home, {})  # it knows which allocations there are
    providers = provider_daemons.directories(home)
    if not any(map(pidlock.holder, (home.controller, *directories, *providers))):
        output.tell(f"Nothing is running in {home.path}.")
        return
    with processes.one_at_a_time(home):
        if providers and startup.has_successor(home):
            provider_daemons.hand_over(home)
            failed = []
        else:
            failed = provider_daemons.close(home)
        startup.stop_controller(home)
        processes.stop(directories)
    if failed:
        message = f"Provider {os.path.basename(failed[0])} could not give everything back."
        hint = f"See {failed[0]}/log, and run `headway down` again."
        raise HeadwayError(message, hint, "allocations-left")


def _cancel_all(home: Home, agents: list[str]) -> None:
    """Where the cluster carries on without this host, only the jobs of its own nodes."""
    has_controller = os.path.exists(home.controller)
    if not all(map(pidlock.holder, [home.controller, *agents] if has_controller else agents)):
        startup.bring_up(home, {})  # only running daemons can end jobs
    is_last = has_controller and not startup.has_successor(home)
    connection, names = Connection(home), [] if is_last else home.node_names()
    if not (is_last or names):
        return
    connection.ask("cancel", select={"nodes": names}, reason="The cluster was taken down.")

    def running() -> list[str]:
        nodes = connection.ask("nodes", names=names)["nodes"]
        return [node["name"] for node in nodes if node["jobs"] and node["reachable"]]

    if not processes.wait_until(lambda: not running(), [], _CANCEL_SECONDS):
        output.tell(f"Jobs on {hostlist.fold(running())} have not ended yet.")
