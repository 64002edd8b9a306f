"""What each rank runs first: it learns how to reach its node's PMIx server, then runs its program.

The first of a node's ranks to get here starts the server, which ends along with the part.
"""

import fcntl
import json
import os
import signal
import sys
from typing import NoReturn


def main() -> None:
    """The arguments are a directory, a name for the job, the file of ranks, and the command."""
    directory, name, ranks_file, *command = sys.argv[1:]
    os.makedirs(directory, 0o700, exist_ok=True)
    with open(f"{directory}/answer", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (answer := file.read()):
            file.write(answer := _start_server(directory, name, ranks_file))
    if isinstance(found := json.loads(answer), str):
        _fail(f"PMIx cannot be served: {found}", 1)
    os.close(int(os.environ["PMI_FD"]))
    # Not `os.environ`, to which Python may have added a locale.
    with open("/proc/self/environ", "rb") as file_:
        entries = [each.partition(b"=") for each in file_.read().split(b"\0") if each]
    variables = {key: value for key, _, value in entries if not key.startswith(b"PMI_")}
    variables |= {k.encode(): os.fsencode(v) for k, v in found[os.environ["HEADWAY_RANK"]].items()}
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        _fail(f"Cannot run {command[0]}: {error.strerror}.", 127 if error.errno == 2 else 126)


def _start_server(directory: str, name: str, ranks_file: str) -> str:
    """Its answer: the variables of each rank, or what went wrong."""
    heard, said = os.pipe()
    if child := os.fork():
        os.close(said)
        os.waitpid(child, 0)
        with open(heard) as pipe:
            return pipe.read() or json.dumps("its server has died.")
    try:
        if not os.fork():  # so that the rank's program has no child that it knows nothing of
            from headway.agent.pmix import server

            server.serve(directory, name, ranks_file, said)
    finally:
        os._exit(0)


def _fail(message: str, code: int) -> NoReturn:
    print(f"headway: {message}", file=sys.stderr)
    sys.exit(code)
