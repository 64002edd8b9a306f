"""Further cases whose results are those of Slurm 22.05.8; conftest.py says how to check that."""

import getpass
import os
import re

USER = getpass.getuser()


def test_mistakes_get_slurms_words_and_exit_codes(cluster):
    expected = {
        "sbatch -t 1h --wrap true": (255, "sbatch: error: Invalid --time specification"),
        "sbatch --foo --wrap true": (255, "sbatch: unrecognized option '--foo'"),
        "sbatch -n0 --wrap true": (1, 'Invalid numeric value "0" for --ntasks.'),
        "sbatch -N1 -w n1,n2 --wrap true": (1, "invalid number of nodes (-N 2-1)"),
        "sbatch --gres=gpu:1 --wrap true": (1, "Invalid generic resource (gres) specification"),
        "sbatch --gres=foo --wrap true": (1, "Invalid generic resource (gres) specification"),
        "sbatch -L foo --wrap true": (1, "submission failed: Invalid license specification"),
        "sbatch --reservation=x --wrap true": (1, "failed: Requested reservation is invalid"),
        "sbatch -M foo --wrap true": (1, "No cluster 'foo' known by database."),
        "sbatch missing.sh": (1, "sbatch: error: Unable to open file missing.sh"),
        "srun -c5 true": (1, "allocate resources: Requested node configuration is not available"),
        "srun --jobid 9999999 true": (1, "allocation for job 9999999: Invalid job id specified"),
        "squeue -j x": (1, "squeue: error: Invalid job id: x"),
        "squeue -t foo": (1, "Invalid job state specified: foo"),
        "scancel": (1, "scancel: error: No job identification provided"),
        "scancel 9999999": (0, ""),
        "scancel -s USR1 9999999": (1, "on job id 9999999: Invalid job id specified"),
        "scontrol hold 9999999": (1, "Invalid job id specified for job 9999999"),
        "scontrol foo": (1, "invalid keyword: foo"),
        "sacct -o foo": (1, 'sacct: error: Invalid field requested: "foo"'),
        "sacct -nu root -o Account%256 | tail -1": (1, "sacct: invalid option -- '1'"),
    }
    for line, (code, words) in expected.items():
        done = cluster.run(*line.split())
        assert (done.returncode, done.stdout) == (code, "") and words in done.stderr, done


def test_script_gets_its_arguments_directory_and_input(cluster):
    (cluster.dir / "sub").mkdir()
    (cluster.dir / "sub/in").write_text("fed\n")
    script = cluster.script('echo "$# $2 ${PWD##*/} $SLURM_SUBMIT_DIR"', "cat")
    cluster.finish("-D", "sub", "-i", "in", "-o", r"a\%j{x}", script, "-x", "b c")
    assert cluster.read("sub/a%j{x}") == f"2 b c sub {cluster.dir}\nfed\n"


def test_wait_returns_the_highest_code_of_an_array_and_1_for_a_signal(cluster):
    array = cluster.run("sbatch", "-W", "-a", "1-3", "--wrap", "exit $((SLURM_ARRAY_TASK_ID % 3))")
    assert array.returncode == 2
    assert cluster.run("sbatch", "-W", "--wrap", "kill $$").returncode == 1


def test_test_only_tells_the_start_and_submits_nothing(cluster):
    done = cluster.run("sbatch", "--test-only", "-c2", "-w", "n2", "--wrap", "true")
    told = r"sbatch: Job \d+ to start at \S{19} using 2 processors on nodes n2 in partition main\n"
    assert done.stdout == "" and re.fullmatch(told, done.stderr)
    assert cluster.out("squeue", "-h") == ""


def test_waiting_jobs_tell_why_and_until_when(cluster):
    array = cluster.held("-a", "1-7:3", "-J", "same")
    after = cluster.submit(
        "-J", "same", "-d", f"aftercorr:{array},singleton", "-a", "1", "--wrap=:"
    )
    late = cluster.submit("--begin=2099-01-31T18:00", "-t", "90", "--wrap", "true")
    assert cluster.queue(array, "%i") == f"{array}_[1,4,7]"
    expected = f"aftercorr:{array}_*(unfulfilled),singleton(unfulfilled)"
    cluster.eventually(lambda: cluster.queue(after, "%E"), expected)
    expected = "BeginTime 2099-01-31T18:00:00 2099-01-31T19:30:00"
    cluster.eventually(lambda: cluster.queue(late, "%r %S %e"), expected)


def test_kill_on_invalid_dep_cancels_the_job(cluster):
    first = cluster.held()
    job = cluster.submit("-d", f"afternotok:{first}", "--kill-on-invalid-dep=yes", "--wrap=:")
    cluster.out("scontrol", "release", first)
    cluster.wait(job)
    assert cluster.queue(job, "%T") == "CANCELLED"


def test_scancel_takes_tasks_and_filters(cluster):
    array, other = cluster.held("-a", "1-6"), cluster.held("-J", "other")
    cluster.out("scancel", f"{array}_2", f"{array}_[4-5]")
    assert cluster.queue(array, "%i") == f"{array}_[1,3,6]"
    cluster.out("scancel", "-t", "PD", "-u", USER, "-n", "other")
    assert cluster.lines("squeue", "-h", "-j", f"{array},{other}", "-o", "%F") == [array]


def test_update_changes_a_pending_job(cluster):
    job = cluster.held("-N2", "-n4", "-t", "5")
    changes = "timelimit=30", "name=new", "Comment=a b", "NumNodes=1", "MinMemoryCPU=100"
    cluster.out("scontrol", "update", f"job={job}", *changes)
    cluster.out("scontrol", "update", f"JobId={job}", "TimeLimit+=10")
    assert cluster.queue(job, "%l %j %k %D %m") == "40:00 new a b 1 100M"
    refused = cluster.run("scontrol", "update", f"JobId={job}", "foo=x")
    assert refused.returncode == 1 and "not supported: foo=x" in refused.stderr


def test_squeue_sorts_and_filters(cluster):
    for name, limit in (("b", 59), ("a", 600), ("c", 60)):
        cluster.held("-J", name, "-t", limit)
    assert cluster.lines("squeue", "-h", "-S", "l", "-o", "%l") == ["59:00", "1:00:00", "10:00:00"]
    listing = "squeue", "-h", "-u", os.getuid(), "-n", "a,c", "-S", "-j"
    assert cluster.lines(*listing, env={"SQUEUE_FORMAT": "<%2j>"}) == ["<c >", "<a >"]


def test_sinfo_tells_busy_and_drained_nodes_apart(cluster):
    cluster.running("-w", "n1", "-c2")
    assert cluster.lines("sinfo", "-N") == [
        "NODELIST   NODES PARTITION STATE ",
        "n1             1     main* mix   ",
        "n2             1     main* idle  ",
    ]
    cluster.out("scontrol", "update", "NodeName=n[1-2]", "State=DRAIN", "Reason=bad disk")
    try:
        assert cluster.lines("sinfo", "-h", "-o", "%N %t %T") == [
            "n1 drng draining",
            "n2 drain drained",
        ]
        assert cluster.lines("sinfo", "-hR", "-o", "%E %N %C %F") == [
            "bad disk n[1-2] 2/0/6/8 1/0/1/2"
        ]
    finally:
        cluster.out("scontrol", "update", "NodeName=n1,n2", "State=RESUME")


def test_sacct_tells_signals_resources_and_single_steps(cluster):
    job = cluster.finish("--mem=1536", "-t", "1-2", "--wrap", "kill -9 $$")
    assert cluster.account(job, "State,ExitCode,ReqMem,TimelimitRaw,AllocTRES", rows=2) == [
        "FAILED|0:9|1.50G|1560|billing=1,cpu=1,mem=1.50G,node=1",
        "CANCELLED|0:9|||cpu=1,mem=1.50G,node=1",
    ]
    listing = "sacct", "-nP", "--delimiter=;", "-o", "jobid,stat", "-j"
    assert cluster.lines(*listing, f"{job}.batch") == [f"{job}.batch;CANCELLED"]
    period = "-X", "-S", "now-1hour", "-E", "now"
    assert cluster.lines(*listing, job, *period, "-s", "F") == [f"{job};FAILED"]
    assert cluster.lines(*listing, job, *period, "-s", "CD") == []


def test_requeuehold_keeps_both_attempts(cluster):
    job = cluster.running()
    cluster.out("scontrol", "requeuehold", job)
    listing = "sacct", "-DXnP", "-o", "State", "-j", job
    cluster.eventually(lambda: cluster.lines(*listing), ["REQUEUED", "PENDING"])
    assert "DUE TO JOB REQUEUE" in cluster.read(f"slurm-{job}.out")
    refused = cluster.run("scontrol", "requeue", cluster.running("--no-requeue"))
    assert refused.returncode == 1 and "presently disabled" in refused.stderr


def test_cyclic_ranks_go_to_the_nodes_in_turn(cluster):
    how = "-l", "-N2", "--ntasks-per-node=2", "-m", "cyclic"
    seen = cluster.lines("srun", *how, "sh", "-c", "echo $SLURMD_NODENAME $SLURM_GTIDS")
    assert sorted(seen) == ["0: n1 0,2", "1: n2 1,3", "2: n1 0,2", "3: n2 1,3"]


def test_a_step_keeps_what_the_script_exported_for_pytorch(cluster):
    body = "export MASTER_ADDR=mine MASTER_PORT=1; srun sh -c 'echo $MASTER_ADDR:$MASTER_PORT'"
    assert cluster.output_of("-n2", "--wrap", body) == ["mine:1", "mine:1"]


def test_overcommit_runs_more_tasks_than_cpus(cluster):
    assert cluster.lines("srun", "-N1", "-n6", "-O", "printenv", "SLURM_CPUS_ON_NODE") == ["1"] * 6


def test_multi_prog_writes_labelled_lines_to_one_file(cluster):
    (cluster.dir / "tasks").write_text("# ranks\n0 echo first %t\n1-2 echo 'at offset' %o\n")
    cluster.out("srun", "-n3", "-l", "-o", "joint.%s", "--multi-prog", "tasks")
    expected = ["0: first 0", "1: at offset 0", "2: at offset 1"]
    assert sorted(cluster.read("joint.0").splitlines()) == expected


def test_kill_on_bad_exit_ends_the_other_tasks(cluster):
    body = f"[ $SLURM_PROCID = 0 ] && exit 3; {cluster.GATE}; touch survived"
    done = cluster.run("srun", "-n2", "-K", "-w", "n1", "sh", "-c", body)
    assert done.returncode == 143 and not cluster.exists("survived")
    assert "srun: error: n1: task 0: Exited with exit code 3" in done.stderr


def test_a_step_takes_all_cpus_unless_it_is_exact_or_overlaps(cluster):
    cpus = "printenv SLURM_CPUS_ON_NODE"
    cluster.script("touch up", cluster.GATE, name="step.sh")
    script = cluster.script(
        f"srun -n1 {cpus}; srun -n1 --exact {cpus}",
        "srun -n1 bash step.sh &",
        "until [ -e up ]; do sleep 0.1; done",
        "srun -n1 --overlap echo beside; srun -n1 -I true || echo busy",
        "touch gate; srun -n1 echo after; wait",
    )
    seen = cluster.lines("salloc", "-N1", "-n3", "bash", script)
    assert seen == ["3", "1", "beside", "busy", "after"]


def test_an_allocation_without_a_shell_takes_steps_from_outside(cluster):
    granted = cluster.run("salloc", "--no-shell", "-N2").stderr
    job = re.search(r"Granted job allocation (\d+)", granted)[1]
    cluster.submitted.append(job)
    assert cluster.lines("srun", "--jobid", job, "printenv", "SLURM_JOB_ID") == [job, job]
    busy = cluster.run("salloc", "-I", "-N2", "--exclusive", "true")
    assert busy.returncode == 1 and "Requested nodes are busy" in busy.stderr


def test_srun_passes_on_a_signal_and_scancel_kills_one_step(cluster):
    cluster.script('trap "echo got; exit" USR1', "touch $1", cluster.GATE, name="step.sh")
    await_file = "until [ -e {} ]; do sleep 0.1; done".format
    script = cluster.script(
        f"srun bash step.sh a & {await_file('a')}; kill -USR1 $!; wait",
        f"srun bash step.sh b & {await_file('b')}; squeue -hs -j $SLURM_JOB_ID -o %j",
        "scancel $SLURM_JOB_ID.1; wait $!; echo $?",
    )
    assert cluster.output_of("-e", "errors", script) == ["got", "bash", "batch", "137"]
