"""qsub beyond the conformance cases. Those without `site` pass on Grid Engine 8.1.9 too."""

import os
import pwd
import re
import signal
import subprocess
import time

import pytest

SPIN = "while :; do sleep 0.1; done"


@pytest.mark.parametrize(
    ("words", "code", "text"),
    [
        ("-bad job.sh", 2, 'qsub: invalid option argument "-bad"'),
        ("-N", 2, "qsub: -N option must have argument"),
        ("absent.sh", 14, "error opening absent.sh: No such file or directory"),
        ("", 4, "no input read from stdin"),
        ("-b y", 2, "qsub: command required for a binary job"),
        ("-N 1a job.sh", 1, '"1a" is not a valid object name (cannot start with a digit)'),
        ("-N a:b job.sh", 1, "Unable to run job: Colon (':') not allowed in objectname"),
        ("-t 0-3 job.sh", 1, "job rejected: 0 is an invalid task id"),
        ("-t 1-3:0 job.sh", 7, "qsub: Negative or zero step in range is not allowed"),
        ("-tc 2 job.sh", 1, 'invalid "task concurrency" value in job request'),
        ("-l h_rt=1:30 job.sh", 1, 'attribute "h_rt" is not a time value'),
        ("-l h_vmem=1GB job.sh", 1, 'attribute "h_vmem" is not a memory value'),
        ("-pe smp job.sh", 7, 'The initial portion of string "job.sh" contains no decimal number'),
        ("-pe smp 0 job.sh", 1, "pe range must be greater than zero"),
        ("-P absent job.sh", 1, 'the requested project "absent" does not exist'),
        ("-p 2000 job.sh", 7, "Must be an integer from -1023 to 1024"),
        ("-j true job.sh", 7, 'qsub: invalid option argument "-j true"'),
        ("-a 13011200 job.sh", 7, 'Wrong date/time format "13011200" specified to -a option'),
        ("-ar 5 job.sh", 1, "the advance reservation id 5 is invalid"),
        ("-w e -pe smp 9 job.sh", 1, "Unable to run job: error: no suitable queues"),
    ],
)
def test_a_mistake_gets_grid_engines_words_and_exit_code(grid, words, code, text):
    grid.script("true")
    done = grid.run("qsub", "-cwd", "-h", *words.split())
    assert (done.returncode, done.stdout) == (code, "") and text in done.stderr, done


def test_request_files_come_before_directives_and_option_files_stand_in_place(grid):
    (grid.dir / ".sge_request").write_text("# defaults\n-A file -p -3\n-l h_rt=5,h_vmem=1G\n")
    (grid.dir / "more").write_text("-N named\n")
    script = grid.script("#$ -p -7 # a comment", "#$ -l h_rt=::9", '#$ -o "a b"')
    shown = grid.show(grid.submit("-h", "-@", "more", script))
    assert (shown["account"], shown["priority"], shown["job_name"]) == ("file", "-7", "named")
    assert set(shown["hard resource_list"].split(",")) == {"h_rt=9", "h_vmem=1G"}
    assert shown["stdout_path_list"] == "NONE:NONE:a b"


def test_script_on_standard_input_with_its_own_prefix_and_arguments(grid):
    job = grid.finish("-C", "#%", stdin="#% -j y\n#$ -N no\necho $JOB_NAME >&2\n")
    assert grid.read(f"STDIN.o{job}") == "STDIN\n"
    assert grid.output_of(grid.script('printf "%s\\n" "$@"'), "-N", "$HOME") == ["-N", "$HOME"]


def test_output_paths_take_variables_and_are_appended_to(grid):
    (grid.dir / "in").write_text("fed\n")
    (grid.dir / "all").write_text("old\n")
    named = "$JOB_NAME.$JOB_ID.$TASK_ID.$USER.{x}"
    script = grid.script("cat; echo new >&2")
    job = grid.finish("-t", "2", "-N", "a", "-i", "in", "-o", named, "-e", ":all", script)
    assert grid.read(f"a.{job}.2.{pwd.getpwuid(os.getuid()).pw_name}.{{x}}") == "fed\n"
    assert grid.read("all") == "old\nnew\n"


def test_the_schedulers_variables_beat_those_passed_on(grid):
    script = grid.script("echo $JOB_NAME $SGE_TASK_ID $NSLOTS $HOME")
    seen = grid.output_of("-v", "JOB_NAME=x,SGE_TASK_ID=5,NSLOTS=9,HOME=/x", script)
    assert seen == [f"job.sh undefined 1 {pwd.getpwuid(os.getuid()).pw_dir}"]


def test_sync_reports_each_task_and_death_by_a_signal(grid):
    script = grid.script("exit $((SGE_TASK_ID - 1))")
    done = grid.run("qsub", "-cwd", "-sync", "y", "-t", "1-2", script)
    job = grid.submitted[-1]
    assert done.returncode == 1 and f"Job {job}.1 exited with exit code 0." in done.stdout
    assert done.stderr == f"Job {job}.2 exited with exit code 1.\n"
    done = grid.run("qsub", "-cwd", "-sync", "y", grid.script("kill -9 $$"))
    assert (done.returncode, done.stderr.split()[2:]) == (
        1,
        ["exited", "because", "of", "signal", "SIGKILL"],
    )


def test_interrupting_sync_deletes_the_job(grid, site):
    command = ["qsub", "-cwd", "-terse", "-sync", "y", "-h", grid.script("true")]
    with subprocess.Popen(command, cwd=grid.dir, env=grid.env, stdout=subprocess.PIPE) as qsub:
        job = qsub.stdout.readline().decode().strip()
        assert grid.states(job) == ["hqw"]
        qsub.send_signal(signal.SIGTERM)
    assert qsub.returncode != 0
    grid.wait(job)


def test_exit_99_runs_the_job_again(grid):
    job = grid.finish(grid.script("echo $RESTARTED", "[ $RESTARTED = 1 ] || exit 99"))
    assert grid.read(f"job.sh.o{job}") == "0\n1\n"
    assert [each["failed"].split()[0] for each in grid.account(job, 2)] == ["25", "0"]


def test_exit_100_is_an_error_state_that_keeps_dependents_waiting(grid, site):
    failing = grid.submit("-N", "first", grid.script("[ -e mended ] || exit 100"))
    after = grid.submit("-hold_jid", "fir*", grid.script("true"))
    grid.eventually(lambda: grid.states(failing), ["Eqw"])
    assert grid.states(after) == ["hqw"]
    assert grid.show(failing)["scheduling info"] == "Job is in error state"
    (grid.dir / "mended").touch()
    grid.out("qrls", failing)
    grid.wait(failing, after)
    assert [each["exit_status"] for each in grid.account(failing, 2)] == ["100", "0"]


def test_jobs_that_are_gone_or_unknown_are_no_obstacle(grid):
    gone = grid.finish(grid.script("true"))
    grid.finish("-hold_jid", f"{gone},9999998,nobody", grid.script("touch ran"))
    assert grid.exists("ran")


def test_each_task_waits_for_its_counterpart_however_that_ends(grid):
    script = grid.script(f"[ $SGE_TASK_ID = 1 ] || {{ {grid.GATE}; }}", "exit 1")
    first = grid.submit("-t", "1-2", script)
    second = grid.submit("-t", "1-2", "-hold_jid_ad", first, grid.script("touch ran.$SGE_TASK_ID"))
    grid.eventually(lambda: [(row[4], row[-1]) for row in grid.rows(second)], [("hqw", "2")])
    assert grid.names("ran.*") == ["ran.1"]
    assert "same range" in grid.rejected("-t", "1-5", "-hold_jid_ad", first, "job.sh")
    grid.open_gate()
    grid.wait(first, second)
    assert grid.names("ran.*") == ["ran.1", "ran.2"]


def test_a_start_time_keeps_a_job_in_qw(grid):
    later = time.localtime(time.time() + 86400)
    job = grid.submit("-a", time.strftime("%Y%m%d%H%M.%S", later), grid.script("true"))
    assert grid.show(job)["execution_time"] == time.asctime(later)
    assert grid.states(job) == ["qw"] and job in grid.out("qstat", "-s", "ha")


def test_soft_time_limit_and_notify_warn_before_the_end(grid):
    traps = "trap 'echo usr1; exit' USR1; trap 'echo usr2; exit' USR2; touch up.$JOB_ID"
    script = grid.script("exec 2>/dev/null", traps, SPIN)
    soft, told = grid.submit("-l", "s_rt=2", script), grid.submit("-notify", script)
    grid.until(lambda: grid.exists(f"up.{told}"))
    grid.out("qdel", told)
    grid.wait(soft, told)
    assert [grid.read(f"job.sh.o{job}") for job in (soft, told)] == ["usr1\n", "usr2\n"]


def test_limits_reach_the_processes(grid):
    script = grid.script("ulimit -St; ulimit -Ht; ulimit -Ss; ulimit -Hf")
    asked = "s_cpu=50,h_cpu=0:1:0,h_stack=4M,h_fsize=1M"
    assert grid.output_of("-l", asked, script) == ["50", "60", "4096", "1024"]


def test_verification_submits_nothing(grid):
    script = grid.script("true")
    assert grid.out("qsub", "-w", "v", script) == "verification: found suitable queue(s)\n"
    assert "verification: no suitable queues" in grid.rejected("-w", "v", "-pe", "smp", "9", script)
    assert re.search(r"^job_name: +job.sh$", grid.out("qsub", "-verify", script), re.M)
    assert grid.out("qstat") == ""


def test_now_starts_a_job_at_once_or_not_at_all(grid):
    done = grid.run("qsub", "-cwd", "-now", "y", grid.script("true"))
    assert done.returncode == 0 and "has been successfully scheduled" in done.stderr
    for _ in grid.hosts():
        grid.running("-pe", "smp", "4")
    done = grid.run("qsub", "-cwd", "-now", "y", grid.script("true"))
    assert done.returncode == 1 and "could not be scheduled" in done.stderr
    grid.wait(grid.submitted[-1])


# Where Headway differs on purpose, or has to be configured


def test_shell_option_beats_the_first_line_and_a_windows_script_runs(grid, site):
    text = "\ufeff#!/bin/cat\r\n#$ -S /bin/bash\r\n#$ -o new/folder/\r\necho $LINENO\r\n"
    (grid.dir / "1 st.sh").write_bytes(text.encode())
    job = grid.finish("1 st.sh")
    assert grid.read(f"new/folder/1_st.sh.o{job}") == "4\n"


def test_whatever_has_no_effect_is_told_on_standard_error(grid, site):
    script = grid.script("#$ -js 3", "#$ -b y", "#$ -l s_vmem=1G", "#$ -N a")
    done = grid.run("qsub", "-terse", "-h", "-N", "b", "-binding", "pe", "linear:1", script)
    assert done.stdout.strip().isdigit()
    assert [line.split()[2] for line in done.stderr.splitlines()] == ["-js", "-b"]
    assert "-ckpt is not supported" in grid.rejected("-ckpt", "blcr", script)
    assert "(line 2 of job.sh)" in grid.rejected(grid.script("#$ -N a b"))


def test_parallel_environments_lay_slots_out(grid, site):
    site.configure('[layouts.rr]\nspread = "round-robin"\n[layouts.two]\nprocs_per_node = 2\n')
    script = grid.script('echo $PE $NSLOTS $NHOSTS $(cut -d" " -f2 $PE_HOSTFILE)')
    for words, seen in (
        ("mpi 6", "mpi 6 2 4 2"),
        ("mpi 2-", "mpi 8 2 4 4"),
        ("sm* -9", "smp 4 1 4"),
        ("rr 5", "rr 5 2 3 2"),
        ("two 3-4", "two 4 2 2 2"),
    ):
        assert grid.output_of("-pe", *words.split(), script) == [seen]
    assert "takes slots in 2s" in grid.rejected("-pe", "two", "3", script)
    assert "allocation_rule    $round_robin" in grid.lines("qconf", "-sp", "rr")


def test_queues_and_resources_choose_the_host(grid, site):
    site.configure(
        '[partitions.main]\nnodes = "n[1-2]"\ndefault = true\n[partitions.far]\nnodes = "n2"\n'
        "[attributes.licence]\nconsumable = true\ntotal = 3\n[queues.physics]\n"
        '[nodes.n2]\nattributes = { model = "a100", scratch = "2G", fast = true }\n'
    )
    script = grid.script("echo $QUEUE@$HOSTNAME")
    for words in (
        *("-q main@n2", "-q *@n2", "-q main@@far", "-l h=n2", "-l hostname=!n1", "-l fast"),
        *(
            "-l model=a1*,scratch=1.5g,arch=lx-*",
            "-soft -l model=a100",
            "-pe mpi 1 -masterq main@n2",
        ),
    ):
        assert grid.output_of(*words.split(), script) == ["main@n2"], words
    assert grid.output_of("-l", "q=far", script) == ["far@n2"]
    job = grid.held("-P", "physics", "-pe", "smp", "3", "-l", "licence=1,h_vmem=1G,excl", "-r", "y")
    view = site.wire.ask("show", job=job, raw=True)
    assert (view["queue"], view["memory"], view["cpus"]) == ("physics", 3 << 30, 3)
    assert view["record"]["shape"]["exclusive"] and view["record"]["rules"].get("rerun", True)
    assert "no suitable queues" in grid.rejected("-pe", "smp", "4", "-l", "licence=1", script)
    assert "no suitable queues" in grid.rejected("-l", "gpu=1", script)


def test_a_job_that_submits_passes_on_none_of_its_own_variables(grid, site):
    grid.script("echo ${PE-none} ${PE_HOSTFILE-none} $SGE_TASK_ID $NSLOTS $KEPT", name="inner.sh")
    outer = grid.script("qsub -cwd -V -sync y -o inner inner.sh")
    grid.finish("-t", "3", "-pe", "smp", "2", "-v", "KEPT='a,b'", outer)
    assert grid.read("inner") == "none none undefined 1 a,b\n"


def test_a_missing_directory_fails_the_job_with_its_cause(grid, site):
    done = grid.run("qsub", "-sync", "y", "-wd", "absent", grid.script("true"))
    assert done.returncode == 1 and f"{grid.dir}/absent" in done.stderr
    assert grid.account(grid.submitted[-1])[0]["failed"].split()[0] == "28"
