"""Black-box cases for the Grid Engine user commands. Each one stands alone; see conftest.py."""

import getpass
import os
import pwd
import re
import time
from xml.etree import ElementTree

USER = getpass.getuser()
NO_SUCH_JOB = "9999998"
BOTH_STREAMS = "echo out; echo err >&2"
TASK_VARIABLES = "echo $SGE_TASK_ID $SGE_TASK_FIRST $SGE_TASK_LAST $SGE_TASK_STEPSIZE"


def short(host):
    return host.split(".")[0]


# Replies, directives and refusals


def test_qsub_announces_the_id_and_name_and_an_arrays_range(grid):
    submit = ("qsub", "-cwd", "-h")
    script = grid.script("true")
    assert re.fullmatch(
        r'Your job \d+ \("job\.sh"\) has been submitted\n', grid.out(*submit, script)
    )
    said = grid.out(*submit, "-N", "many", "-t", "1-3", script)
    assert re.fullmatch(r'Your job-array \d+\.1-3:1 \("many"\) has been submitted\n', said)


def test_terse_prints_only_the_id_and_an_arrays_range(grid):
    submit = ("qsub", "-cwd", "-h", "-terse")
    script = grid.script("true")
    assert re.fullmatch(r"\d+\n", grid.out(*submit, script))
    assert re.fullmatch(r"\d+\.2-8:3\n", grid.out(*submit, "-t", "2-8:3", script))
    assert re.fullmatch(r"\d+\.5-5:1\n", grid.out(*submit, "-t", "5", script))


def test_command_line_beats_directives_and_keeps_the_others(grid):
    script = grid.script("#$ -h", "#$ -N from_script", "#$ -l h_rt=0:7:0", "true")
    plain, overridden = (
        grid.show(grid.submit(script)),
        grid.show(grid.submit("-N", "from_cli", script)),
    )
    assert (plain["job_name"], overridden["job_name"]) == ("from_script", "from_cli")
    assert plain["hard resource_list"] == overridden["hard resource_list"] == "h_rt=420"


def test_last_directive_wins_even_after_the_first_command(grid):
    script = grid.script(
        "#$ -N early", "#$", "true", "#$ -N late", "##$ -N a", "# $ -N b", " #$ -N c"
    )
    assert grid.show(grid.submit("-h", script))["job_name"] == "late"


def test_unknown_resource_queue_or_parallel_environment_is_refused(grid):
    script = grid.script("true")
    assert 'unknown resource "no_such"' in grid.rejected("-l", "no_such=1", script)
    assert 'unknown queue "no_such"' in grid.rejected("-q", "no_such", script)
    assert '"no_such" does not exist' in grid.rejected("-pe", "no_such", "2", script)


# Directories and output files


def test_job_runs_at_home_unless_cwd_is_given(grid):
    script = grid.script("pwd -P")
    grid.wait(
        grid.submit("-j", "y", "-o", grid.dir / "default.out", script, cwd=False),
        grid.submit("-cwd", "-j", "y", "-o", grid.dir / "cwd.out", script, cwd=False),
    )
    assert grid.read("default.out") == os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) + "\n"
    assert grid.read("cwd.out") == f"{grid.dir}\n"


def test_default_output_files_are_named_after_job_name_id_and_task(grid):
    script = grid.script(BOTH_STREAMS)
    job, array = grid.submit(script), grid.submit("-N", "many", "-t", "1-2", script)
    grid.wait(job, array)
    assert (grid.read(f"job.sh.o{job}"), grid.read(f"job.sh.e{job}")) == ("out\n", "err\n")
    assert grid.names("many.*") == [
        f"many.{stream}{array}.{task}" for stream in "eo" for task in (1, 2)
    ]


def test_directory_as_output_path_gets_the_default_file_names(grid):
    (grid.dir / "outs").mkdir()
    (grid.dir / "errs").mkdir()
    job = grid.finish(
        "-N", "logs", "-o", "outs", "-e", f"{grid.dir}/errs/", grid.script(BOTH_STREAMS)
    )
    assert (grid.read(f"outs/logs.o{job}"), grid.read(f"errs/logs.e{job}")) == ("out\n", "err\n")


def test_join_sends_errors_to_the_output_file_and_ignores_e(grid):
    job = grid.finish("-j", "y", "-e", "unused.err", grid.script(BOTH_STREAMS))
    assert grid.read(f"job.sh.o{job}") == "out\nerr\n"
    assert grid.names("*") == ["job.sh", f"job.sh.o{job}"]


# What runs, and with which environment


def test_binary_job_is_a_command_line_read_by_a_shell(grid):
    job = grid.finish("-b", "y", "echo", "id", "$JOB_ID")
    assert grid.read(f"echo.o{job}") == f"id {job}\n"


def test_shebang_picks_the_interpreter(grid):
    assert grid.output_of(grid.script("some text", shebang="#!/bin/cat")) == [
        "#!/bin/cat",
        "some text",
    ]


def test_shell_option_sets_shell_and_picks_the_shell_of_a_binary_job(grid):
    # Whether -S also beats a script's #! line depends on the queue's settings, so it is left open.
    for shell in ("/bin/bash", "/bin/sh"):
        (line,) = grid.output_of("-S", shell, "-b", "y", "echo", "$SHELL", "${0##*/}")
        assert line.split() == [shell, os.path.basename(shell)]


def test_variables_are_passed_on_only_with_v_or_capital_v(grid):
    script = grid.script('echo "${CASE_A-unset}|${CASE_B-unset}|${CASE_C-unset}"')
    env = {"CASE_A": "one two", "CASE_B": "b"}
    assert grid.output_of(script, env=env) == ["unset|unset|unset"]
    assert grid.output_of("-v", "CASE_A,CASE_C=given", script, env=env) == ["one two|unset|given"]
    assert grid.output_of("-V", "-v", "CASE_C=given", script, env=env) == ["one two|b|given"]


def test_job_environment_describes_the_job(grid):
    job = grid.finish("-N", "probe", "-q", "main", grid.script("env"))
    seen = dict(re.findall(r"^(\w+)=(.*)$", grid.read(f"probe.o{job}"), re.M))
    expected = {
        "JOB_ID": job,
        "JOB_NAME": "probe",
        "QUEUE": "main",
        "NSLOTS": "1",
        "NHOSTS": "1",
        "RESTARTED": "0",
        "USER": USER,
        "SGE_O_WORKDIR": str(grid.dir),
        "SGE_O_PATH": grid.env["PATH"],
        "SGE_STDOUT_PATH": f"{grid.dir}/probe.o{job}",
        "SGE_STDERR_PATH": f"{grid.dir}/probe.e{job}",
        "PE_HOSTFILE": None,
    }
    assert {name: seen.get(name) for name in expected} == expected
    assert seen["SGE_ROOT"] and seen["ARC"]


def test_smp_job_gets_its_slots_on_one_host_and_a_host_file(grid):
    summary, row = grid.output_of(
        "-pe", "smp", "3", grid.script("echo $PE $NSLOTS $NHOSTS", 'cat "$PE_HOSTFILE"')
    )
    host, slots, queue, _binding = row.split()
    assert summary == "smp 3 1"
    assert host in grid.hosts() and (slots, queue) == ("3", f"main@{host}")


def test_sync_waits_and_returns_the_jobs_exit_code(grid):
    for code in (0, 7):
        done = grid.run(
            "qsub", "-cwd", "-sync", "y", grid.script(f"touch ran.{code}", f"exit {code}")
        )
        assert done.returncode == code and grid.exists(f"ran.{code}")
        assert (
            f"Job {grid.submitted[-1]} exited with exit code {code}." in done.stdout + done.stderr
        )


def test_job_is_killed_at_its_hard_time_limit(grid):
    job = grid.finish("-l", "h_rt=0:0:3", grid.script("echo before", grid.GATE, "echo after"))
    (record,) = grid.account(job)
    assert grid.read(f"job.sh.o{job}") == "before\n"
    assert record["exit_status"].split()[0] == "137" and record["failed"].split()[0] != "0"


# Arrays


def test_array_runs_one_task_per_step_and_tells_each_its_range(grid):
    job = grid.finish("-t", "2-8:3", grid.script(TASK_VARIABLES))
    seen = {name: grid.read(name) for name in grid.names("*.o*")}
    assert seen == {f"job.sh.o{job}.{task}": f"{task} 2 8 3\n" for task in (2, 5, 8)}


def test_tc_limits_the_tasks_that_run_at_once(grid):
    job = grid.submit("-t", "1-4", "-tc", "2", grid.script("touch started.$SGE_TASK_ID", grid.GATE))
    grid.eventually(lambda: grid.names("started.*"), ["started.1", "started.2"])
    time.sleep(2)  # a third task would have started by now
    assert [(row[4], row[-1]) for row in grid.rows(job) if row[4] != "r"] == [("qw", "3,4")]
    grid.open_gate()
    grid.wait(job)
    assert len(grid.names("started.*")) == 4


# Holds and dependencies


def test_hold_jid_waits_for_a_job_id_even_if_that_job_fails(grid):
    first = grid.submit(grid.script(grid.GATE, "echo first >> order", "exit 1"))
    second = grid.submit("-hold_jid", first, grid.script("echo second >> order"))
    assert grid.states(second) == ["hqw"]
    grid.open_gate()
    grid.wait(first, second)
    assert grid.read("order") == "first\nsecond\n"


def test_job_waits_in_qw_on_a_full_cluster_and_qhold_makes_that_hqw(grid):
    for _ in grid.hosts():
        grid.running("-pe", "smp", "4")
    job = grid.submit(grid.script("true"))
    assert grid.states(job) == ["qw"]
    grid.out("qhold", job)
    assert grid.states(job) == ["hqw"]
    grid.out("qrls", job)
    assert grid.states(job) == ["qw"]


# Status, deletion and accounting


def test_qstat_columns_for_a_running_job_and_a_held_array(grid):
    job, array = (
        grid.running("-N", "a_rather_long_name", "-pe", "smp", "2"),
        grid.held("-t", "1-9:2"),
    )
    header, rule, *rows = (" ".join(line.split()) for line in grid.lines("qstat"))
    assert header == "job-ID prior name user state submit/start at queue slots ja-task-ID"
    assert set(rule) == {"-"} and len(rows) == 2
    user, when = re.escape(USER[:12]), r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d"
    assert re.fullmatch(rf"{job} \d\.\d{{5}} a_rather_l {user} r {when} main@\S+ 2", rows[0])
    assert re.fullmatch(rf"{array} \d\.\d{{5}} job\.sh {user} hqw {when} 1 1-9:2", rows[1])


def test_qstat_xml_separates_running_from_pending_jobs(grid):
    running, pending = grid.running("-N", "a_rather_long_name"), grid.held()
    root = ElementTree.fromstring(grid.out("qstat", "-xml"))
    (first,), (second,) = root.findall("queue_info/job_list"), root.findall("job_info/job_list")
    tags = ("JB_job_number", "JB_name", "JB_owner", "state", "slots")
    assert (root.tag, first.get("state"), second.get("state")) == ("job_info", "running", "pending")
    assert [first.findtext(tag) for tag in tags] == [running, "a_rather_long_name", USER, "r", "1"]
    assert [second.findtext(tag) for tag in tags] == [pending, "job.sh", USER, "hqw", "1"]
    assert first.findtext("queue_name") in [f"main@{host}" for host in grid.hosts()]
    assert second.findtext("queue_name") == ""


def test_qstat_j_describes_a_job_until_it_has_ended(grid):
    job = grid.held("-N", "shown", "-q", "main")
    expected = {
        "job_number": job,
        "job_name": "shown",
        "owner": USER,
        "cwd": str(grid.dir),
        "hard_queue_list": "main",
    }
    assert expected.items() <= grid.show(job).items()
    grid.out("qrls", job)
    grid.eventually(lambda: grid.run("qstat", "-j", job).returncode, 1)
    assert grid.run("qstat", "-j", job).stderr.split() == [
        "Following",
        "jobs",
        "do",
        "not",
        "exist:",
        job,
    ]


def test_qdel_removes_waiting_jobs_and_kills_running_ones(grid):
    running, waiting = grid.running(), grid.held()
    said = grid.lines("qdel", running, waiting)
    assert said == [
        f"{USER} has registered the job {running} for deletion",
        f"{USER} has deleted job {waiting}",
    ]
    grid.wait(running, waiting)
    assert grid.account(running)[0]["exit_status"].split()[0] == "137"


def test_qdel_removes_single_array_tasks(grid):
    job = grid.submit("-h", "-t", "1-5", grid.script("touch ran.$SGE_TASK_ID"))
    assert grid.out("qdel", f"{job}.2") == f"{USER} has deleted job-array task {job}.2\n"
    grid.out("qdel", job, "-t", "4-5")
    grid.out("qrls", job)
    grid.wait(job)
    assert grid.names("ran.*") == ["ran.1", "ran.3"]


def test_qdel_of_an_unknown_job_fails(grid):
    done = grid.run("qdel", NO_SUCH_JOB)
    assert done.returncode == 1
    assert f'job "{NO_SUCH_JOB}" does not exist' in done.stdout + done.stderr


def test_qacct_reports_a_nonzero_exit_status_without_calling_it_failed(grid):
    job = grid.finish("-N", "counted", grid.script("exit 7"))
    (record,) = grid.account(job)
    expected = {
        "jobnumber": job,
        "jobname": "counted",
        "owner": USER,
        "qname": "main",
        "taskid": "undefined",
    }
    assert expected.items() <= record.items()
    assert (record["exit_status"], record["failed"]) == ("7", "0")


# The cluster


def test_qhost_lists_global_and_then_every_execution_host(grid):
    header, rule, *rows = map(str.split, grid.lines("qhost"))
    assert header[:3] == ["HOSTNAME", "ARCH", "NCPU"] and {"LOAD", "MEMTOT", "MEMUSE"} <= set(
        header
    )
    assert set(rule[0]) == {"-"} and all(len(row) == len(header) for row in rows)
    assert rows[0] == ["global"] + ["-"] * (len(header) - 1)
    assert sorted(short(row[0]) for row in rows[1:]) == sorted(map(short, grid.hosts())) != []


def test_qconf_lists_queues_and_parallel_environments_one_per_line(grid):
    assert "main" in grid.lines("qconf", "-sql")
    assert "smp" in grid.lines("qconf", "-spl")


def test_qconf_sc_describes_the_requestable_resources(grid):
    header, *lines = grid.lines("qconf", "-sc")
    table = {row[0]: row[1:] for row in map(str.split, lines) if not row[0].startswith("#")}
    columns = "#name shortcut type relop requestable consumable default urgency"
    assert header.split() == columns.split()
    assert table["slots"][:5] == ["s", "INT", "<=", "YES", "YES"]
    assert table["h_rt"][:4] == ["h_rt", "TIME", "<=", "YES"]
    assert table["h_vmem"][:4] == ["h_vmem", "MEMORY", "<=", "YES"]
