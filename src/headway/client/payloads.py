"""Scripts and environments, as the blobs that a submission carries. Standard library only."""

from __future__ import annotations

import json
import os

from headway.model import limits
from headway.model.errors import Invalid
from headway.model.text import carried

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def read_script(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return tidy_script(file.read(limits.SCRIPT_BYTES + 1), path)
    except OSError as error:
        hint = "To run a command instead of a script, put -- before it."
        message = f"Cannot read the script {path}: {error.strerror}."
        raise Invalid(message, hint, "missing-script") from None


def tidy_script(script: bytes, name: str) -> bytes:
    """Undo what an editor on Windows adds. Any other bytes pass, as a script may carry data."""
    if len(script) > limits.SCRIPT_BYTES:
        message = f"The script {name} is over the limit of {limits.SCRIPT_BYTES // limits.MIB}M."
        raise Invalid(message, "Keep data in files of its own.", "script-too-large")
    script = script.removeprefix(b"\xef\xbb\xbf")
    first_line = script.partition(b"\n")[0]
    if b"\0" in first_line:
        hint = "Save a script as UTF-8; to run a program, put -- before it."
        raise Invalid(f"{name} is not a text script.", hint, "bad-script")
    if not script.strip():
        raise Invalid(f"The script {name} is empty.", code="empty-script")
    return script.replace(b"\r\n", b"\n") if first_line.endswith(b"\r") else script


def pack_environment(variables: Mapping[str, str]) -> bytes:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name or "\0" in value:
            raise Invalid(f"{name[:40]!r} cannot be set as a variable.", code="bad-variable")
    return os.fsencode("\0".join(f"{name}={value}" for name, value in variables.items()))


def pack_templates(texts: Mapping[str, object]) -> bytes:
    return carried(json.dumps(texts, ensure_ascii=False)).encode()


def working_directory(chosen: str | os.PathLike[str] | None = None) -> str:
    """As the shell spells it, since another node may know it only by that name."""
    if chosen is not None and os.path.isabs(chosen):
        return os.fspath(chosen)
    try:
        here, spelt = os.getcwd(), os.environ.get("PWD", "")
    except FileNotFoundError:
        raise Invalid("The current directory no longer exists.", code="bad-directory") from None
    if spelt != here and os.path.isabs(spelt) and os.path.realpath(spelt) == here:
        here = spelt
    return here if chosen is None else os.path.join(here, chosen)


def current_umask() -> int:
    """Read from /proc, because `os.umask` would change it for other threads meanwhile."""
    with open("/proc/self/status", "rb") as file:
        return int(file.read().partition(b"\nUmask:")[2].split()[0], 8)


class Blobs:
    """Gives each distinct blob of a request a short key."""

    def __init__(self) -> None:
        self._keys: dict[bytes, str] = {}
        self.size = 0

    def key(self, data: bytes) -> str:
        if data not in self._keys:
            self._keys[data] = str(len(self._keys))
            self.size += len(data)
        return self._keys[data]

    def add(self, named: Mapping[bytes, str]) -> None:
        """Blobs that come with their keys."""
        self.size += sum(len(data) for data in named if data not in self._keys)
        self._keys.update(named)

    def by_key(self) -> dict[str, bytes]:
        return {key: data for data, key in self._keys.items()}
