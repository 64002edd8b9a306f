"""The directories that a supervisor makes for a job: its files, and its TMPDIR."""

import contextlib
import os
import stat

from headway.agent import spool
from headway.agent.supervisor.accounts import Account
from headway.agent.supervisor.failure import NodeFault


class Files:
    """The script, host file and extra files. Tasks that follow each other share one copy.

    The directory stays the supervisor's, so that root never writes where a user can.
    """

    def __init__(self, supervisor: str) -> None:
        self.path = f"{supervisor}/files"
        self._written: tuple[int, dict[str, bytes]] | None = None

    def provide(self, contents: dict[str, bytes], account: Account) -> None:
        if self._written == (account.uid, contents):
            return
        self.clear()
        try:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.path, 0o711)
            for name, content in contents.items():
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(f"{self.path}/{name}", flags, 0o500), "wb") as file:
                    file.write(content)
                    if account.foreign:
                        os.fchown(file.fileno(), account.uid, account.gid)
        except OSError as error:
            raise NodeFault(spool.unwritable(self.path, error)) from None
        self._written = (account.uid, contents)

    def clear(self) -> None:
        self._written = None
        with contextlib.suppress(OSError):
            for name in os.listdir(self.path):
                os.unlink(f"{self.path}/{name}")


class Tmpdirs:
    """One that a task left empty is renamed for the next, which is cheaper than making another.

    It is looked into through a descriptor from before it was the user's, never by its path.
    """

    def __init__(self) -> None:
        self._spare = ""
        self._descriptor = self._uid = -1

    def make(self, path: str, account: Account) -> None:
        try:
            if self._spare and self._uid == account.uid:
                os.rename(self._spare, path)
                self._spare = ""
                return
            self.drop_spare()
            os.mkdir(path, 0o700)
            fresh = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if self._descriptor >= 0:
                os.close(self._descriptor)
            self._descriptor, self._uid = fresh, account.uid
            if account.foreign:
                os.fchown(fresh, account.uid, account.gid)
        except OSError as error:
            raise NodeFault(f"Cannot create the job's TMPDIR {path}: {error.strerror}.") from None

    def give_back(self, path: str) -> bool:
        """False if its owner has to empty it. Call `drop_spare` before the end is reported."""
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            is_ours = os.path.samestat(found, os.fstat(self._descriptor))
            if (
                is_ours
                and stat.S_IMODE(found.st_mode) == 0o700
                and not os.listdir(self._descriptor)
            ):
                self._spare = path
                return True
        return _remove_if_empty(path)

    def drop_spare(self) -> None:
        if self._spare:
            _remove_if_empty(self._spare)
            self._spare = ""


def _remove_if_empty(path: str) -> bool:
    try:
        os.rmdir(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def remove_tree(path: str) -> None:
    """Call this as the tree's owner. Read-only directories go too; links are not followed."""
    if os.path.islink(path):
        os.unlink(path)
        return
    with contextlib.suppress(OSError):
        os.chmod(path, 0o700)
    for parent, directories, _ in os.walk(path):
        for name in directories:
            if not os.path.islink(directory := f"{parent}/{name}"):
                with contextlib.suppress(OSError):
                    os.chmod(directory, 0o700)
    for parent, directories, names in os.walk(path, topdown=False):
        for name in names + directories:
            with contextlib.suppress(OSError):
                os.unlink(f"{parent}/{name}")
        _remove_if_empty(parent)
