"""`headway.Executor` on a real cluster."""

import asyncio
import concurrent.futures
import importlib
import os
import signal
import sys
import threading
import time

import pytest

import headway
from headway.model import limits
from tests.harness import PATIENCE, eventually, until
from tests.manual import blocks, follow


@pytest.fixture
def executor(site):
    with headway.Executor(2, cluster=site.api) as executor:
        yield executor
        executor.discard()


def test_what_calls_print_is_kept_and_silence_makes_no_file(site):
    def talk():
        signal.signal(signal.SIGUSR1, lambda *_: None)
        os.killpg(0, signal.SIGUSR1)  # as a warning of the time limit reaches the whole job
        print("out")
        os.system("echo err >&2")
        return os.environ["HEADWAY_JOB_ID"]

    with headway.Executor(1, cluster=site.api, chdir=site.dir) as executor:
        assert executor.submit(abs, -1).result() == 1 and not os.listdir(site.dir)
        job = executor.submit(talk).result()
    until(lambda: site.read(f"headway-{job}.prints") == "out\nerr\n")


def gated(site):
    """A function that says that it has begun, and then blocks until the gate opens."""
    directory, patience = site.dir, PATIENCE

    def wait(value=None):
        (directory / "begun").touch()
        deadline = time.monotonic() + patience
        while not (directory / "gate").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return value

    return wait


def test_the_manual(site):
    (short,) = blocks("README.md", "python")
    assert len(short.splitlines()) == 5
    assert follow(site, short, (sys.executable, "-c")) == "328350\n"
    said = follow(site, "".join(blocks("docs/executor.md", "python")), (sys.executable, "-c"))
    assert said.splitlines() == ["[0, 1, 4]", "14", "9", "[1, 2]", "0.97"]
    assert site.json("executors") == []


def test_results_exceptions_and_warm_workers(site, executor, capsys):
    offset = 5
    assert executor.submit(lambda a, b=0: a + b + offset, 1, b=2).result() == 8
    pids = {executor.submit(os.getpid).result() for _ in range(10)}
    assert len(pids) == 1 and os.getpid() not in pids
    assert list(executor.map(pow, range(3000), [2] * 3000)) == [n * n for n in range(3000)]
    assert list(executor.map(abs, range(-5, 0), chunksize=2, progress=True)) == [5, 4, 3, 2, 1]
    assert "3/3" in capsys.readouterr().err

    def divide(number):
        return 1 / number

    error = executor.submit(divide, 0).exception()
    assert isinstance(error, ZeroDivisionError) and "in divide" in str(error.__cause__)
    assert isinstance(executor.submit(sys.exit, 3).exception(), SystemExit)
    assert "cannot pickle" in str(executor.submit(threading.Lock).exception())

    def raise_with_a_lock():
        raise ValueError("it holds", threading.Lock())

    assert "ValueError: ('it holds'" in str(executor.submit(raise_with_a_lock).exception())

    async def both():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(
            executor.submit(abs, -1), loop.run_in_executor(executor, abs, -2)
        )

    assert asyncio.run(both()) == [1, 2]


def test_resources_and_sizes(site, executor):
    large = executor.options(cpus=3, env={"KIND": "large"}, name="large")
    seen = large.submit(lambda: [os.environ[n] for n in ("HEADWAY_CPUS", "KIND", "HEADWAY_JOB_ID")])
    cpus, kind, job = seen.result()
    assert (cpus, kind, site.api.job(job).info().name) == ("3", "large", "large")
    with pytest.raises(headway.Refused, match="largest node"):
        executor.options(cpus=99)
    with pytest.raises(headway.Invalid, match="one process"):
        executor.options(array="1-2")
    nearly = limits.PICKLE_BYTES - 1000
    assert executor.submit(bytes.upper, b"a" * nearly).result() == b"A" * nearly
    with pytest.raises(headway.Invalid, match="over the limit of 16M"):
        executor.submit(len, bytes(limits.PICKLE_BYTES))
    assert executor.submit(bytes, limits.PICKLE_BYTES).exception().code == "too-large"
    halves = [executor.submit(bytes, limits.PICKLE_BYTES // 2) for _ in range(2)]
    assert executor.submit(len, halves).exception().code == "too-large"


def test_dependencies_and_cancellation(site, executor):
    first = executor.submit(gated(site), 2)
    until((site.dir / "begun").exists)
    nested = executor.submit(lambda box: box["in"][0] + 1, {"in": [first]})
    failing = executor.submit(lambda value: value / 0, first)
    after_failure = executor.submit(abs, failing)
    dropped = executor.submit(abs, first)
    after_dropped = executor.submit(abs, dropped)
    free = executor.submit(abs, -7)
    assert next(concurrent.futures.as_completed([nested, free, first])) is free
    assert (first.cancel(), dropped.cancel(), free.cancel()) == (False, True, False)
    with pytest.raises(TimeoutError):
        list(executor.map(abs, [first], timeout=0.01))
    site.open_gate()
    concurrent.futures.wait([nested, after_failure, after_dropped])
    assert nested.result() == 3 and after_dropped.cancelled()
    for each in (after_failure, executor.submit(abs, failing)):
        assert isinstance(each.exception(), ZeroDivisionError)
    with headway.Executor(cluster=site.api) as other, pytest.raises(TypeError, match="its own"):
        other.submit(abs, first)


def test_to_cancel_a_worker_or_discard_the_executor_ends_its_calls(site):
    executor = headway.Executor(1, cluster=site.api)
    calls = [executor.submit(gated(site)) for _ in range(2)]
    until((site.dir / "begun").exists)
    (listed,) = site.json("executors")
    assert (listed["running"], listed["waiting"]) == (1, 1)
    site.api.job(listed["workers"][0]).cancel()
    concurrent.futures.wait(calls)
    assert all(each.cancelled() for each in calls)
    last = executor.submit(gated(site))
    site.out("executors", "--discard", executor.id)
    assert last.exception().code == "unknown-executor"
    eventually(site.api.jobs, [])


def test_a_call_that_kills_every_worker_fails_alone(executor):
    def run(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 150 else number

    results = executor.map(run, range(200))
    assert [next(results) for _ in range(150)] == list(range(150))
    with pytest.raises(headway.WorkerError, match="killed by signal 9"):
        next(results)


def test_a_worker_that_lacks_a_module_or_has_another_python_says_so(site, executor, monkeypatch):
    (site.dir / "only_here.py").write_text("def one():\n    return 1")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site.dir)
        one = importlib.import_module("only_here").one
    error = executor.submit(one).exception()
    del sys.modules["only_here"]
    assert isinstance(error, ModuleNotFoundError)
    assert f"with {sys.executable}, lacks the module 'only_here'" in error.__notes__[0]

    bare = site.dir / "bare"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"')
    bare.chmod(0o755)
    error = executor.options(python=str(bare)).submit(abs, 1).exception()
    assert error.code == "missing-module" and "Python lacks the module" in str(error)
    error = executor.options(python="/no/python").submit(abs, 1).exception()
    assert "Cannot run /no/python" in str(error)

    here = sys.version_info
    with monkeypatch.context() as patch:  # the submitter is taken to have the other version
        patch.setattr(sys, "version_info", (3, 99, 0))
        other = executor.options(name="other")
    error = other.submit(abs, 1).exception()
    assert error.code == "python-version" and f"workers have Python 3.{here[1]}" in str(error)
