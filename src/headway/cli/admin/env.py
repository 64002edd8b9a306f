"""`env`."""

import os
import shlex

import click

from headway.compat import launchers
from headway.protocol.home import Home


@click.command()
def env() -> None:
    """Print shell lines that put other schedulers' commands on PATH.

    Use it as: eval "$(headway env)"
    """
    home = Home()
    os.makedirs(home.path, mode=0o700, exist_ok=True)
    if os.stat(home.path).st_uid == os.geteuid() or not os.path.isdir(f"{home.path}/bin"):
        os.umask(0o022)
        launchers.install(home)
    print(f"export HEADWAY_HOME={shlex.quote(home.path)}")
    print(f"export SGE_ROOT={shlex.quote(launchers.sge_root(home))}")
    print(f'export PATH={shlex.quote(home.path + "/bin")}:"$PATH"')
