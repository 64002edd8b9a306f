"""`invite` and `join`."""

import sys
from getpass import getpass

import click

from headway.cli import output
from headway.cli.admin.up import announce, cpus_option, gpus_option, home_for, memory_option
from headway.client import options
from headway.client.handles import clock_text
from headway.compat import launchers
from headway.daemons import privileges, processes, startup
from headway.model import hostlist, limits
from headway.model.errors import Refused
from headway.protocol import pidlock
from headway.protocol.home import host_name


@click.command()
@click.option("--expires", metavar="TIME", default="1h", help="How long it lasts. Default: 1h.")
@click.option("--user", metavar="NAME", help="On a shared cluster: only this user's machine.")
@click.option(
    "--uses",
    metavar="N",
    type=click.IntRange(1, limits.HOSTS),
    default=1,
    help="How many machines it admits. Default: 1.",
)
def invite(expires: str, user: str | None, uses: int) -> None:
    """Print the line with which another machine joins."""
    seconds = options.seconds(expires)
    made = output.connection().ask("invite", seconds=seconds, user=user, uses=uses)
    # `echo` is built into the shell, so the token is no process's argument.
    print(f"echo {made['token']} | headway join -")
    where = "one machine" if uses == 1 else f"up to {uses:,} machines"
    output.tell(f"Run that on {where} before {clock_text(made['expires_at'])}. Keep it secret.")


@click.command()
@click.argument("token", default="-")
@click.option("--name", metavar="NAME", help="Default: this host's name.")
@cpus_option
@memory_option
@gpus_option
def join(
    token: str, name: str | None, cpus: int | None, memory: str | None, gpus: int | None
) -> None:
    """Make this machine a node, and start its agent.

    TOKEN comes from `headway invite`. Without it, or as -, it is read from standard input or asked
    for, which keeps it out of the list of processes. With --cpus 0 the node only passes commands
    on, as a login node does.
    """
    from headway.agent.link.enrol import enrol
    from headway.protocol import invitation

    if token == "-":
        token = invitation.token_in(getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read())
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
