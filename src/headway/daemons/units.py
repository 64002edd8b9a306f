"""systemd's units for the daemons that a home has on this host.

Jobs live in the cgroup of a unit of their own, which the agent moves into. In the agent's unit they
would keep it from restarting: systemd before 254 puts a new process in the unit's top cgroup, and
the kernel refuses that while cgroups beneath it have a memory limit.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from headway.agent import cgroups
from headway.daemons import processes
from headway.model.errors import HeadwayError, NotFound, Refused
from headway.protocol.home import Home

_MARK = (
    "# Written by `headway service install`, which replaces it. Change it with `systemctl edit`."
)


def directory(of_user: bool) -> Path:
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(settings, "systemd/user") if of_user else Path("/etc/systemd/system")


def texts(home: Home, of_user: bool) -> dict[str, str]:
    """Each unit by its name, in the order in which they start."""
    nodes, has_controller = home.node_names(), os.path.exists(home.controller)
    if not (nodes or has_controller):
        hint = "Run `headway up` or `headway join` first."
        raise NotFound(f"Nothing has been set up in {home.path} on this host.", hint, "not-set-up")
    if "PGPASSWORD" in os.environ and os.path.exists(home.store_url):
        hint = "Put the password in ~/.pgpass, and unset the variable."
        raise Refused(
            "PGPASSWORD cannot go into a unit, which all can read.", hint, "password-exposed"
        )
    units = {}
    if has_controller:
        units["headway-controller.service"] = _daemon(home, of_user, "controller", ["controller"])
    for node in nodes:
        jobs = f"headway-jobs-{node}.service"
        units[jobs] = _of_jobs(node)
        units[f"headway-agent-{node}.service"] = _daemon(
            home,
            of_user,
            f"agent of {node}",
            ["agent", f"--name={node}", f"--jobs-unit={jobs}"],
            unit=[f"BindsTo={jobs}", f"After={jobs} headway-controller.service"],
            # Jobs outlive the agent and inherit its limits. MPI locks memory for the network.
            service=["KillMode=process", "LimitMEMLOCK=infinity"],
        )
    return units


def _daemon(
    home: Home,
    of_user: bool,
    title: str,
    words: list[str],
    unit: list[str] | None = None,
    service: list[str] | None = None,
) -> str:
    passed = ("PG",) if words == ["controller"] else ()
    variables = processes.kept_environment(passed) | {"HEADWAY_HOME": home.path}
    variables.pop("PGPASSWORD", None)
    command = " ".join(map(_quoted, [sys.executable, "-P", "-m", "headway", *words]))
    network = ["Wants=network-online.target", "After=network-online.target remote-fs.target"]
    return _text(
        [f"Description=Headway {title}", *([] if of_user else network), *(unit or ())],
        [
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
            f"ExecStart={command.replace('$', '$$')}",
            *("Restart=on-failure", "RestartSec=2", "LimitNOFILE=131072", "TasksMax=infinity"),
            *(service or ()),
        ],
        "default.target" if of_user else "multi-user.target",
    )


def _of_jobs(node: str) -> str:
    return _text(
        [f"Description=Headway jobs on {node}; stopping this kills them"],
        ["Type=exec", "ExecStart=/bin/sleep infinity", "Delegate=yes", "TasksMax=infinity"],
    )


def _text(unit: list[str], service: list[str], target: str = "") -> str:
    install = ["", "[Install]", f"WantedBy={target}"] if target else []
    return "\n".join([_MARK, "[Unit]", *unit, "", "[Service]", *service, *install, ""])


def _quoted(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(special, escaped)
    return f'"{word}"'


def installed(of_user: bool) -> dict[str, str]:
    """Those that were written here before."""
    found = {path.name: path.read_text() for path in directory(of_user).glob("headway-*.service")}
    return {name: text for name, text in sorted(found.items()) if text.startswith(_MARK)}


def belongs_to(home: Home, text: str) -> bool:
    return "HEADWAY_HOME=" not in text or _quoted(f"HEADWAY_HOME={home.path}") in text


def systemctl(of_user: bool, *words: str) -> None:
    command = ["systemctl", *["--user"] * of_user, "--quiet", *words]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except FileNotFoundError:
        raise Refused("This machine has no systemd.", "Use `headway up`.", "no-systemd") from None
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise HeadwayError(f"`{' '.join(command)}` failed: {said}", code="systemctl-failed")


def enter(jobs_unit: str) -> None:
    """Move this process into that unit's cgroup. Without cgroup v2 it stays, and so do its jobs."""
    if own := cgroups.own():
        with contextlib.suppress(OSError):
            cgroups.move_in(f"{os.path.dirname(own)}/{jobs_unit}")
