"""Output that is still on its node when an attached job ends."""

import signal
import subprocess
import threading

import pytest

from headway.client.attach import streams
from tests.harness import HEADWAY, kill, until


@pytest.mark.parametrize("has_read_some", [True, False])
def test_output_that_its_node_has_lost_is_a_failure(site, has_read_some):
    """The job writes more than the pipe and the client can hold, and less than its node can."""
    script = "echo $PPID $HEADWAY_JOB_ID > ids; until [ -e go ]; do sleep 0.01; done; "
    script += "head -c 800000 /dev/zero"
    how = {"cwd": site.dir, "env": site.env, "stdin": subprocess.DEVNULL}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([HEADWAY, "run", "--", "sh", "-c", script], **how, **pipes) as client:
        supervisor, job = until(lambda: site.read("ids")).split()
        if not has_read_some:
            client.send_signal(signal.SIGSTOP)
            kill(site.agent_pid(site.api.job(job).info().nodes[0]))  # with the request that waits
        (site.dir / "go").touch()
        assert site.api.job(job).wait().state == "completed"
        kill(int(supervisor))
        client.send_signal(signal.SIGCONT)
        output, said = client.communicate(timeout=60)
    assert len(output) < 800000 and client.returncode == 125
    assert b"the last of its output on n" in said


def test_a_node_is_reminded_to_keep_the_rest_while_a_pager_holds_the_reader_up(monkeypatch):
    monkeypatch.setattr(streams, "_REMINDER_SECONDS", 0.01)
    asked, reminded, printed = [], threading.Event(), []

    class Node:
        def another(self, patience=30):
            return self

        def close(self):
            pass

        def exchange(self, request, data):
            asked.append(offset := request["offset"])
            if asked.count(3) == 2:
                reminded.set()
            return {"end": offset > 0}, b"onetwo"[offset : offset + 3]

    class Pager(streams.Printer):
        def write_records(self, records):
            printed.append((reminded.wait(10), records))

    streams.Streams(Node(), {}, ["n1"], Pager(1, False, print)).finish()
    assert printed == [(True, b"one"), (True, b"two")]
