"""How every daemon logs: to standard error, which its starter sends to a file or the journal."""

import logging


def set_up() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for library in ("alembic", "psij"):
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.raiseExceptions = False  # the disk may be full, or the log's reader gone
