"""`invite` and `join`."""

import sys

import click

from headway.cli import output
from headway.cli.admin.up import announce, cpus_option, gpus_option, home_for, memory_option
from headway.client import options
from headway.client.handles import clock_text
from headway.compat import launchers
from headway.daemons import privileges, processes, startup
from headway.model import hostlist
from headway.model.errors import Refused
from headway.protocol import pidlock
from headway.protocol.home import host_name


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
@cpus_option
@memory_option
@gpus_option
def join(
    token: str, name: str | None, cpus: int | None, memory: str | None, gpus: int | None
) -> None:
    """Make this machine a node, and start its agent.

    TOKEN comes from `headway invite`; - reads it from standard input, which keeps it out of the
    list of processes. With --cpus 0 the node only passes commands on, as a login node does.
    """
    from headway.agent.link.enrol import enrol
    from headway.protocol import invitation

    token = sys.stdin.read().split("headway join")[-1] if token == "-" else token
    shared = invitation.read(token).shared
    home = home_for(shared)
    name = hostlist.check_name(name or host_name())
    size = None if memory is None else options.size(memory)
    if shared:
        privileges.check_safe(home)
    with processes.one_at_a_time(home, shared):
        if pidlock.holder(home.node(name)):
            hint = "Choose another --name, or stop it with `headway down`."
            raise Refused(f"Node {name} is already running in {home.path}.", hint, "node-exists")
        enrol(home, token, name, cpus, size, gpus)
        launchers.install(home)
        startup.start_agents(home, local=[], joined=[name])
    announce(home, [name])
