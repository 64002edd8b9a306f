"""Keep what a worker prints, in a file that is made only once there is something to keep."""

import contextlib
import os
import signal
import sys

_PIECE_BYTES = 1 << 16


def keep(path: str, streams: list[int]) -> None:
    """Another process copies it, so that it outlives a crash and never waits for our threads."""
    source, sink = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(sink)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # it ends with writers
            if not os.fork():  # so that it is no child for a function to wait for
                _copy(source, path)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    for stream in streams:
        os.dup2(sink, stream)
    os.close(source)
    os.close(sink)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _copy(source: int, path: str) -> None:
    """Where the worker cannot write, its calls must still go on."""
    while piece := os.read(source, _PIECE_BYTES):
        with contextlib.suppress(OSError), open(path, "ab") as file:
            file.write(piece)
