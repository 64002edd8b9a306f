"""Prolog, epilog and health check: shell commands of the site's, with a fixed environment."""

import os

from headway.agent.messages import Setup, Work, ordinal
from headway.model.text import printable
from headway.model.units import format_duration
from headway.protocol.link import Ended

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OUTPUT_BYTES = 400  # the end of what a failed hook printed goes into the reason


def environment(
    setup: Setup, work: Work | None = None, ended: Ended | None = None
) -> dict[str, str]:
    """Nothing in it is text that a user wrote."""
    variables = {"PATH": SYSTEM_PATH, "HEADWAY_HOME": setup.home, "HEADWAY_NODE": setup.node}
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
    if ended and ended.exit_code is not None:
        variables["HEADWAY_EXIT_CODE"] = str(ended.exit_code)
    return variables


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
