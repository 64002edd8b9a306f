"""A worker: an ordinary job that runs an executor's calls, one at a time, until none is left."""

import contextlib
import json
import os
import pickle
import sys
import time
import traceback
from binascii import a2b_base64
from collections.abc import Callable
from typing import Any

from headway.client.calls import prints
from headway.client.wire import Connection
from headway.model import limits, units

Result = tuple[int, str, bytes]

_BATCH_SECONDS = 0.02  # of work that is asked for at a time, so that a round trip costs little
_OVERDUE_SECONDS = 0.2  # after which results go back, with the calls that have not been begun
_MOST = 1000
_ERROR_BYTES = 64 << 10  # every call that needs a failed one gets a copy

_inputs: dict[str, str] = {}  # the results that the calls in hand take, by number


def result_of(number: int) -> object:
    """What a future among a call's arguments is pickled as."""
    return pickle.loads(a2b_base64(_inputs[str(number)]))


def _dumps(value: object) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def _where() -> str:
    return f"The worker on {os.environ['HEADWAY_NODE']}, with {sys.executable},"


def _lost(code: str, message: str) -> tuple[str, bytes]:
    return "lost", json.dumps({"code": code, "message": message}).encode()


def _failed(error: BaseException) -> tuple[str, bytes]:
    if isinstance(error, ModuleNotFoundError):
        error.add_note(f"{_where()} lacks the module {error.name!r}.")
    below = error.__traceback__ and error.__traceback__.tb_next  # our own frame is of no use
    text = "".join(traceback.format_exception(type(error), error, below))[-_ERROR_BYTES:]
    pickled = b""
    with contextlib.suppress(Exception):  # the text stands in for it
        pickled = _dumps(error)
    return "error", pickle.dumps((text, pickled if len(pickled) <= _ERROR_BYTES else b""))


class _Runner:
    def __init__(self) -> None:
        self.known: int | None = None
        self._pickled = ""
        self._function: Callable[..., object] | None = None

    def learn(self, number: int, pickled: str) -> None:
        self.known, self._pickled, self._function = number, pickled, None

    def run(self, arguments: str) -> tuple[str, bytes]:
        try:
            if self._function is None:
                self._function = pickle.loads(a2b_base64(self._pickled))
            args, kwargs = pickle.loads(a2b_base64(arguments))
            data = _dumps(self._function(*args, **kwargs))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return _failed(error)
        if len(data) > limits.PICKLE_BYTES:
            sizes = map(units.format_size, (len(data), limits.PICKLE_BYTES))
            return _lost("too-large", "The result is {}, over the limit of {}.".format(*sizes))
        return "value", data


def main(unnamed: str, directory: str, *paths: str) -> None:
    """The submitter's directory and its own places for modules are used where they exist.

    `unnamed` has a digit for each standard stream for which the job has no file.
    """
    with contextlib.suppress(OSError):
        os.chdir(directory)
    sys.path[:0] = (each for each in paths if each not in sys.path)
    own = {"job": int(os.environ["HEADWAY_JOB_ID"]), "attempt": int(os.environ["HEADWAY_ATTEMPT"])}
    if unnamed:
        prints.keep(os.path.join(directory, f"headway-{own['job']}.prints"), [*map(int, unnamed)])
    connection, runner, pid = Connection(), _Runner(), os.getpid()
    connection.outwait()
    results: list[Result] = []
    most = 1
    for serial in range(1, sys.maxsize):
        asked: dict[str, Any] = {"results": results, "most": most, "known": runner.known}
        reply = connection.ask("work", serial=serial, **own, **asked)
        if not (calls := reply["calls"]):
            return
        if reply["function"] is not None:
            runner.learn(calls[0][1], reply["function"])
        _inputs.clear()
        _inputs.update(reply["inputs"])
        results, began, size = [], time.monotonic(), 0
        for number, _, arguments, _ in calls:
            results.append((number, *runner.run(arguments)))
            if os.getpid() != pid:  # a child that the function forked has returned
                os._exit(0)
            size += len(results[-1][2])
            if time.monotonic() - began > _OVERDUE_SECONDS or size > limits.PICKLE_BYTES // 2:
                break
        each = (time.monotonic() - began) / len(results) + 1e-9
        most = max(1, min(_MOST, 4 * len(results), int(_BATCH_SECONDS / each)))
