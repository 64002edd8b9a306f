"""The future of one call, and the pickles that go to and from its worker."""

from __future__ import annotations

import concurrent.futures
import json
import pickle
import sys
import threading
from binascii import a2b_base64
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import cloudpickle

from headway.client.calls.worker import result_of
from headway.model import limits, units
from headway.model.errors import HeadwayError, Invalid

T = TypeVar("T")

# A worker that cannot get as far as asking for work says why by its exit code.
LACKS_HEADWAY, LACKS_CLOUDPICKLE, OTHER_PYTHON = 198, 199, 200  # the last plus its minor version

_packing = threading.local()


class WorkerError(HeadwayError):
    """A call has no result of its own: its worker died or could not start, or it hit a limit."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised."""


class Future(concurrent.futures.Future[T]):
    """`number` counts an executor's calls from 0. It can be awaited, and passed to other calls."""

    def __init__(self, executor: int, number: int, cancel: Callable[[list[int]], object]) -> None:
        super().__init__()
        self._executor, self.number, self._cancel = executor, number, cancel

    def cancel(self) -> bool:
        """True unless a worker has the call, or it has ended."""
        if not self.done():
            self._cancel([self.number])
        return self.cancelled()

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def __reduce__(self) -> tuple[Any, ...]:
        if getattr(_packing, "executor", None) != self._executor:
            raise TypeError("A future can be passed only to calls of its own executor.")
        _packing.needs[self.number] = None
        return result_of, (self.number,)

    def _settle(self, outcome: str, text: str = "") -> None:
        """Only the one who has taken it from the executor's open futures calls this."""
        if outcome == "cancelled":
            super().cancel()
            self.set_running_or_notify_cancel()
        elif outcome == "lost":
            self.set_exception(_worker_error(json.loads(a2b_base64(text))))
        elif outcome == "error":
            self.set_exception(_remote_error(a2b_base64(text)))
        else:
            try:
                value = pickle.loads(a2b_base64(text))
            except Exception as error:
                error.add_note("The call has succeeded, but its result cannot be unpickled here.")
                self.set_exception(error)
            else:
                self.set_result(value)


def pack(executor: int, value: object, what: str) -> tuple[bytes, list[int]]:
    """With the numbers of the futures that are anywhere inside it."""
    _packing.executor, _packing.needs = executor, {}
    try:
        data = cloudpickle.dumps(value)
    finally:
        _packing.executor = None
    if len(data) > limits.PICKLE_BYTES:
        size, most = map(units.format_size, (len(data), limits.PICKLE_BYTES))
        message = f"Pickled, {what} {size}, over the limit of {most}."
        raise Invalid(message, "Keep large data in files.", "too-large")
    return data, list(_packing.needs)


def _remote_error(data: bytes) -> BaseException:
    text, pickled = pickle.loads(data)
    try:
        error: BaseException = pickle.loads(pickled)
    except Exception:
        last = text.strip().splitlines()[-1][:1000]
        error = WorkerError(f"The call raised what cannot be sent here: {last}", code="unpicklable")
    error.__cause__ = RemoteTraceback(f"\n{text}")
    return error


def _worker_error(cause: dict[str, Any]) -> WorkerError:
    code, message = cause.get("exit_code") or 0, cause["message"]
    if code in (LACKS_HEADWAY, LACKS_CLOUDPICKLE):
        name = "headway" if code == LACKS_HEADWAY else "cloudpickle"
        said = f"The workers' Python lacks the module {name!r}. {message}"
        return WorkerError(said, "Install Headway for it on every node.", "missing-module")
    if OTHER_PYTHON <= code < 255:
        versions = f"Python 3.{code - OTHER_PYTHON}, and this is 3.{sys.version_info[1]}"
        hint = "Functions are sent as bytecode, so both need the same. Name it with python=."
        return WorkerError(f"The workers have {versions}. {message}", hint, "python-version")
    return WorkerError(message, code=cause["code"])
