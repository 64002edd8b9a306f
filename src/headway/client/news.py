"""This process's standard streams, and messages for the user on standard error."""

import os
import sys

from headway.model.text import printable


def tell(message: str) -> None:
    print(f"headway: {printable(message)}", file=sys.stderr, flush=True)


def open_closed_streams() -> None:
    """After `>&-`, output is dropped. Left closed, the descriptor would go to the next socket."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115, and it gets the lowest free descriptor
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)
