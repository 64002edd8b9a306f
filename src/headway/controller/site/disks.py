"""Announce the disks that are filling, while there is still room to work."""

import contextlib
import logging
import os
import shutil

from headway.controller.state import PersistentState
from headway.model import hostlist
from headway.model.text import printable
from headway.model.units import format_size

log = logging.getLogger(__name__)

INTERVAL = 2.0


class DiskWatch:
    def __init__(self, own_directory: str) -> None:
        self._own_directory = own_directory
        self._low: set[tuple[str, str]] = set()  # as last logged: whose, and the path

    def look(self, state: PersistentState) -> None:
        """Sets the state's warnings, and logs each disk as it runs low and as it recovers."""
        database, least = state.store.database, state.cluster.config.cluster.low_disk
        own = self._own_directory if database.replicated else os.path.dirname(database.name)
        low = {
            (name, printable(path)): free
            for name, load in state.cluster.loads.items()
            for path, free in load.disks.items()
            if free < least
        }
        warnings = []
        if nodes := list(dict.fromkeys(name for name, _ in low)):
            (name, path), free = min(low.items(), key=lambda pair: pair[1])
            warnings.append(
                f"Disks are filling on {hostlist.fold(nodes)[:200]}: {path} on {name} has "
                f"{format_size(free)} free. A node whose disk is full is drained."
            )
        with contextlib.suppress(OSError):
            if (free := shutil.disk_usage(own).free) < least:
                low["the controller", own] = free
                effect = "" if database.replicated else " When it is full, no job is taken in."
                warnings.append(
                    f"The controller's disk at {own} has {format_size(free)} free.{effect}"
                )
        for whose, path in low.keys() - self._low:
            log.warning("Only %s is free at %s on %s.", format_size(low[whose, path]), path, whose)
        for whose, path in self._low - low.keys():
            log.info("The disk at %s on %s is no longer reported as low.", path, whose)
        self._low, state.warnings = set(low), warnings
