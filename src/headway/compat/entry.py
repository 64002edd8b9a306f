"""Where every launcher begins: run a command, and turn its errors into messages and exit codes."""

from __future__ import annotations

import os
import sys

from headway.client.news import open_closed_streams
from headway.client.wire import Connection
from headway.model.errors import HeadwayError
from headway.model.text import printable


def launch(home: str, name: str, module_name: str) -> None:
    """The module has `main(argv)`, which returns the exit code or None.

    It may have `complain(error)`, which prints an error in its own way and returns the exit code.
    """
    if os.environ.get("HEADWAY_HOME", home) != home:
        os.environ.pop("HEADWAY_JOB_ID", None)  # a job of another cluster
    os.environ["HEADWAY_HOME"] = home
    open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    module = __import__(module_name, fromlist=["main"])
    try:
        try:
            code = module.main(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except HeadwayError as error:
        code = module.complain(error) if hasattr(module, "complain") else fail(name, str(error))
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    except OSError as error:
        about = f"{error.filename}: " if error.filename else ""
        code = fail(name, f"{about}{error.strerror or error}")
    os._exit(code or 0)  # tidying the interpreter up would add a tenth to a command's time


def fail(name: str, message: str, code: int = 1) -> int:
    print(f"{name}: error: {printable(message)}", file=sys.stderr, flush=True)
    return code


def connect(name: str) -> Connection:
    """To the launcher's cluster, with news of a delay in the command's name."""
    return Connection(tell=lambda news: print(f"{name}: {news}", file=sys.stderr, flush=True))
