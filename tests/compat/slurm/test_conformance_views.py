"""Cases that pass on Slurm 22.05.8. Each one stands alone; see conftest.py."""

import getpass
import os
import re

USER = getpass.getuser()


# squeue, sinfo, sacct and scontrol


def test_squeue_default_columns(cluster):
    job = cluster.held("-J", "a-rather-long-name")
    assert cluster.lines("squeue", "-j", job) == [
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
        f"{job:>18}      main a-rather {USER[:8]:>8} PD       0:00      1 (JobHeldUser)",
    ]


def test_squeue_formats_pad_truncate_and_keep_literal_text(cluster):
    job = cluster.held("-J", "abcdef")
    assert cluster.lines("squeue", "-j", job, "-o", '"%i",%8j|%.8j|%.3j|%T') == [
        '"JOBID",NAME    |    NAME|NAM|STATE',
        f'"{job}",abcdef  |  abcdef|abc|PENDING',
    ]
    assert cluster.lines(
        "squeue", "-h", "-j", job, "-O", "JobArrayID,StateCompact:4,Name:.8,Reason:"
    ) == [f"{job:<20}PD    abcdefJobHeldUser"]


def test_squeue_shows_finished_jobs_only_when_states_ask_for_them(cluster):
    done, waiting = cluster.finish("--wrap", "exit 3"), cluster.held()
    listing = ("squeue", "-h", "--me", "-j", f"{done},{waiting}", "-o", "%i %t %r")
    failed, pending = f"{done} F NonZeroExitCode", f"{waiting} PD JobHeldUser"
    assert cluster.lines(*listing) == [pending]
    assert cluster.lines(*listing, "--states=failed,R") == [failed]
    assert set(cluster.lines(*listing, "-t", "all")) == {failed, pending}


def test_unknown_job_id_fails_squeue_and_scontrol_but_not_sacct(cluster):
    for argv in (["squeue", "-j", "9999999"], ["scontrol", "show", "job", "9999999"]):
        done = cluster.run(*argv)
        assert done.returncode == 1 and "Invalid job id specified" in done.stderr
    assert cluster.out("sacct", "-n", "-j", "9999999") == ""


def test_sinfo_groups_idle_nodes_and_marks_the_default_partition(cluster):
    listing = ("sinfo", "-p", "main")
    cluster.eventually(
        lambda: cluster.out(*listing, "-h", "-o", "%P|%a|%D|%t|%N|%c|%m"),
        "main*|up|2|idle|n[1-2]|4|8000\n",
    )
    assert cluster.lines(*listing)[0].split() == [
        "PARTITION",
        "AVAIL",
        "TIMELIMIT",
        "NODES",
        "STATE",
        "NODELIST",
    ]


def test_sacct_lists_the_batch_step_and_numbered_steps(cluster):
    job = cluster.finish(
        "-J", "steps", cluster.script("srun true", "srun -J named sh -c 'exit 4'", "exit 0")
    )
    rows = cluster.account(job, "JobID,JobName,State,ExitCode", rows=4)
    assert [row for row in rows if ".extern|" not in row] == [
        f"{job}|steps|COMPLETED|0:0",
        f"{job}.batch|batch|COMPLETED|0:0",
        f"{job}.0|true|COMPLETED|0:0",
        f"{job}.1|named|FAILED|4:0",
    ]


def test_sacct_layouts_fixed_width_and_parsable(cluster):
    job = cluster.finish("-J", "a-rather-long-name", "--wrap", "true")
    cluster.account(job, "JobID")
    listing = ("sacct", "-X", "-j", job)
    assert cluster.lines(*listing, "-P", "-o", "jobid,jobname") == [
        "JobID|JobName",
        f"{job}|a-rather-long-name",
    ]
    assert cluster.lines(*listing, "-np", "-o", "jobid,state") == [f"{job}|COMPLETED|"]
    assert cluster.lines(*listing, "-n", "-o", "jobid,jobname,state%12") == [
        f"{job:<12} a-rather-+    COMPLETED "
    ]


def test_sacct_finds_jobs_by_name_and_reports_their_resources(cluster):
    name = "run-" + os.urandom(6).hex()
    job = cluster.finish("-J", name, "-w", "n1", "-c2", "--mem=1G", "-t", "90", "--wrap", "true")
    fields = "JobIDRaw,User,Partition,NodeList,AllocCPUS,NNodes,ReqMem,Timelimit,State"
    query = (
        "sacct",
        "-nXP",
        "--clusters",
        "all",
        "--starttime",
        "now-1hours",
        "--endtime",
        "now",
        "--name",
        name,
    )
    cluster.eventually(
        lambda: cluster.lines(*query, "-o", fields),
        [f"{job}|{USER}|main|n1|2|1|1G|01:30:00|COMPLETED"],
    )
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
    assert re.fullmatch(
        rf"{stamp}\|{stamp}\|00:00:\d\d\n", cluster.out(*query, "-o", "Start,End,Elapsed")
    )


def test_scontrol_shows_a_running_job_and_its_node(cluster):
    job = cluster.running("-J", "shown", "-w", "n2", "-c2", "--mem=300", "-t", "5", "-o", "%j.log")
    expected = f"""
        JobId={job} JobName=shown UserId={USER}({os.getuid()}) JobState=RUNNING Partition=main
        NodeList=n2 BatchHost=n2 NumNodes=1 NumCPUs=2 TimeLimit=00:05:00 WorkDir={cluster.dir}
        StdOut={cluster.dir}/{job}.log
    """
    assert set(expected.split()) - set(cluster.out("scontrol", "show", "job", job).split()) == set()
    (node,) = cluster.lines("scontrol", "-o", "show", "node", "n2")
    expected = "NodeName=n2 CPUAlloc=2 CPUTot=4 RealMemory=8000 AllocMem=300 State=MIXED"
    assert set(expected.split()) - set(node.split()) == set()


def test_scontrol_expands_and_folds_host_lists(cluster):
    assert cluster.lines("scontrol", "show", "hostnames", "gpu[08-10,12],io") == [
        "gpu08",
        "gpu09",
        "gpu10",
        "gpu12",
        "io",
    ]
    assert cluster.lines("scontrol", "show", "hostname", "r[1-2]c[1-2]") == [
        "r1c1",
        "r1c2",
        "r2c1",
        "r2c2",
    ]
    inside_a_job = {"SLURM_NODELIST": "n[1-2]", "SLURM_JOB_NODELIST": "n[1-2]"}
    assert cluster.lines("scontrol", "show", "hostnames", env=inside_a_job) == ["n1", "n2"]
    assert cluster.lines("scontrol", "show", "hostlist", "a1,a2,a3,a5,b") == ["a[1-3,5],b"]


# srun and salloc


def test_srun_labels_tasks_and_places_them_in_blocks(cluster):
    echo = (
        "echo $SLURMD_NODENAME $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID "
        "$SLURM_NTASKS $SLURM_STEP_NODELIST"
    )
    assert sorted(cluster.lines("srun", "-l", "-N2", "--ntasks-per-node=2", "sh", "-c", echo)) == [
        "0: n1 0 0 0 4 n[1-2]",
        "1: n1 1 1 0 4 n[1-2]",
        "2: n2 2 0 1 4 n[1-2]",
        "3: n2 3 1 1 4 n[1-2]",
    ]


def test_srun_exits_with_the_highest_task_code(cluster):
    assert (
        cluster.run(
            "srun", "-n3", "sh", "-c", "exit $((SLURM_PROCID == 1 ? 5 : SLURM_PROCID))"
        ).returncode
        == 5
    )
    assert cluster.run("srun", "sh", "-c", "kill -TERM $$").returncode == 128 + 15
    missing = cluster.run("srun", "./no-such-program")
    assert missing.returncode == 2 and "No such file or directory" in missing.stderr


def test_srun_sends_standard_input_to_every_task_and_keeps_streams_apart(cluster):
    done = cluster.run("srun", "-n2", "sh", "-c", "cat; echo problem >&2", stdin="hello\n")
    assert (done.returncode, done.stdout, done.stderr.count("problem\n")) == (
        0,
        "hello\nhello\n",
        2,
    )
    assert cluster.out("srun", "--input", "none", "cat", stdin="hello\n") == ""


def test_steps_inherit_the_allocation_and_write_one_file_per_task(cluster):
    step = "srun --unbuffered --output %j_%s_%t.log"
    script = cluster.script(
        f"{step} printenv SLURMD_NODENAME", f"{step} -N1 -n1 -w n2 printenv SLURMD_NODENAME"
    )
    job = cluster.finish("-N2", script)
    seen = {name: cluster.read(name) for name in cluster.names("*.log")}
    assert seen == {f"{job}_0_0.log": "n1\n", f"{job}_0_1.log": "n2\n", f"{job}_1_0.log": "n2\n"}


def test_exact_steps_run_side_by_side_and_oversized_steps_fail(cluster):
    cluster.script("touch $1.up", cluster.GATE, name="step.sh")
    step = "srun --exact -n1 bash step.sh"
    script = cluster.script(
        f"{step} a &", f"{step} b &", "wait", "srun -n3 touch too-big.ran || touch refused"
    )
    job = cluster.submit("-N1", "-n2", "--mem-per-cpu=100", script)
    cluster.eventually(lambda: cluster.names("*.up"), ["a.up", "b.up"])
    cluster.open_gate()
    cluster.wait(job)
    assert cluster.exists("refused") and not cluster.exists("too-big.ran")


def test_salloc_runs_its_command_once_and_passes_on_the_exit_code(cluster):
    done = cluster.run(
        "salloc",
        "-N2",
        "sh",
        "-c",
        "echo $SLURM_JOB_ID; srun printenv SLURMD_NODENAME | sort; exit 6",
    )
    job, *nodes = done.stdout.split()
    assert (done.returncode, nodes) == (6, ["n1", "n2"])
    assert f"Granted job allocation {job}" in done.stderr
    cluster.wait(job)


def test_version_is_the_word_slurm_and_a_release_number(cluster):
    for command in ("sbatch", "srun", "sinfo"):
        assert re.match(r"slurm(-wlm)? \d+\.\d+\.\d+", cluster.out(command, "--version"))
