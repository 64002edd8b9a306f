"""What a cluster for all users needs of the machine: root, a safe installation, and an account."""

import os
import pwd
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import headway
from headway.model.errors import Refused
from headway.protocol import daemon_log
from headway.protocol.home import Home

ACCOUNT = "headway"  # the controller runs as this user


def check_safe(home: Home) -> None:
    """Root's daemons run this code, so whoever can change it, or the home, would be root."""
    if os.geteuid() != 0:
        hint = "Run this as root, or leave out --shared for a cluster of your own."
        raise Refused("Serving every user of the machine needs root.", hint, "not-root")
    code = {Path(headway.__file__).parent, Path(sys.executable), Path(sys.executable).resolve()}
    code |= {Path(entry) for entry in sys.path if entry and entry != os.path.dirname(sys.argv[0])}
    for top in sorted(code):
        for path in (*_above(top), *_below(top)):
            _check_only_roots(
                path, "the installation", "Install Headway as root, as in /opt/headway."
            )
    for path in (*_above(Path(home.path)), Path(home.config)):
        _check_only_roots(path, "the home", "Choose a HEADWAY_HOME that only root can write.")


def _above(path: Path) -> list[Path]:
    return [path, *path.parents, *path.resolve().parents]


def _below(top: Path) -> Iterator[Path]:
    for directory, inner, files in os.walk(top):
        yield from (Path(directory, name) for name in (*inner, *files))


def _check_only_roots(path: Path, part_of: str, hint: str) -> None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return
    # In a sticky directory such as /tmp, others cannot replace what is root's.
    group = stat.S_IWGRP if found.st_gid else 0
    writable = found.st_mode & (stat.S_IWOTH | group) and not found.st_mode & stat.S_ISVTX
    if found.st_uid != 0 or writable:
        message = f"Others than root can change {path}, which is part of {part_of}."
        raise Refused(message, hint, "unsafe-installation")


def become_controller(home: Home) -> None:
    """Give the controller its directories, and give up root for good."""
    try:
        account = pwd.getpwnam(ACCOUNT)
    except KeyError:
        options = ["--system", "--no-create-home", "--shell", "/usr/sbin/nologin", ACCOUNT]
        made = subprocess.run(["/usr/sbin/useradd", *options], capture_output=True, text=True)
        try:
            account = pwd.getpwnam(ACCOUNT)
        except KeyError:
            message = f"The account {ACCOUNT} could not be made: {made.stderr.strip()}"
            raise Refused(message, "Make it by hand.", "no-account") from None
    os.makedirs(home.host, exist_ok=True)
    os.chmod(home.path, 0o755)
    for directory, mode in ((os.path.dirname(home.store), 0o700), (home.controller, 0o755)):
        os.makedirs(directory, mode=mode, exist_ok=True)
        os.chown(directory, account.pw_uid, account.pw_gid, follow_symlinks=False)
    if os.environ.get(daemon_log.FILE_VARIABLE):  # root has opened it, and we are to rotate it
        os.fchown(sys.stderr.fileno(), account.pw_uid, account.pw_gid)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    for needed in (os.__file__, headway.__file__, home.controller):
        if not os.access(needed, os.R_OK):
            hint = "Keep Python, Headway and the home where every user can read them."
            raise Refused(f"The account {ACCOUNT} cannot read {needed}.", hint, "unreadable")
