"""Cases that pass on Slurm 22.05.8. Each one stands alone; see conftest.py."""

import getpass
import os
import re
import time

from tests.compat.slurm import real

USER = getpass.getuser()


# Directives and options


def test_command_line_beats_environment_beats_directive(cluster):
    script = cluster.script("#SBATCH --hold", "#SBATCH -J from-script", "#SBATCH -t 7", "true")
    env = {"SBATCH_JOB_NAME": "from-env"}
    assert cluster.queue(cluster.submit(script), "%j %l") == "from-script 7:00"
    assert cluster.queue(cluster.submit(script, env=env), "%j %l") == "from-env 7:00"
    assert (
        cluster.queue(cluster.submit("-J", "from-cli", script, env=env), "%j %l") == "from-cli 7:00"
    )


def test_directives_stop_at_the_first_command(cluster):
    script = cluster.script(
        "", "# a remark", "#SBATCH -J early", "", "#SBATCH -t 7", "true", "#SBATCH -J late"
    )
    assert cluster.queue(cluster.submit("-H", script), "%j %l") == "early 7:00"


def test_directives_take_quotes_and_trailing_comments_but_no_variables(cluster):
    script = cluster.script(
        '#SBATCH --job-name="two words"   # -J other',
        "#SBATCH --comment='$HOME #1'",
        "#SBATCH -t 7 # it's short",
        "true",
    )
    assert cluster.queue(cluster.submit("-H", script), "%j|%k|%l") == "two words|$HOME #1|7:00"


def test_script_without_shebang_or_without_content_is_refused(cluster):
    (cluster.dir / "bare.sh").write_text("echo hi\n")
    (cluster.dir / "empty.sh").write_text("")
    assert "#!" in cluster.rejected("bare.sh")
    assert "empty" in cluster.rejected("empty.sh")


def test_long_options_may_be_abbreviated_unless_ambiguous(cluster):
    job = cluster.held("--job=short", "--part", "main", "--cpus-per-t=2", "-t7")
    assert (
        cluster.out("squeue", "--noh", "--job", job, "--format=%j %P %C %l")
        == "short main 2 7:00\n"
    )
    assert "ambiguous" in cluster.rejected("--cpus=2", "--wrap", "true")
    assert "--no-such-option" in cluster.rejected("--no-such-option", "--wrap", "true")


def test_time_limit_formats_round_up_to_minutes(cluster):
    expected = {
        "90": "1:30:00",
        "5:30": "6:00",
        "0:0:1": "1:00",
        "2:03:00": "2:03:00",
        "36:00:00": "1-12:00:00",
        "1-2": "1-02:00:00",
        "1-2:03": "1-02:03:00",
        "1-2:03:04": "1-02:04:00",
    }
    assert {given: cluster.queue(cluster.held("-t", given), "%l") for given in expected} == expected
    assert "time" in cluster.rejected("-t", "1h", "--wrap", "true")


def test_memory_formats_default_to_megabytes(cluster):
    expected = {
        "100": "100M",
        "500MB": "500M",
        "2g": "2G",
        "1GB": "1G",
        "2048": "2G",
        "1536M": "1.50G",
        "4096K": "4M",
    }
    assert {
        given: cluster.queue(cluster.held("--mem", given), "%m") for given in expected
    } == expected
    assert "mutually exclusive" in cluster.rejected(
        "--mem=1G", "--mem-per-cpu=1G", "--wrap", "true"
    )


def test_script_comes_from_standard_input_when_none_is_named(cluster):
    job = cluster.finish(stdin="#!/bin/sh\n#SBATCH -c 2\necho $SLURM_CPUS_PER_TASK\n")
    assert cluster.read(f"slurm-{job}.out") == "2\n"
    assert cluster.queue(job, "%j") == "sbatch"


# Submission, files and environment


def test_wrap_announces_the_job_and_merges_both_streams(cluster):
    said = cluster.out("sbatch", "--wrap", "echo $SLURM_JOB_NAME; echo oops >&2")
    job = re.fullmatch(r"Submitted batch job (\d+)\n", said).group(1)
    cluster.wait(job)
    assert cluster.read(f"slurm-{job}.out") == "wrap\noops\n"


def test_wait_returns_the_exit_code_after_printing_the_parsable_id(cluster):
    done = cluster.run("sbatch", "--parsable", "--wait", "--wrap", "touch ran; exit 7")
    assert done.returncode == 7
    assert re.fullmatch(r"\d+(;\S+)?\n", done.stdout)
    assert cluster.exists("ran")


def test_output_patterns_expand_job_name_node_and_user(cluster):
    job = cluster.finish(
        "-J",
        "pat",
        "-w",
        "n2",
        "-o",
        "%x.%j.%N.%u.out",
        "-e",
        "%8j.100%%.err",
        "--wrap",
        "echo out; echo err >&2",
    )
    # %N is the node's name or its short host name: they differ only where nodes share a host.
    (name,) = cluster.names("*.out")
    assert name in {
        f"pat.{job}.{node}.{USER}.out" for node in ("n2", os.uname().nodename.split(".")[0])
    }
    assert cluster.read(name) == "out\n"
    assert cluster.read(f"{job:0>8}.100%.err") == "err\n"


def test_export_forms_choose_what_the_job_sees(cluster):
    expected = {"ALL": "1 2 -", "NONE": "- - -", "ALL,C=3": "1 2 3", "A,C=3": "1 - 3"}
    script = cluster.script('echo "${A:--} ${B:--} ${C:--}"')
    jobs = {
        form: cluster.submit(f"--export={form}", script, env={"A": "1", "B": "2"})
        for form in expected
    }
    cluster.wait(*jobs.values())
    assert {
        form: cluster.read(f"slurm-{job}.out").splitlines()[-1] for form, job in jobs.items()
    } == expected


def test_batch_environment_describes_a_single_node_job(cluster):
    job = cluster.finish(
        "-J", "envy", "-w", "n2", "-n", "1", "-c", "2", "--mem", "1G", "--wrap", "env > env.txt"
    )
    expected = f"""
        SLURM_JOB_ID={job} SLURM_JOBID={job} SLURM_JOB_NAME=envy SLURM_JOB_PARTITION=main
        SLURM_JOB_NODELIST=n2 SLURM_NODELIST=n2 SLURMD_NODENAME=n2 SLURM_JOB_NUM_NODES=1
        SLURM_NNODES=1 SLURM_NTASKS=1 SLURM_NPROCS=1 SLURM_CPUS_PER_TASK=2 SLURM_CPUS_ON_NODE=2
        SLURM_JOB_CPUS_PER_NODE=2 SLURM_MEM_PER_NODE=1024 SLURM_PROCID=0 SLURM_LOCALID=0
        SLURM_NODEID=0 SLURM_JOB_USER={USER}
    """
    assert set(expected.split()) - set(cluster.read("env.txt").splitlines()) == set()


def test_variables_for_options_not_given_stay_unset(cluster):
    names = (
        "SLURM_NTASKS SLURM_CPUS_PER_TASK SLURM_NTASKS_PER_NODE "
        "SLURM_ARRAY_TASK_ID SLURM_RESTART_COUNT SLURM_STEP_ID"
    )
    cluster.finish("--wrap", "env > env.txt")
    seen = {line.split("=")[0] for line in cluster.read("env.txt").splitlines()}
    assert "SLURM_JOB_ID" in seen
    assert seen & set(names.split()) == set()


def test_script_runs_once_on_the_first_node_however_many_tasks(cluster):
    cluster.finish("-N2", "-n4", "--wrap", "echo $SLURMD_NODENAME >> runs")
    assert cluster.read("runs") == "n1\n"


def test_equal_counts_per_node_are_compressed(cluster):
    echo = (
        "echo $SLURM_JOB_NODELIST $SLURM_TASKS_PER_NODE "
        "$SLURM_JOB_CPUS_PER_NODE $SLURM_NTASKS $SLURM_NTASKS_PER_NODE"
    )
    assert cluster.output_of("-N2", "--ntasks-per-node=2", "-c2", "--wrap", echo) == [
        "n[1-2] 2(x2) 4(x2) 4 2"
    ]


def test_impossible_requests_are_refused_at_submission(cluster):
    assert "nvalid partition" in cluster.rejected("-p", "nowhere", "--wrap", "true")
    assert "Requested node configuration is not available" in cluster.rejected(
        "--mem=9000", "--wrap", "true"
    )
    assert "Requested node configuration is not available" in cluster.rejected(
        "-c5", "--wrap", "true"
    )
    assert "Invalid node name" in cluster.rejected("-w", "n9", "--wrap", "true")
    assert "Invalid feature" in cluster.rejected("-C", "nosuchfeature", "--wrap", "true")
    assert "Job dependency problem" in cluster.rejected("-d", "afterok:", "--wrap", "true")
    assert "Invalid job array specification" in cluster.rejected("-a", "5-1", "--wrap", "true")


# Arrays


def test_array_with_a_step_sets_its_variables(cluster):
    echo = (
        "echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX"
    )
    job = cluster.finish(
        "-a", "1-7:3", "--wrap", echo + " $SLURM_ARRAY_TASK_STEP $SLURM_ARRAY_TASK_COUNT"
    )
    assert cluster.names("slurm-*") == [f"slurm-{job}_{index}.out" for index in (1, 4, 7)]
    assert cluster.read(f"slurm-{job}_4.out") == f"{job} 4 1 7 3 3\n"


def test_array_limit_caps_the_running_tasks(cluster):
    job = cluster.submit("-a", "1-4%2", "--wrap", cluster.GATE)
    expected = [f"{job}_1 R None", f"{job}_2 R None", f"{job}_[3-4%2] PD JobArrayTaskLimit"]
    cluster.eventually(lambda: sorted(cluster.queue(job, "%i %t %r").splitlines()), expected)
    cluster.open_gate()
    assert cluster.account(job, "State", "-X", rows=4) == ["COMPLETED"] * 4


def test_squeue_folds_a_pending_array_unless_asked_not_to(cluster):
    job = cluster.held("-a", "1-3,8")
    assert cluster.queue(job, "%i") == f"{job}_[1-3,8]"
    unfolded = cluster.lines("squeue", "-h", "-r", "-j", job, "-o", "%i %F %K")
    assert unfolded == [f"{job}_{index} {job} {index}" for index in (1, 2, 3, 8)]


# Dependencies


def test_afterok_waits_for_success(cluster):
    first = cluster.running(after="echo made > product")
    second = cluster.submit("-d", f"afterok:{first}", "--wrap", "cat product")
    cluster.eventually(
        lambda: cluster.queue(second, "%T %r %E"),
        f"PENDING Dependency afterok:{first}(unfulfilled)",
    )
    cluster.open_gate()
    cluster.wait(second)
    assert cluster.read(f"slurm-{second}.out") == "made\n"


def test_failure_releases_afternotok_and_afterany_but_strands_afterok(cluster):
    first = cluster.submit("-H", "--wrap", "exit 1")
    jobs = {
        kind: cluster.submit("-d", f"{kind}:{first}", "--wrap", f"touch {kind}.ran")
        for kind in ("afterok", "afternotok", "afterany")
    }
    cluster.out("scontrol", "release", first)
    cluster.wait(jobs["afternotok"], jobs["afterany"])
    cluster.eventually(
        lambda: cluster.queue(jobs["afterok"], "%T %r"), "PENDING DependencyNeverSatisfied"
    )
    assert cluster.names("*.ran") == ["afterany.ran", "afternotok.ran"]


def test_comma_needs_all_dependencies_and_question_mark_any(cluster):
    never, soon = cluster.held(), cluster.held()
    both = cluster.submit("-d", f"afterok:{never},afterok:{soon}", "--wrap", "true")
    either = cluster.submit("-d", f"afterok:{never}?afterok:{soon}", "--wrap", "true")
    cluster.out("scontrol", "release", soon)
    cluster.wait(either)
    assert cluster.queue(either, "%T") == "COMPLETED"
    assert cluster.queue(both, "%T %r") == "PENDING Dependency"


def test_afterok_on_an_array_waits_for_every_task(cluster):
    first = cluster.submit(
        "-a", "0-2", "--wrap", "sleep $SLURM_ARRAY_TASK_ID; touch $SLURM_ARRAY_TASK_ID.ran"
    )
    assert cluster.output_of("-d", f"afterok:{first}", "--wrap", "echo *.ran") == [
        "0.ran 1.ran 2.ran"
    ]


# Hold, requeue, signals and cancellation


def test_hold_keeps_a_job_pending_until_release(cluster):
    first = cluster.running()
    job = cluster.submit("-d", f"afterany:{first}", "--wrap", "touch ran")
    cluster.out("scontrol", "uhold", job)
    cluster.open_gate()
    cluster.wait(first)
    assert cluster.queue(job, "%T %r") == "PENDING JobHeldUser"
    cluster.out("scontrol", "release", job)
    cluster.wait(job)
    assert cluster.exists("ran")


def test_requeue_reruns_the_job_under_the_same_id(cluster):
    job = cluster.running(
        "--requeue", before='echo "$SLURM_JOB_ID ${SLURM_RESTART_COUNT:-none}" >> runs'
    )
    cluster.out("scontrol", "requeue", job)
    cluster.eventually(lambda: cluster.queue(job, "%T"), "PENDING")
    cluster.open_gate()
    # This skips the delay before the rerun. Slurm fails one in the second of the requeue.
    cluster.run("scontrol", "update", f"JobId={job}", f"StartTime=now+{3 * real.IN_USE}")
    cluster.wait(job)
    assert cluster.read("runs").splitlines() == [f"{job} none", f"{job} 1"]
    assert cluster.show(job)["Restarts"] == "1"


def test_signal_option_warns_the_steps_or_with_b_the_batch_shell(cluster):
    cluster.script('trap "touch $1.step; exit" USR1', cluster.GATE, name="step.sh")
    script = cluster.script(
        'trap "touch $1.shell" USR1', 'srun bash step.sh "$1" &', "wait", "sleep 1"
    )
    # One case for both forms: the warning is due 5 s after the start.
    plain = cluster.submit("-t", "2", "--signal=USR1@115", script, "plain")
    batch = cluster.submit("-t", "2", "--signal=B:USR1@115", script, "batch")
    cluster.until(
        lambda: cluster.exists("plain.step") and cluster.exists("batch.shell"), patience=100
    )
    cluster.wait(plain, batch)
    assert cluster.names("*.step") + cluster.names("*.shell") == ["plain.step", "batch.shell"]


def test_scancel_signal_reaches_the_steps_and_spares_the_shell(cluster):
    cluster.script('trap "echo step; exit" USR2', "touch ready", cluster.GATE, name="step.sh")
    job = cluster.submit(
        cluster.script('trap "echo shell" USR2', "srun bash step.sh > seen", "echo after")
    )
    cluster.until(lambda: cluster.exists("ready"))
    cluster.out("scancel", job, "--signal", "USR2")
    cluster.wait(job)
    assert cluster.read("seen") == "step\n"
    assert {"shell", "after"} & set(cluster.read(f"slurm-{job}.out").splitlines()) == {"after"}


def test_scancel_sends_term_and_the_job_is_recorded_as_cancelled(cluster):
    job = cluster.running(before="trap 'touch cleaned; exit 0' TERM")
    cluster.out("scancel", job)
    cluster.wait(job)
    assert cluster.exists("cleaned")
    cluster.eventually(lambda: cluster.account(job, "State", "-X"), [f"CANCELLED by {os.getuid()}"])
    assert cluster.run("scancel", "-Q", job).returncode == 0


def test_scancel_ends_the_background_children_too(cluster):
    cluster.script("touch ready", cluster.GATE, "touch survived", name="child.sh")
    job = cluster.running(before="bash -c 'bash child.sh; true' &")
    cluster.until(lambda: cluster.exists("ready"))
    cluster.out("scancel", job)
    cluster.wait(job)
    cluster.open_gate()
    time.sleep(1)
    assert not cluster.exists("survived")


def test_job_over_its_time_limit_ends_as_timeout(cluster, site):
    job = cluster.running("-t", "1")
    site.wire.ask("update", select={"ids": [job]}, changes={"time": 1})  # to save a minute
    cluster.eventually(lambda: cluster.queue(job, "%T %t %r"), "TIMEOUT TO TimeLimit", patience=130)
    cluster.eventually(lambda: cluster.account(job, "State", "-X"), ["TIMEOUT"])
    assert "DUE TO TIME LIMIT" in cluster.read(f"slurm-{job}.out")
