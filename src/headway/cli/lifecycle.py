"""`up`, `down`, `migrate`, `status`, `invite` and `join`."""

import os
import sys
from typing import Any

import click

from headway.cli import borrowing, daemons, output, sharing, startup, storing
from headway.client import options
from headway.client.handles import clock_text
from headway.client.wire import Connection
from headway.compat import launchers
from headway.model import hostlist
from headway.model.errors import HeadwayError, Refused
from headway.model.text import counted
from headway.protocol import pidlock
from headway.protocol.home import SYSTEM_HOME, Home, host_name

_CANCEL_SECONDS = 60.0

_cpus = click.option("--cpus", metavar="N", type=click.IntRange(0, 10**6), help="Default: all.")
_memory = click.option("--memory", metavar="SIZE", help="Default: all.")
_gpus = click.option("--gpus", metavar="N", type=click.IntRange(0, 1024), help="Default: all.")


@click.command()
@click.option("--nodes", metavar="N", type=click.IntRange(0, 256), help="Run nodes n1 to nN here.")
@click.option("--name", metavar="NAME", help="Of the node; with --nodes, in place of the n.")
@_cpus
@_memory
@_gpus
@click.option("--store", metavar="URL", help="Keep the state in PostgreSQL; - reads the URL.")
@click.option("--listen", metavar="HOST:PORT", help="Let other machines join; '' to stop that.")
@click.option("--shared", is_flag=True, default=None, help="Serve every user; needs root.")
def up(memory: str | None, store: str | None, **given: Any) -> None:
    """Start whichever daemons are not running, and return when jobs can run.

    By default there is one node, with this machine's hardware. Options are remembered, and
    headway.toml is applied. On a --store that has a leader, the controller stands by.
    """
    given["memory"] = None if memory is None else options.size(memory)
    home = _home(shared=given["shared"])
    names = startup.bring_up(
        home, {key: value for key, value in given.items() if value is not None}, store
    )
    _announce(home, names)


def _home(shared: bool) -> Home:
    return Home(SYSTEM_HOME if shared and not os.environ.get("HEADWAY_HOME") else None)


def _announce(home: Home, names: list[str]) -> None:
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
    if borrowing.holding(home) and not pidlock.holder(home.controller):
        startup.bring_up(home, {})  # it knows which allocations there are
    providers = borrowing.directories(home)
    if not any(map(pidlock.holder, (home.controller, *directories, *providers))):
        output.tell(f"Nothing is running in {home.path}.")
        return
    with daemons.one_at_a_time(home):
        if providers and startup.has_successor(home):
            borrowing.hand_over(home)
            failed = []
        else:
            failed = borrowing.close(home)
        startup.stop_controller(home)
        daemons.stop(directories)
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

    if not daemons.wait_until(lambda: not running(), [], _CANCEL_SECONDS):
        output.tell(f"Jobs on {hostlist.fold(running())} have not ended yet.")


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
        if not daemons.remembered(home).get("listen"):
            borrowing.close(home)
        startup.stop_controller(home)

    with daemons.one_at_a_time(home):
        was_up = pidlock.holder(home.controller)
        try:
            name = storing.move(home, url, stop)
        except HeadwayError as error:
            failure: HeadwayError | None = error
        else:
            failure = None
            output.tell(f"The state is now in {name}.")
    if was_up:
        startup.bring_up(home, {})
    if failure:
        raise failure


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show the daemons on this host."""
    home = Home()
    state = startup.status(home) or {}
    controllers = state.get("controllers", [])
    controller = {
        "role": next((c["role"] for c in controllers if startup.is_here(home, c)), None),
        "pid": pidlock.holder(home.controller),
        "answers": bool(state),
        **{key: state.get(key) for key in ("version", "epoch", "shared", "listen")},
    }
    agents = [{"name": name, "pid": pidlock.holder(home.node(name))} for name in home.node_names()]
    jobs = {key: state[key] for key in ("running", "pending") if state}
    if as_json:
        output.print_json(
            {
                "home": home.path,
                "controller": controller,
                "controllers": controllers,
                "agents": agents,
                "jobs": jobs,
                "providers": state.get("providers", []),
            }
        )
        return
    absent = "on another host" if state else "not running"
    output.print_fields(
        [
            ("Home", home.path),
            ("Controller", f"pid {controller['pid']}" if controller["pid"] else absent),
            ("Listening", "" if controllers else ", ".join(state.get("listen", ()))),
            *(
                (each["role"].capitalize(), f"{each['host']}:{each['home']} at {each['address']}")
                for each in controllers
            ),
            *(
                (f"Agent {a['name']}", f"pid {a['pid']}" if a["pid"] else "not running")
                for a in agents
            ),
            *borrowing.fields(state.get("providers", [])),
            ("Jobs", ", ".join(f"{count:,} {name}" for name, count in jobs.items())),
        ]
    )


@click.command()
@click.option("--expires", metavar="TIME", default="1h", help="How long it lasts. Default: 1h.")
@click.option("--user", metavar="NAME", help="On a shared cluster: only this user's machine.")
def invite(expires: str, user: str | None) -> None:
    """Print the line with which other machines join."""
    made = output.connection().ask("invite", seconds=options.seconds(expires), user=user)
    print(f"headway join {made['token']}")
    output.tell(
        f"Run that on each machine before {clock_text(made['expires_at'])}. Keep it secret."
    )


@click.command()
@click.argument("token")
@click.option("--name", metavar="NAME", help="Default: this host's name.")
@_cpus
@_memory
@_gpus
def join(
    token: str, name: str | None, cpus: int | None, memory: str | None, gpus: int | None
) -> None:
    """Make this machine a node, and start its agent.

    TOKEN comes from `headway invite`; - reads it from standard input, which keeps it out of the
    list of processes. With --cpus 0 the node only passes commands on, as a login node does.
    """
    from headway.agent.enrol import enrol
    from headway.protocol import invitation

    token = sys.stdin.read().split("headway join")[-1] if token == "-" else token
    shared = invitation.read(token).shared
    home = _home(shared)
    name = hostlist.check_name(name or host_name())
    size = None if memory is None else options.size(memory)
    if shared:
        sharing.check_safe(home)
    with daemons.one_at_a_time(home, shared):
        if pidlock.holder(home.node(name)):
            hint = "Choose another --name, or stop it with `headway down`."
            raise Refused(f"Node {name} is already running in {home.path}.", hint, "node-exists")
        enrol(home, token, name, cpus, size, gpus)
        launchers.install(home)
        startup.start_agents(home, local=[], joined=[name])
    _announce(home, [name])
