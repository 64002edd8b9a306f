"""Each part is killed in the middle of a `map`."""

import os
import subprocess
import sys
import time

import pytest

import headway
from tests.harness import PATIENCE, kill, until

CALLS = 300
SUBMITTER = """
import headway, sys, time
from tests.calls.test_crashes import CALLS, halting
executor = headway.Executor(2)
results = executor.map(halting(sys.argv[1]), range(CALLS))
print(executor.id, next(results), flush=True)
time.sleep(600)
"""


def halting(directory):
    """Each call leaves a line, and the one in the middle blocks until the gate opens."""
    middle, patience = CALLS // 2, PATIENCE

    def run(number):
        with open(f"{directory}/ran", "a") as file:
            print(number, file=file)
        deadline = time.monotonic() + patience
        while number == middle and not os.path.exists(f"{directory}/gate"):
            with open(f"{directory}/pid.new", "w") as file:
                print(os.getpid(), file=file)
            os.rename(file.name, f"{directory}/pid")
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return number

    return run


def test_no_result_is_lost_or_given_twice(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 2)
    for victim in ("worker", "agent", "controller", "submitter"):
        for name in ("ran", "gate", "pid"):
            (site.dir / name).unlink(missing_ok=True)
        if victim == "submitter":
            how = {"env": site.env, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen([sys.executable, "-c", SUBMITTER, site.dir], **how) as process:
                number = process.stdout.readline().split()[0]
                until(lambda: site.read("pid"))
                process.kill()
            executor = headway.Executor.attach(number, cluster=site.api)
            results = (each.result(PATIENCE) for each in executor.futures)
        else:
            executor = headway.Executor(2, cluster=site.api)
            results = executor.map(halting(site.dir), range(CALLS), timeout=2 * PATIENCE)
            worker = int(until(lambda: site.read("pid")))
            pids = {"worker": worker, "agent": site.agent_pid("n1")}
            kill(pids.get(victim) or site.controller_pid())
        site.open_gate()
        if victim == "controller":
            site.up()
        assert list(results) == list(range(CALLS)), victim
        stored = site.wire.ask("collect", executor=executor.id)["results"]
        assert sorted(each[0] for each in stored) == list(range(CALLS)), victim
        ran = sorted(map(int, site.read("ran").split()))
        if victim != "worker":  # whose calls in hand must run again
            assert ran == list(range(CALLS)), victim
        executor.shutdown()
        with pytest.raises(headway.NotFound):
            headway.Executor.attach(executor.id, cluster=site.api)
