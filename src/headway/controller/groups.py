"""Users' groups, looked up in threads: a slow directory (LDAP) holds up only those who need it."""

import threading
import time

from headway.controller.later import Later
from headway.model.accounts import groups_of
from headway.model.errors import HeadwayError

_KEPT_SECONDS = 60.0
_AT_ONCE_SECONDS = 0.01  # an answer that comes so soon is waited for
_PATIENCE_SECONDS = 25.0


class _LookUp(threading.Thread):
    def __init__(self, user: str) -> None:
        super().__init__(daemon=True)
        self.user = user
        self.began = time.monotonic()
        self.groups: tuple[str, ...] = ()
        self.first_used: float | None = None

    def run(self) -> None:
        self.groups = groups_of(self.user)


_look_ups: dict[str, _LookUp] = {}


def of(user: str, now: float) -> tuple[str, ...]:
    """The primary group first. Raises Later while the answer is on its way."""
    found = _look_ups.get(user)
    if found is None or (found.first_used and abs(now - found.first_used) > _KEPT_SECONDS):
        found = _look_ups[user] = _LookUp(user)
        found.start()
        found.join(_AT_ONCE_SECONDS)
    if found.first_used is None:
        waited = time.monotonic() - found.began
        if found.is_alive() and waited < _PATIENCE_SECONDS:
            raise Later(lambda: not found.is_alive(), _PATIENCE_SECONDS, free=True)
        if found.is_alive():
            message = f"The controller's host has not found {user}'s groups in {waited:.0f}s."
            raise HeadwayError(message, f"Try `id {user}` there.", "groups-unavailable")
        if waited > _KEPT_SECONDS:  # whoever asked for it has given up
            del _look_ups[user]
            return of(user, now)
        found.first_used = now
    return found.groups
