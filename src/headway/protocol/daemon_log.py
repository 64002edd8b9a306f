"""How every daemon logs: to a file that rotates, to the journal, or else to standard error."""

import io
import logging
import os
from functools import lru_cache
from logging.handlers import RotatingFileHandler, SysLogHandler

from headway.model.config import LogsConfig

FILE_VARIABLE = "HEADWAY_LOG_FILE"  # set by a starter that has sent standard error there
JOURNAL = "/dev/log"


class _File(RotatingFileHandler):
    """Only its owner can read it, and standard error follows it, for a crash's last words."""

    def _open(self) -> io.TextIOWrapper:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        descriptor = os.open(self.baseFilename, flags, 0o600)
        os.dup2(descriptor, 1)
        os.dup2(descriptor, 2)
        return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")


def set_up() -> None:
    usual = LogsConfig()
    direct(usual.to, usual.size, usual.keep)
    for library in ("alembic", "psij"):
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.raiseExceptions = False  # the disk may be full, or the log's reader gone


@lru_cache(maxsize=1)  # so that to repeat it does nothing
def direct(to: str, size: int, keep: int) -> None:
    """As `[logs]` says."""
    handler: logging.Handler = logging.StreamHandler()
    layout = "%(asctime)s %(levelname)s %(message)s"
    if to == "journal":
        handler = SysLogHandler(JOURNAL, SysLogHandler.LOG_DAEMON)
        layout = "headway[%(process)d]: %(message)s"
    elif path := os.environ.get(FILE_VARIABLE):
        handler = _File(path, maxBytes=size, backupCount=keep, delay=True)
    logging.basicConfig(level=logging.INFO, format=layout, handlers=[handler], force=True)
