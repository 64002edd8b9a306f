"""`python -m headway.agent HOME NAME`: a node's agent, in the foreground."""

import logging
import sys

from headway.agent.watchdog import REFUSED
from headway.model.errors import HeadwayError
from headway.protocol import daemon_log
from headway.protocol.home import Home


def main() -> None:
    daemon_log.set_up()
    if len(sys.argv) != 3:
        logging.error("Usage: python -m headway.agent HOME NAME")
        sys.exit(REFUSED)
    # asyncio loads OpenSSL if it can. That would be a fifth of the agent's memory, for nothing.
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
    from headway.agent import daemon

    try:
        daemon.serve(Home(sys.argv[1]), sys.argv[2])
    except HeadwayError as error:
        logging.error("%s", error)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
