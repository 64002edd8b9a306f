"""What a job runs, where its streams go, and the variables that it sees."""

from __future__ import annotations

import os
import re

from headway.client import payloads
from headway.compat import login
from headway.compat.gridengine.requests.request import Request
from headway.compat.gridengine.requests.shaping import NOTICE_SECONDS
from headway.compat.gridengine.site import Site
from headway.compat.inheritance import inherited
from headway.model.errors import Invalid
from headway.model.templates import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts

SIGKILL, _SIGUSR2 = 9, 12
ARC = "headway"  # as in `launchers`, which is slow to import
TASK_VARIABLES = ("SGE_TASK_ID", "SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE")
DEFAULT_PATH = "{home}/bin:/usr/local/bin:/usr/bin:/bin"
# Templates for the variables of every job and of every task in one.
OF_THE_HOST = {
    **{"JOB_ID": "{id}", "QUEUE": "{partition}", "HOSTNAME": "{node}", "TMP": "{tmpdir}"},
    **dict.fromkeys(("JOB_NAME", "REQUEST", "REQNAME"), "{name}"),
    **{"NSLOTS": "{job_size}", "NHOSTS": "{job_node_count}", "NQUEUES": "{job_node_count}"},
    **{"ENVIRONMENT": "BATCH", "RESTARTED": "{restarted}", "ARC": ARC, "SGE_ARCH": ARC},
    **{"SGE_ROOT": "{home}/sge", "SGE_CELL": "default", "SGE_BINARY_PATH": "{home}/bin"},
    "SGE_JOB_SPOOL_DIR": "{files}",
}
_PSEUDO = {"JOB_ID": "{id}", "JOB_NAME": "{name}", "HOSTNAME": "{node}", "TASK_ID": "{index}"}


def of_the_submitter(request: Request) -> dict[str, str]:
    """The values of the `SGE_O_` variables, by the rest of their names."""
    names = ("HOME", "LOGNAME", "PATH", "SHELL", "TZ", "MAIL", "TERM")
    found = {name: os.environ[name] for name in names if name in os.environ}
    return found | {"WORKDIR": request.here, "HOST": os.uname().nodename}


def passed_on(request: Request, everything: dict[str, str]) -> dict[str, str]:
    """What `-V`, `-v` and `-display` give the job."""
    variables = everything if "V" in request.given else {}
    for name, value in request.entries("v").items():
        variables[name] = os.environ.get(name, "") if value is None else value
    if "display" in request.given:
        variables["DISPLAY"] = request.given["display"]
    for name in ("HOME", "USER", "LOGNAME"):  # the node takes them from its user database
        variables.pop(name, None)
    return variables


def command_line(request: Request, shell: str, words: list[str]) -> list[str]:
    if "noshell" in request.given or not (request.interactive or request.says("shell", True)):
        return words
    if wrapper := request.interactive and os.environ.get("QRSH_WRAPPER"):
        return [wrapper, *words]
    return [shell, "-c", " ".join(words)]


class Program:
    """`fields` is the native program, whose blobs are in `blobs`."""

    def __init__(self, request: Request, site: Site, parallel_environment: str) -> None:
        self._request, self._site = request, site
        self.blobs = payloads.Blobs()
        notify = "notify" in request.given
        self.fields: drafts.Program = {
            "directory": request.directory,
            "runs": "once",
            "append": True,
            "umask": payloads.current_umask(),
            "stop_signal": _SIGUSR2 if notify else SIGKILL,
            "grace": NOTICE_SECONDS if notify else 0,
        }
        chosen = request.at_home(self._for_any_host("S"))
        self._shell = chosen or (request.interactive and request.account.pw_shell) or "/bin/sh"
        if request.script is not None:
            script = _run_by(chosen, request.script) if chosen else request.script
            self.fields["script"] = self.blobs.key(script)
            self.fields["interpreter"] = login.interpreter_for(script)
            self.command = request.words[1:]
        elif request.words:
            self.command = command_line(request, self._shell, request.words)
        else:
            self.command = [self._shell, "-l"]
        if request.interactive:
            self.fields["streams"] = True
        else:
            self.fields |= self._streams()
        self._set_variables(parallel_environment)

    def _streams(self) -> drafts.Program:
        streams: drafts.Program = {
            "output": self._output("o"),
            "input": self._template(self._for_any_host("i")),
        }
        return streams if self._request.says("j") else streams | {"error": self._output("e")}

    def _output(self, key: str) -> str:
        request, path = self._request, self._for_any_host(key)
        default = f"{{name}}.{key}{{id}}{'.{index}' if request.tasks else ''}"
        if not path:
            return default
        known = request.at_home(path).replace("$JOB_NAME", request.name)
        if path.endswith("/") or os.path.isdir(os.path.join(request.directory, known)):
            return os.path.join(self._template(path), default)
        return self._template(path)

    def _template(self, path: str) -> str:
        fields = _PSEUDO if self._request.tasks else _PSEUDO | {"TASK_ID": "0"}
        text = literal(self._request.at_home(path))
        return re.sub(rf"\$({'|'.join(fields)})", lambda found: fields[found[1]], text)

    def _for_any_host(self, key: str) -> str:
        """The one path to use of `[[host]:]path,...`."""
        by_host: dict[str, str] = {}
        for entry in filter(None, self._request.given.get(key).split(",")):
            host, colon, path = entry.partition(":")
            if not colon or "/" in host:
                host, path = "", entry
            if host in by_host:
                raise Invalid("ERROR! two files are specified for the same host")
            if host not in ("", "localhost", os.uname().nodename) and host not in self._site.hosts:
                raise Invalid(f'can\'t resolve hostname "{host[:60]}"', "(put : before the path)")
            by_host[host] = path
        path = by_host.get("") or next(iter(by_host.values()), "")
        if by_host.keys() - {""} and set(by_host.values()) != {by_host.get("")}:
            raise Invalid(f"denied: -{key} cannot differ by host; use $HOSTNAME in one path")
        return path

    def _set_variables(self, parallel_environment: str) -> None:
        request, source = self._request, self.fields.get("input")
        variables = passed_on(request, inherited())
        for name in ("PE", "PE_HOSTFILE"):
            variables.pop(name, None)
        variables |= {f"SGE_O_{name}": value for name, value in of_the_submitter(request).items()}
        variables |= {"SHELL": self._shell, "SGE_CWD_PATH": request.directory}
        variables["SGE_ACCOUNT"] = request.given.get("A", "sge")
        if request.interactive and "TERM" in os.environ:
            variables.setdefault("TERM", os.environ["TERM"])
        filled = OF_THE_HOST | ({} if "PATH" in variables else {"PATH": DEFAULT_PATH})
        tasks = ["{index}", *map(str, request.tasks)] if request.tasks else ["undefined"] * 4
        filled |= zip(TASK_VARIABLES, tasks, strict=True)
        filled["JOB_SCRIPT"] = "{script}" if request.script else literal(request.file)
        filled["SGE_STDIN_PATH"] = os.path.join(literal(request.directory), source or "/dev/null")
        filled["SGE_STDOUT_PATH"] = "/dev/null" if request.interactive else "{output}"
        filled["SGE_STDERR_PATH"] = "/dev/null" if request.interactive else "{error}"
        templates = {"variables": filled}
        if parallel_environment:
            filled |= {"PE": literal(parallel_environment), "PE_HOSTFILE": "{files}/pe_hostfile"}
            templates["files"] = {"pe_hostfile": "{node} {node_procs} {partition}@{node} UNDEFINED"}
        self.fields["environment"] = self.blobs.key(payloads.pack_environment(variables))
        self.fields["templates"] = self.blobs.key(payloads.pack_templates(templates))


def _run_by(shell: str, script: bytes) -> bytes:
    """A `#!` line is replaced, so that the other lines keep their numbers."""
    rest = script.partition(b"\n")[2] if script.startswith(b"#!") else script
    return b"#!" + os.fsencode(shell) + b"\n" + rest
