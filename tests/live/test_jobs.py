"""Single jobs, from submission to history."""

import re
import signal
import subprocess
import sys
import time

import pytest

import headway
from tests.harness import GATE, eventually, is_alive, until


def test_submit_prints_the_id_and_the_job_inherits_directory_and_environment(site):
    text = 'echo "$PWD $INHERITED $GIVEN $HEADWAY_JOB_ID $HEADWAY_ATTEMPT"; echo oops >&2'
    job = int(
        site.out("submit", "--env", "GIVEN=a=b", "--", "sh", "-c", text, env={"INHERITED": "x"})
    )
    site.out("wait", job)
    assert site.read(f"headway-{job}.out") == f"{site.dir} x a=b {job} 1\noops\n"
    assert site.out("logs", job) == site.read(f"headway-{job}.out")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(b'#!/bin/sh\necho "got $1"\n', id="clean"),
        pytest.param(b'\xef\xbb\xbf#!/bin/sh\r\necho "got $1"\r\n', id="saved on Windows"),
        pytest.param(b'# caf\xe9\necho "got $1"', id="Latin-1, without #!"),
    ],
)
def test_a_script_is_copied_at_submission_and_gets_its_arguments(site, script):
    (site.dir / "job.sh").write_bytes(script)
    job = int(site.out("submit", "--hold", "job.sh", "--cpus"))
    (site.dir / "job.sh").unlink()
    site.out("release", job)
    site.out("wait", job)
    assert site.read(f"headway-{job}.out") == "got --cpus\n"


@pytest.mark.parametrize(
    ("text", "state", "exit_code", "signal"),
    [("true", "completed", 0, None), ("exit 3", "failed", 3, None), ("kill $$", "failed", 143, 15)],
)
def test_history_has_the_true_end(site, text, state, exit_code, signal):
    ended = site.sh(text).wait()
    assert (ended.state, ended.exit_code, ended.signal) == (state, exit_code, signal)
    assert ended.submitted_at <= ended.started_at <= ended.ended_at
    assert site.run("wait", ended.id).returncode == (state != "completed")
    assert ended.id in [job.id for job in site.api.jobs(all=True)]
    assert site.api.jobs() == []


def test_cpu_time_and_peak_memory_are_recorded(site):
    work = "import time\nx = bytearray(b'x') * (100 << 20)\nwhile time.process_time() < 0.5: pass"
    ended = site.api.submit([sys.executable, "-c", work], chdir=site.dir).wait()
    assert 0.4 < ended.cpu_seconds < 3
    assert 100 << 20 < ended.peak_memory < 200 << 20


def test_out_of_memory_is_named(site):
    work = "import time; x = b'x' * (300 << 20); time.sleep(60)"
    ended = site.api.submit([sys.executable, "-c", work], memory="50M", chdir=site.dir).wait()
    assert ended.state == "out_of_memory"
    assert "50M" in site.out("show", ended.id)


STUBBORN = """
(sh -c 'echo $$ >> pids; exec sleep 600' &)
setsid sh -c 'echo $$ >> pids; exec sleep 600' &
setsid sh -c '(sh -c "trap \\"\\" TERM; echo \\$\\$ >> pids; while :; do sleep 1; done" &)' &
trap '' TERM
echo $$ >> pids
while :; do sleep 1; done
"""


@pytest.mark.parametrize("state", ["cancelled", "timeout"])
def test_no_process_outlives_a_cancel_or_a_time_out(site, state):
    job = site.sh(STUBBORN, time="1h")
    eventually(lambda: len(site.read("pids").split()), 4)
    assert all(map(is_alive, site.read("pids").split()))
    if state == "cancelled":
        site.out("cancel", job.id, "--reason", "no longer needed")
    else:
        job.update(time=0.1)
    ended = job.wait()
    assert not any(map(is_alive, site.read("pids").split()))
    assert ended.state == state
    assert ended.message == "no longer needed" or "time limit" in ended.message
    assert [node.free_cpus for node in site.api.nodes()] == [4, 4]


def test_the_warning_comes_before_the_limit_and_a_timed_out_job_can_go_on(site):
    text = f'[ $HEADWAY_ATTEMPT = 2 ] && exit; trap "echo warned" USR1; {GATE}'
    ended = site.sh(text, time="3s", warn="USR1@1s", requeue_on_timeout=True).wait()
    attempts = site.json("show", ended.id)["attempts"]
    assert [each["state"] for each in attempts] == ["timeout", "completed"]
    assert "warned" in site.read(f"headway-{ended.id}.out")


def test_retries_are_counted_and_their_output_is_appended(site):
    ended = site.sh("echo $HEADWAY_ATTEMPT; exit 1", retries=2).wait()
    assert (ended.state, ended.attempt) == ("failed", 3)
    assert site.read(f"headway-{ended.id}.out") == "1\n2\n3\n"


def test_requeue_runs_a_running_or_ended_job_again_under_its_id(site):
    job = site.running(before="echo $HEADWAY_ATTEMPT >> runs")
    site.out("requeue", "--hold", job.id)
    eventually(lambda: job.info().reason, "held")
    site.open_gate()
    job.release()
    assert job.wait().state == "completed"
    job.requeue()
    assert job.wait().attempt == 3
    assert site.read("runs") == "1\n2\n3\n"
    assert [each["cause"] for each in job.info().attempts] == ["requeued", "exit", "exit"]


def test_a_signal_reaches_the_job(site):
    job = site.running(before="trap 'exit 7' USR2")
    site.out("signal", job.id, "USR2")
    assert job.wait().exit_code == 7
    assert "already ended" in site.refusal("signal", job.id, "USR2")


def test_begin_keeps_a_job_until_then(site):
    job = site.sh("true", begin="+1h")
    assert job.info().reason == "begin"
    begin = time.time() + 0.5
    job.update(begin=begin)
    assert job.wait().started_at >= begin


def test_update_changes_a_waiting_job_and_checks_it_afresh(site):
    job = site.sh("echo $HEADWAY_CPUS $HEADWAY_NODE", hold=True)
    assert "4" in site.refusal("update", job.id, "--cpus", 5)
    site.out("update", job.id, "--cpus", 3, "--on", "n2", "--name", "renamed")
    job.release()
    assert job.wait().name == "renamed"
    assert job.logs() == "3 n2\n"
    assert "is running" in site.refusal("update", site.running().id, "--cpus", 2)


def test_placement_options(site):
    assert site.sh("true", on="n2").wait().nodes == ["n2"]
    assert site.sh("true", exclude="n1").wait().nodes == ["n2"]
    site.running(exclusive=True, on="n1")
    waiting = site.sh("true", on="n1")
    assert site.sh("true").wait().nodes == ["n2"]
    assert waiting.info().state == "pending"


def test_partitions_choose_nodes_and_set_limits(site):
    site.configure('[partitions.short]\nnodes = "n2"\nmax_time = "1h"\ndefault_time = "5m"')
    ended = site.sh("true", partition="short").wait()
    assert (ended.nodes, ended.time_limit) == (["n2"], 300)
    assert "1h" in site.refusal("submit", "--partition", "short", "--time", "2h", "--", "true")


def test_a_higher_priority_goes_first(site):
    site.running(nodes=2, cpus=4)
    jobs = [site.sh(f"echo {n} >> order", nodes=2, cpus=4, priority=n) for n in (0, 5, -1)]
    site.open_gate()
    site.api.wait(jobs)
    assert site.read("order").split() == ["5", "5", "0", "0", "-1", "-1"]


def test_filters_select_jobs(site):
    kept, dropped = (site.sh("true", hold=True, name=name) for name in ("keep", "drop"))
    assert "Cancelled 1 job" in site.run("cancel", "--name", "drop").stderr
    assert (kept.info().state, dropped.info().state) == ("pending", "cancelled")
    assert [job["id"] for job in site.json("jobs", "--state", "pending")] == [kept.id]
    assert "--all" in site.refusal("cancel", code=2)


def test_output_directories_are_made_and_a_bad_place_is_named(site):
    ended = site.sh("echo a; echo b >&2", name="x", output="o/{name}/{id}", error="e/{id}").wait()
    assert (site.read(f"o/x/{ended.id}"), site.read(f"e/{ended.id}")) == ("a\n", "b\n")
    assert site.out("logs", ended.id) == "a\nb\n"
    failed = site.sh("true", chdir="/no/such/place").wait()
    assert failed.state == "failed"
    assert "/no/such/place" in site.out("show", failed.id)


def test_logs_can_be_followed(site):
    job = site.running(before="echo first", after="echo second")
    with site.start("logs", "-f", job.id, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == "first\n"
        site.open_gate()
        assert follower.stdout.read() == "second\n"


def test_hooks_run_around_the_job_and_a_notice_after_it(site):
    log = site.dir / "log"
    site.configure(f'[hooks]\nprolog = "echo prolog >> {log}"\nepilog = "echo epilog >> {log}"')
    site.sh("echo job >> log; exit 4", notify="echo $HEADWAY_JOB_STATE $HEADWAY_EXIT_CODE >> log")
    eventually(lambda: site.read("log"), "prolog\njob\nepilog\nfailed 4\n")


def test_a_failed_prolog_drains_the_node_and_costs_the_job_nothing(site):
    site.configure('[hooks]\nprolog = "test $HEADWAY_NODE != n1"')
    ended = site.sh("true").wait()
    assert (ended.state, ended.nodes) == ("completed", ["n2"])
    (node,) = site.api.nodes("n1")
    assert node.state == "drained" and "prolog" in node.reason


def test_hostile_text_stays_text(site):
    name = "a|b\n<script>\x1b[31m"
    job = site.sh("true", hold=True, name=name)
    assert site.json("show", job.id)["name"] == name
    for listing in (site.out("jobs"), site.out("show", job.id)):
        assert r"a|b\n<script>\x1b[31m" in listing and "\x1b" not in listing


def test_the_api_raises_its_own_errors(site):
    with pytest.raises(headway.NotFound):
        site.api.job(10**9)
    with pytest.raises(headway.TimedOut):
        site.sh("true", hold=True).wait(timeout=0.05)
    with pytest.raises(headway.Invalid, match="Did you mean 'cpus'"):
        site.api.submit(["true"], cpu=2)
    with pytest.raises(headway.Refused, match="not part of a job"):
        headway.here()


def test_run_streams_both_ways_and_passes_on_the_exit_code(site):
    done = site.run("run", "--", "sh", "-c", "cat; echo oops >&2; exit 9", stdin="in\n" * 200_000)
    assert (done.returncode, done.stdout, done.stderr[-5:]) == (9, "in\n" * 200_000, "oops\n")
    missing = site.run("run", "--", "no-such-program")
    assert missing.returncode == 127 and missing.stderr.count("no-such-program") == 1
    assert "4" in site.refusal("run", "--cpus", 5, "--", "true", code=125)


def test_run_forwards_ctrl_c(site):
    text = f"trap 'echo caught; exit 5' INT; echo ready; {GATE}"
    with site.start("run", "--", "sh", "-c", text, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == "ready\n"
        client.send_signal(signal.SIGINT)
        assert (client.stdout.read(), client.wait()) == ("caught\n", 5)


def test_run_ends_its_job_when_the_reader_goes_away(site):
    with site.start("run", "--", "yes", stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == "y\n"
        client.stdout.close()
        assert client.wait() == 128 + signal.SIGPIPE
    assert site.api.jobs() == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_client_that_vanishes_loses_its_job(site, how):
    site.configure('[cluster]\nclient_lease = "3s"')
    with site.start("run", "--", "sh", "-c", f"echo $$ > pid; {GATE}") as client:
        pid = until(lambda: site.read("pid"))
        (job,) = site.api.jobs()
        client.send_signal(how)
        (ended,) = site.api.wait([job])
        client.kill()
    assert (ended.state, ended.cause) == ("cancelled", "client-lost")
    assert not is_alive(pid)


def test_a_job_is_retried_with_more_memory_and_time(site):
    hungry = "import os, time; held = b'x' * (60 << 20)\n"
    hungry += "time.sleep(600 * (os.environ['HEADWAY_ATTEMPT'] == '1'))"
    words = "--mem", "40M", "--retries", 3, "--grow-mem", 4, "--", sys.executable, "-c"
    job = site.out("submit", *words, hungry).strip()
    slow = site.sh("[ $HEADWAY_ATTEMPT = 2 ] || sleep 600", time="1s", retries=1, grow_time=100)
    assert [each.state for each in site.api.wait([job, slow])] == ["completed"] * 2
    assert re.search(r"1 +40M +out_of_memory.*\n +2 +160M +completed", site.out("show", job))
    assert [each["time_limit"] for each in slow.info().attempts] == [1, 100]
    again = site.sh("true", memory="auto", time="auto").wait()
    assert again.memory % (64 << 20) == 0 < again.memory and again.time_limit % 60 == 0
