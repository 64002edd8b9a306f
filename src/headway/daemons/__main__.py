"""Start the home's daemons for a client. If that fails, the error is printed as JSON.

A client does this in a process of its own: it may have no more than the standard library, and its
program must not become the parent of daemons, nor lose its umask.
"""

import json
import sys

from headway.daemons import startup
from headway.model.errors import HeadwayError
from headway.protocol import frames
from headway.protocol.home import Home


def main(path: str) -> None:
    try:
        startup.bring_up(Home(path), {})
    except HeadwayError as error:
        print(json.dumps(frames.error_fields(error)))
    except OSError as error:
        failure = HeadwayError(f"The cluster cannot start: {error}.", code="cannot-start")
        print(json.dumps(frames.error_fields(failure)))


if __name__ == "__main__":
    main(sys.argv[1])
