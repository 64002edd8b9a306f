"""A user's groups on this host."""

import ctypes
import grp
import os
import pwd

_libc = ctypes.CDLL(None)


def groups_of(user: str) -> tuple[str, ...]:
    """The primary one first. A directory service may take long over this."""
    try:
        primary = pwd.getpwnam(user).pw_gid
    except KeyError:
        return ()
    names = []
    for gid in dict.fromkeys([primary, *_group_ids(user, primary)]):
        try:
            names.append(grp.getgrgid(gid).gr_name)
        except KeyError:
            names.append(str(gid))
    return tuple(names)


def _group_ids(user: str, primary: int) -> list[int]:
    """As os.getgrouplist, which would keep every other thread waiting meanwhile."""
    count = ctypes.c_int(os.sysconf("SC_NGROUPS_MAX"))
    ids = (ctypes.c_uint * count.value)()
    _libc.getgrouplist(os.fsencode(user), ctypes.c_uint(primary), ids, ctypes.byref(count))
    return list(ids[: count.value])
