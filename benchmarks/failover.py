"""How long a cluster on PostgreSQL takes no submissions when its leader dies or freezes.

Default settings, two controllers with a node each, and a stream of submissions at each host.
"""

import contextlib
import os
import signal
import sys
import tempfile
from itertools import pairwise

import rig

sys.path.append(str(rig.ROOT))

from tests.failover.stream import Stream, check_each_ran_once
from tests.harness import Site, until
from tests.store.server import Server

TARGET_SECONDS = 15


def longest_gap(streams, fault):
    """Between two acknowledgements, in either stream."""
    for stream in streams:
        stream.go_on()
    firsts = [len(stream.times) - 1 for stream in streams]
    fault()
    for stream in streams:
        stream.go_on(20)
    spans = (pairwise(stream.times[first:]) for stream, first in zip(streams, firsts, strict=True))
    return max(after - before for span in spans for before, after in span)


def main():
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(contextlib.closing(Server()))
        url = postgres.new_database()
        first, second = (
            stack.enter_context(contextlib.closing(Site(f"{folder}/{name}"))) for name in "ab"
        )
        first.up("--store", url, "--name", "a", "--cpus", 2)
        second.up("--store", url, "--name", "b", "--cpus", 2)
        second.dir = first.dir
        until(lambda: first.read(first.home.node("a") + "/identity.json").count("tcp://") == 2)
        streams, gaps = [Stream(first), Stream(second)], {}
        for stream in streams:
            stack.callback(stream.stop)

        pid = first.controller_pid()
        gaps["killed"] = longest_gap(streams, lambda: os.kill(pid, signal.SIGKILL))
        first.up()
        pid = second.controller_pid()
        try:
            gaps["frozen"] = longest_gap(streams, lambda: os.kill(pid, signal.SIGSTOP))
        finally:
            os.kill(pid, signal.SIGCONT)
        restart = longest_gap(streams, lambda: (postgres.crash(), postgres.start()))
        check_each_ran_once(first, streams)

    rig.heading()
    for fault, gap in gaps.items():
        work = f"Longest wait for a submission, leader {fault}"
        rig.row(work, f"{gap:.1f} s", f"{TARGET_SECONDS} s", gap <= TARGET_SECONDS)
    rig.row("The same, PostgreSQL crashed and restarted", f"{restart:.1f} s", "", None)
    jobs = sum(len(stream.ids) for stream in streams)
    rig.row("Jobs lost or run twice meanwhile", f"0 of {jobs:,}", "0", True)  # or the check raised


if __name__ == "__main__":
    main()
