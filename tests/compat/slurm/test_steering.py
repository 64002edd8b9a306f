"""Holds, signals, steps and components, and what the commands say of them."""

import re

import pytest

from tests.compat.slurm import real

WHERE = ("printenv", "SLURMD_NODENAME")


def placed(cluster, *words):
    return [line.split()[1] for line in sorted(cluster.lines(*words, "-l", *WHERE))]


def test_the_first_node_is_filled_unless_the_job_has_whole_nodes(cluster):
    assert placed(cluster, "srun", "-N2", "-n4") == ["n1", "n1", "n1", "n2"]
    assert placed(cluster, "srun", "-N2", "-n4", "-m", "cyclic") == ["n1", "n2", "n1", "n1"]
    inside = "salloc", "-N2", "--exclusive", "srun", "-n4"
    assert placed(cluster, *inside) == ["n1", "n1", "n2", "n2"]
    assert placed(cluster, *inside, "-m", "block,pack") == ["n1"] * 4
    assert placed(cluster, "salloc", "-N2", "-n5", "srun", "-n4") == ["n1", "n1", "n1", "n2"]
    told = "printenv", "SLURM_TASKS_PER_NODE"
    assert cluster.out("salloc", "-N2", "-n6", *told) == "4,2\n"
    assert cluster.out("salloc", "-N2", "-n6", "-O", *told) == "3(x2)\n"


def test_an_operator_s_hold_is_told_from_a_user_s(cluster):
    job = cluster.submit("--begin=now+1hour", "--wrap", "true")
    for verb, reason in (("hold", "JobHeldAdmin"), ("uhold", "JobHeldUser")):
        cluster.out("scontrol", verb, job)
        assert cluster.queue(job, "%r %Q") == f"{reason} 0"
        cluster.out("scontrol", "release", job)
    cluster.out("scontrol", "update", f"JobId={job}", "Priority=0")
    assert cluster.queue(job, "%r") == "JobHeldAdmin"
    assert "held state" in cluster.run("scontrol", "update", f"JobId={job}", "Priority=7").stderr
    cluster.out("scontrol", "release", job)
    cluster.out("scontrol", "update", f"JobId={job}", "Priority=77", "AdminComment=seen")
    shown = cluster.show(job)
    assert (shown["Priority"], shown["Nice"], shown["AdminComment"]) == ("77", "0", "seen")


def test_sigstop_stops_a_job_until_sigcont(cluster):
    job = cluster.running(before="echo $$ >pid")

    def state():
        return cluster.queue(job, "%T")

    cluster.out("scancel", "-s", "STOP", job)
    cluster.eventually(state, "STOPPED")
    assert cluster.lines("squeue", "-h", "-o", "%i %t") == [f"{job} ST"]
    if not real.IN_USE:  # which stops the steps, and not the script
        status = f"/proc/{cluster.read('pid').strip()}/status"
        cluster.until(lambda: "(stopped)" in cluster.read(status))
    cluster.out("scancel", "-s", "CONT", job)
    cluster.eventually(state, "RUNNING")


def test_a_special_exit_is_shown_until_the_release(cluster):
    job = cluster.running()
    cluster.out("scontrol", "requeuehold", "State=SpecialExit", job)
    cluster.eventually(lambda: cluster.queue(job, "%T"), "SPECIAL_EXIT")
    cluster.out("scontrol", "release", job)
    cluster.eventually(lambda: cluster.queue(job, "%T"), "PENDING")
    cluster.out("scontrol", "hold", job)
    assert cluster.queue(job, "%T") == "PENDING"


def test_a_hold_on_a_running_job_counts_when_it_is_requeued(cluster):
    job = cluster.running()
    assert cluster.run("scontrol", "uhold", job).stderr == ""
    assert cluster.queue(job, "%T") == "RUNNING"
    cluster.out("scontrol", "requeue", job)
    cluster.eventually(lambda: cluster.queue(job, "%T %Q"), "PENDING 0")


def test_a_step_gets_another_time_limit(cluster):
    cluster.script("touch up", cluster.GATE, name="step.sh")
    job = cluster.submit("-t", "20", "--wrap", "srun -t 5 bash step.sh")
    cluster.until(lambda: cluster.exists("up"))
    for change, limit in (("=3", "3:00"), ("=+4", "7:00"), ("=-2", "5:00")):
        cluster.out("scontrol", "update", f"StepId={job}.0", f"TimeLimit{change}")
        assert cluster.lines("squeue", "-h", f"--steps={job}.0", "-o", "%l") == [limit]
    cluster.out("scontrol", "update", f"JobId={job}", "TimeLimit-=1")
    assert cluster.queue(job, "%l") == "19:00"
    missing = cluster.run("scontrol", "update", f"StepId={job}.7", "TimeLimit=3")
    assert missing.stderr == "slurm_update error: Invalid job id specified\n"


def test_a_step_ends_at_its_new_limit(site, cluster):
    cluster.script("touch up", cluster.GATE, name="step.sh")
    job = cluster.submit("--wrap", "srun bash step.sh; echo went on")
    cluster.until(lambda: cluster.exists("up"))
    assert "only the time limit" in site.refusal("update", job, "--step", 1, "--name", "x", code=2)
    site.out("update", job, "--step", 1, "--time", "1s")
    cluster.wait(job)
    said = cluster.read(f"slurm-{job}.out")
    assert "DUE TO TIME LIMIT" in said and said.endswith("went on\n")


def test_a_step_s_new_limit_does_not_move_its_job_s_warning(site, cluster):
    cluster.script("touch up", cluster.GATE, name="step.sh")
    job = cluster.submit("-t", "60", "--signal=USR1@600", "--wrap", "srun bash step.sh")
    cluster.until(lambda: cluster.exists("up"))
    site.out("update", job, "--step", 1, "--time", "1s")
    cluster.wait(job)
    assert "DUE TO TIME LIMIT" in cluster.read(f"slurm-{job}.out")


def test_filters_spare_components_and_steps(site, cluster):
    job = cluster.running("--exclusive", ":", "--exclusive")
    cluster.out("scancel", "-t", "PENDING", f"{job}+0", f"{job}+1", f"{job}.batch")
    asked = cluster.out("sh", "-c", f"echo n | scancel -i {job}+1")
    assert asked.startswith(f"Cancel job_id={job}+1 ")
    for mistyped in (f"{job}+[1]", f"{job}+1_*"):
        assert "Invalid job id" in cluster.run("scancel", mistyped).stderr
    running = "squeue", "-h", "-t", "R", "-o", "%i"
    assert cluster.lines(*running) == [f"{job}+0", f"{job}+1"]
    cluster.out("scancel", "--me", "-t", "RUNNING", f"{job}+1")
    cluster.eventually(lambda: cluster.lines(*running), [f"{job}+0"])


def test_a_component_is_cancelled_alone_once_it_runs(cluster):
    sizes = "--exclusive", ":", "--exclusive"
    job = cluster.submit("--hold", *sizes, "--wrap", "true")
    assert f"{job}+1" in cluster.queue(f"{job}+1", "%i").split()
    refused = cluster.run("scancel", f"{job}+1")
    assert refused.returncode == 60 and "individual component" in refused.stderr
    job = cluster.running(*sizes, after="srun --het-group=0 echo first")
    freed = dict(map(str.split, cluster.lines("squeue", "-h", "-t", "R", "-o", "%i %N")))[
        f"{job}+1"
    ]
    cluster.out("scancel", f"{job}+1")
    assert cluster.lines("srun", *WHERE) == [freed]
    assert cluster.lines("squeue", "-h", "-t", "R", "-o", "%i") == [f"{job}+0"]
    cluster.open_gate()
    cluster.until(lambda: "first" in cluster.read(f"slurm-{job}.out"))


def test_srun_says_that_its_waiting_job_was_cancelled(cluster):
    cancel = "for i in $(seq 600); do grep -q queued said && break; sleep 0.1; done; scancel -n w"
    done = cluster.run("sh", "-c", f"touch said; ({cancel}) & srun -H -J w true 2>said")
    assert done.returncode == 1 and "srun: Job has been cancelled" in cluster.read("said")
    assert "resources: Job/step already completing or completed" in cluster.read("said")


def test_a_restart_and_the_last_digit_of_an_index_name_a_file(site, cluster):
    """Slurm 22.05 has neither pattern."""
    script = f'[ -n "$SLURM_RESTART_COUNT" ] || {{ touch up; {cluster.GATE}; }}'
    job = cluster.submit("-a", "23", "-o", "o.%b.%2r", "--wrap", script)
    cluster.until(lambda: cluster.exists("up"))
    site.out("requeue", job)
    cluster.wait(job)
    assert cluster.names("o.*") == ["o.3.00", "o.3.01"]


MISTAKES = {
    "srun -Q -v true": (1, "don't specify both --verbose (-v) and --quiet (-Q)"),
    "srun -r1 true": (1, "--relative option invalid for job allocation request"),
    "srun --mem=999999 true": (1, "srun: error: Memory specification can not be satisfied"),
    "srun --mincpus=999 true": (1, "srun: error: CPU count per node can not be satisfied"),
    "srun -H -I true": (1, "Unable to allocate resources: Job dependency problem"),
    "srun --multi-prog none": (1, "Could not open multi_prog config file none"),
    "sbatch --test-only -N3 --wrap true": (1, "allocation failure: Requested node configuration"),
    "sbatch --wait-all-nodes=2 --wrap true": (255, "Invalid --wait-all-nodes specification"),
    "squeue -h -u nosuch": (0, "squeue: error: Invalid user: nosuch"),
    "scontrol hold 9999999_1": (1, "Invalid job id specified"),
    "squeue -w n9": (1, "squeue: error: Invalid node name n9"),
    "sacct -u nosuch": (1, "sacct: error: Invalid user id: nosuch"),
    "scontrol update NodeName=n9 State=RESUME": (1, "slurm_update error: Invalid node name"),
}


def test_further_mistakes_get_slurms_words_and_exit_codes(cluster):
    for line, (code, words) in MISTAKES.items():
        done = cluster.run(*line.split())
        assert (done.returncode, done.stdout) == (code, "") and words in done.stderr, done


@pytest.mark.parametrize("command", ["srun", "sbatch", "salloc"])
def test_help_comes_in_sections(cluster, command):
    text = cluster.out(command, "--help")
    assert text.startswith(f"Usage: {command} [OPTIONS")
    assert re.search(
        r"(?s)Parallel run options:.*--nodes.*Constraint options:.*Help options:", text
    )
    assert cluster.run(command, "--mem-bind=help").stdout.startswith("Memory bind options:")


def test_options_without_effect_are_still_told_to_the_job(cluster):
    options = "--network=a", "--acctg-freq=1", "--hint=nomultithread", "--mem-bind=local"
    names = "SLURM_NETWORK", "SLURM_ACCTG_FREQ", "SLURM_HINT", "SLURM_MEM_BIND"
    assert cluster.lines("salloc", *options, "printenv", *names) == [
        o.split("=")[1] for o in options
    ]
    assert cluster.out("srun", "printenv", "SLURM_SRUN_COMM_PORT").strip().isdigit()
