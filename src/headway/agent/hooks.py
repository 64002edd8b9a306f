"""Prolog, epilog and health check: shell commands of the site's, with a fixed environment."""

import json
import os

from headway.agent.messages import Setup, Work, ordinal
from headway.model import fields, templates
from headway.model.text import printable
from headway.model.units import format_duration
from headway.protocol.home import Home
from headway.protocol.link import Ended

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OUTPUT_BYTES = 400  # the end of what a failed hook printed goes into the reason


def site_variables(home: Home) -> dict[str, str]:
    """The templates that were installed along with the commands of other schedulers."""
    try:
        with open(home.hook_variables, "rb") as file:
            found: dict[str, str] = json.load(file)
    except FileNotFoundError:
        return {}
    return found


def environment(
    setup: Setup, work: Work | None = None, ended: Ended | None = None, ids: tuple[int, ...] = ()
) -> dict[str, str]:
    """No user chooses a name in it. `ids` are those of the job's user and group."""
    path = f"{setup.home}/bin:{SYSTEM_PATH}"
    variables = {"PATH": path, "HEADWAY_HOME": setup.home, "HEADWAY_NODE": setup.node}
    values: fields.Fields = {"node": setup.node}
    if work:
        launch = work.launch
        cards = [card for held in launch.slices if held.node == setup.node for card, _ in held.gpus]
        variables |= {
            "HEADWAY_JOB_ID": str(launch.part[0]),
            "HEADWAY_ATTEMPT": str(ordinal(launch)),
            "HEADWAY_USER": launch.user,
            "HEADWAY_PARTITION": launch.partition,
            "HEADWAY_NODES": ",".join(held.node for held in launch.slices),
            "HEADWAY_GPUS": ",".join(map(str, cards)),
            "HEADWAY_TMPDIR": work.tmpdir,
        }
        values = _of_job(work, ended) | values | dict(zip(("uid", "gid"), ids, strict=False))
        values["gpus"] = variables["HEADWAY_GPUS"] or None
    if ended and ended.exit_code is not None:
        variables["HEADWAY_EXIT_CODE"] = str(ended.exit_code)
    for name, template in setup.hook_variables.items():
        if (value := templates.fill_variable(template, values)) is not None:
            variables[name] = printable(value)
    return variables


def _of_job(work: Work, ended: Ended | None) -> fields.Fields:
    launch, program, began = work.launch, work.launch.program, int(work.job_began_at)
    names = launch.name, launch.user, launch.partition, launch.queue
    held = [(each.node, each.procs, each.cpus) for each in launch.slices]
    values = fields.of_job(launch.part[0], launch.array_id, launch.index, *names, ordinal(launch))
    values |= fields.of_terms(launch.project, launch.queue, launch.service_class)
    values |= fields.of_allocation(held, held) | {
        "array_id": launch.array_id,
        "hook": "epilog" if ended else "prolog",
        "comment": launch.comment or None,
        "directory": program.directory,
        "restarts": ordinal(launch) - 1,
        "started_at": began,
        "ends_at": launch.time and began + int(launch.time),
        "unique": ended.unique if ended else launch.unique,
    }
    for stream in ("input", "output", "error"):
        if template := getattr(program, stream) or (stream == "error" and program.output):
            values[stream] = os.path.join(program.directory, templates.fill(template, values))
    if ended:
        code, signal = (0, ended.signal) if ended.signal else (ended.exit_code or 0, 0)
        values |= {"exit_code": code, "signal": signal, "status": code << 8 | signal}
    return values


def verdict(name: str, code: int | None, output: int, timeout: float) -> str:
    """Why it failed, or nothing. `code` is None if it ran out of time; `output` is a descriptor."""
    if code == 0:
        return ""
    if code is None:
        how = f"did not finish within {format_duration(timeout)}"
    else:
        how = f"failed with exit code {code if code > 0 else 128 - code}"
    tail = os.pread(output, _OUTPUT_BYTES, max(0, os.fstat(output).st_size - _OUTPUT_BYTES))
    said = printable(tail.decode(errors="replace").strip())
    return f"The {name} {how}: {said}" if said else f"The {name} {how}."
