"""The process in which a site's rule runs. It gets one job at a time, as JSON."""

import json
import runpy
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

WRITABLE = (
    *("name", "comment", "priority", "queue", "project", "service_class", "partition"),
    *("time", "cpus", "procs", "nodes", "memory", "gpus", "require"),
)


class _Refusal(BaseException):
    """No `except Exception` in a rule swallows it."""


class ProposedJob:
    """What `submit` is given. docs/operators/site.md lists its attributes."""

    _notes: list[str]

    def __init__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _notes=[])

    def __setattr__(self, name: str, value: object) -> None:
        if name not in WRITABLE:
            raise AttributeError(f"a rule cannot set job.{name}, only {', '.join(WRITABLE)}")
        vars(self)[name] = value

    def tell(self, message: object) -> None:
        self._notes.append(str(message))

    def refuse(self, message: object) -> NoReturn:
        raise _Refusal(str(message))


def _judge(rule: Callable[[ProposedJob], object], message: bytes) -> dict[str, object]:
    job, before = ProposedJob(json.loads(message)), json.loads(message)
    try:
        rule(job)
    except _Refusal as refusal:
        return {"refusal": str(refusal) or "It breaks a rule of this site."}
    changes = {name: value for name in WRITABLE if (value := vars(job)[name]) != before[name]}
    return {"changes": changes, "note": " ".join(job._notes)}


def _fault(error: BaseException, path: str) -> bytes:
    lines = [
        each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == path
    ]
    where = f" at line {lines[-1]}" if lines else ""
    return json.dumps({"fault": f"raised {type(error).__name__}{where}: {error}"}).encode()


def main(path: str, descriptor: int, seconds: float) -> None:
    """The alarm ends a rule that hangs even if the controller is no longer there to do so."""
    channel = Connection(descriptor)
    signal.alarm(60)
    try:
        rule = runpy.run_path(path).get("submit")
        if not callable(rule):
            raise LookupError("it defines no function submit(job)")
    except (Exception, SystemExit) as error:
        channel.send_bytes(_fault(error, path))
        return
    channel.send_bytes(b"{}")
    while True:
        signal.alarm(0)
        try:
            message = channel.recv_bytes()
        except EOFError:
            return
        signal.alarm(int(seconds) + 5)
        try:
            answer = json.dumps(_judge(rule, message), allow_nan=False).encode()
        except (Exception, SystemExit) as error:
            answer = _fault(error, path)
        channel.send_bytes(answer)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
