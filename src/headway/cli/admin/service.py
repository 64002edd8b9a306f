"""`service`."""

import os
import subprocess

import click

from headway.cli import output
from headway.daemons import processes, startup, units
from headway.model.errors import Refused, Unreachable
from headway.protocol import pidlock
from headway.protocol.home import Home

_user_option = click.option(
    "--user",
    "of_user",
    is_flag=True,
    help="Under your own systemd. The default unless you are root.",
)


@click.group()
def service() -> None:
    """Have systemd run this host's daemons."""


@service.command()
@_user_option
@click.option("--dry-run", is_flag=True, help="Print the units, and change nothing.")
def install(of_user: bool, dry_run: bool) -> None:
    """Write, enable and start units for what `up` or `join` has set up. Running jobs go on."""
    home, of_user = Home(), of_user or os.geteuid() != 0
    texts, folder = units.texts(home, of_user), units.directory(of_user)
    if dry_run:
        print("\n".join(f"# {folder / name}\n{text}" for name, text in texts.items()), end="")
        return
    units.systemctl(of_user, "daemon-reload")  # so as to fail before anything has changed
    before = _of_home(home, of_user)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    _retire(of_user, [name for name in before if name not in texts])
    daemons = [name for name, text in texts.items() if "[Install]" in text]
    directories = [home.node(name) for name in home.node_names()]
    with processes.one_at_a_time(home):
        startup.stop_controller(home)
        processes.stop(directories)
        units.systemctl(of_user, "enable", *daemons)
        units.systemctl(of_user, "restart", *daemons)

        def answer() -> bool:
            return all(startup.status(home, via) for via in directories or [home.controller])

        if not processes.wait_until(answer, [], processes.START_SECONDS):
            hint = f"See `journalctl{' --user' * of_user} -u 'headway-*'`."
            raise Unreachable("The daemons do not answer.", hint)
    output.tell(f"systemd runs {', '.join(daemons)}.")
    if of_user and not _lingers():
        output.tell("They stop when you log out, until root runs `loginctl enable-linger` for you.")


@service.command()
@_user_option
def remove(of_user: bool) -> None:
    """Stop the daemons and delete their units. Running jobs go on."""
    home, of_user = Home(), of_user or os.geteuid() != 0
    names = list(_of_home(home, of_user))
    if names and pidlock.holder(home.controller):
        startup.stop_controller(home)
    _retire(of_user, names)
    output.tell("Removed. `headway up` starts the daemons." if names else "No units are installed.")


def _of_home(home: Home, of_user: bool) -> dict[str, str]:
    found = units.installed(of_user)
    for name, text in found.items():
        if not units.belongs_to(home, text):
            hint = "Run `headway service remove` with that HEADWAY_HOME first."
            raise Refused(f"{name} serves another home.", hint, "other-home")
    return found


def _retire(of_user: bool, names: list[str]) -> None:
    """A unit that holds jobs is left running, since stopping it would kill them."""
    if daemons := [name for name in names if not name.startswith("headway-jobs-")]:
        units.systemctl(of_user, "disable", "--now", *daemons)
    for name in names:
        (units.directory(of_user) / name).unlink()
    units.systemctl(of_user, "daemon-reload")


def _lingers() -> bool:
    """Ask that this user's systemd outlive their logins."""
    try:
        command = ["loginctl", "--no-ask-password", "enable-linger"]
        return not subprocess.run(command, capture_output=True).returncode
    except FileNotFoundError:
        return False
