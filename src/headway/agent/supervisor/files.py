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
        self._inode = -1, -1  # which cannot be used again while the descriptor is open

    def make(self, path: str, account: Account) -> None:
        if self._uid == account.uid and self.pass_on(path):
            self._spare = ""
            return
        try:
            self.drop_spare()
            os.mkdir(path, 0o700)
            fresh = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if self._descriptor >= 0:
                os.close(self._descriptor)
            found = os.fstat(fresh)
            self._descriptor, self._uid = fresh, account.uid
            self._inode = found.st_dev, found.st_ino
            if account.foreign:
                os.fchown(fresh, account.uid, account.gid)
        except OSError as error:
            raise NodeFault(f"Cannot create the job's TMPDIR {path}: {error.strerror}.") from None

    def pass_on(self, path: str) -> bool:
        """Give the spare one the name that a task is to know it by. False if there is none."""
        if self._spare and self._spare != path:
            try:
                os.rename(self._spare, path)
                self._spare = path
            except OSError:
                self.drop_spare()
        return bool(self._spare)

    def give_back(self, path: str) -> bool:
        """False if its owner has to empty it. Pass it on or drop it before the end is reported."""
        try:
            found = os.lstat(path)
            is_ours = (found.st_dev, found.st_ino) == self._inode
            if (
                is_ours
                and stat.S_IMODE(found.st_mode) == 0o700
                and not os.listdir(self._descriptor)
            ):
                self._spare = path
                return True
        except OSError:
            pass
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
