"""Messages for the user, which go to standard error."""

import sys

from headway.model.text import printable


def tell(message: str) -> None:
    print(f"headway: {printable(message)}", file=sys.stderr, flush=True)
