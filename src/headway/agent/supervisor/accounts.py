"""The user that a job runs as."""

import os
import pwd
from typing import NamedTuple

from headway.agent.supervisor.failure import LaunchFailure


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str
    shell: str
    groups: tuple[int, ...] | None = None  # None if this process is that user already

    @property
    def foreign(self) -> bool:
        return self.groups is not None

    def become(self) -> None:
        """For good. Groups go first, while we still may change them."""
        if self.groups is not None:
            os.setgroups(self.groups)
            os.setresgid(self.gid, self.gid, self.gid)
            os.setresuid(self.uid, self.uid, self.uid)


def look_up(user: str | None) -> Account:
    """The account of `user` on this node, or this process's own."""
    uid = os.geteuid()
    try:
        entry = pwd.getpwuid(uid) if user is None else pwd.getpwnam(user)
    except (KeyError, ValueError):
        if user is None:
            return Account(str(uid), uid, os.getegid(), "/", "/bin/sh")
        raise LaunchFailure(f"There is no user {user!r} on this node.") from None
    name, shell = entry.pw_name, entry.pw_shell or "/bin/sh"
    groups = None if entry.pw_uid == uid else tuple(os.getgrouplist(name, entry.pw_gid))
    return Account(name, entry.pw_uid, entry.pw_gid, entry.pw_dir, shell, groups)
