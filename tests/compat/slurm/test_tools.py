"""The commands that look into a running job, steer the queue or tell how a job went."""

import json
import os
import re
import subprocess

import pytest

from tests.compat.slurm.conftest import PATIENCE


def start_step(cluster, script, *options):
    """A job of two nodes whose step 0 runs `script` and then waits at the gate."""
    cluster.script(script, "touch up.$SLURM_PROCID", cluster.GATE, name="task.sh")
    job = cluster.submit("-N2", *options, "--wrap", "srun bash task.sh")
    cluster.until(lambda: len(cluster.names("up.*")) == 2)
    return job


def test_a_running_step_is_measured_listed_and_told(cluster):
    job = start_step(cluster, "echo $$ >pid.$SLURM_PROCID; printf -v big %20000000s")

    def measured():
        row = cluster.out("sstat", "-nP", "--noconvert", "-j", job, "-o", "JobID,NTasks,MaxRSS")
        step, tasks, memory = row.strip().split("|")
        return step, tasks, int(memory or 0) > 20_000_000

    cluster.eventually(measured, (f"{job}.0", "2", True))
    pids = cluster.out("sstat", "-nP", "--pidformat", "-j", f"{job}.0")
    assert cluster.read("pid.1").strip() in re.findall(r"\d+", pids)
    cluster.out("scontrol", "notify", job, "time", "to", "save")
    cluster.until(lambda: "time to save" in cluster.read(f"slurm-{job}.out"))


def test_sbcast_copies_a_file_to_the_nodes(cluster):
    (cluster.dir / "data").write_bytes(content := os.urandom(3_000_000))
    (cluster.dir / "data").chmod(0o750)
    script = "sbcast -p data $PWD/copy; sbcast data $PWD/copy 2>/dev/null || echo kept"
    assert cluster.output_of("--wrap", script) == ["kept"]
    assert (cluster.dir / "copy").read_bytes() == content
    assert (cluster.dir / "copy").stat().st_mode & 0o777 == 0o750
    assert cluster.run("sbcast", "data", "elsewhere").returncode == 1


def test_sattach_shows_the_output_of_a_step(cluster):
    job = start_step(cluster, "echo task $SLURM_PROCID")
    layout = cluster.out("sattach", "--layout", f"{job}.0")
    assert "2 tasks, 2 nodes (n[1-2])" in layout and "Node 1 (n2), 1 task(s): 1" in layout
    how = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sattach", "-l", f"{job}.0"], env=cluster.env, **how) as attached:
        lines = sorted(attached.stdout.readline() for _ in range(2))
        cluster.open_gate()
        assert (lines, attached.wait(PATIENCE)) == (["0: task 0\n", "1: task 1\n"], 0)


BUSY = "head -c 8M /dev/zero >file; for ((i = 0; i < 50000; i++)); do :; done"


def test_accounting_has_cpu_times_and_the_submit_line(cluster):
    job = cluster.finish("-J", "busy", cluster.script(BUSY))
    own, batch = cluster.account(job, "SubmitLine,UserCPU,SystemCPU,TotalCPU", rows=2)[:2]
    assert own.startswith("sbatch --parsable -J busy job.sh|")
    user, system, total = (float(each.split(":")[-1]) for each in batch.split("|")[1:])
    assert user > 0 and total == pytest.approx(user + system, abs=0.01)


def test_the_disk_fields_count_what_was_written(cluster):
    job = cluster.running(before="printf %8388608s >file")

    def written(*words):
        text = cluster.out(*words, "-nP", "-j", f"{job}.batch", "-o", "MaxDiskWrite").strip()
        units = {"K": 2**10, "M": 2**20}
        return int(float(text.rstrip("KM") or 0) * units.get(text[-1:], 1)) // 2**20

    cluster.eventually(lambda: written("sstat"), 8)
    cluster.open_gate()
    cluster.wait(job)
    cluster.eventually(lambda: written("sacct"), 8)
    assert cluster.account(job, "MaxDiskWriteNode,MaxDiskWriteTask", rows=2)[1] == "n1|0"


def test_seff(site, cluster):
    job = cluster.finish("-c2", "--mem=100M", cluster.script(BUSY, "exit 3"))
    report = dict(line.split(": ", 1) for line in cluster.lines("seff", job))
    assert (report["State"], report["Cores per node"]) == ("FAILED (exit code 3)", "2")
    assert re.fullmatch(r"[\d.]+% of 100.00 MB.*", report["Memory Efficiency"])
    assert re.fullmatch(r"[\d.]+% of \S+ core-walltime", report["CPU Efficiency"])


def test_top_puts_a_job_before_its_owner_s_others(cluster):
    cluster.running("-N2", "--exclusive")
    first, second = (cluster.submit(f"--nice={nice}", "--wrap", "true") for nice in (0, 10))
    priorities = dict(line.split() for line in cluster.lines("sprio", "-h", "-o", "%i %Y"))
    assert set(priorities) == {first, second}
    assert int(priorities[second]) < int(priorities[first])
    cluster.out("scontrol", "top", second)
    assert cluster.lines("squeue", "-h", "-t", "PD", "-S", "-p,i", "-o", "%i") == [second, first]
    assert cluster.out("sprio").split()[:3] == ["JOBID", "PARTITION", "PRIORITY"]


def test_scontrol_reads_commands_from_its_input(cluster):
    job = cluster.held()
    shown = cluster.out("scontrol", stdin=f"update JobId={job} TimeLimit=9\nshow job {job}\nquit\n")
    assert "TimeLimit=00:09:00" in shown


def test_a_running_job_gives_a_node_back(cluster):
    shrink = "scontrol update JobId=$SLURM_JOB_ID NumNodes=1; . ./slurm_job_*_resize.sh"
    job = cluster.running("-N2", "--exclusive", before=shrink, after="srun echo task")
    assert cluster.queue(job, "%D %N") == "1 n1"
    assert cluster.lines("srun", "printenv", "SLURMD_NODENAME") == ["n2"]
    cluster.open_gate()
    cluster.wait(job)
    assert cluster.read(f"slurm-{job}.out").splitlines()[-1:] == ["task"]


def test_a_reservation_is_made_changed_used_and_deleted(cluster):
    user = cluster.out("id", "-un").strip()
    made = ["ReservationName=class", "StartTime=now", "Duration=60", f"Users={user}", "Nodes=n2"]
    assert cluster.out("scontrol", "create", *made) == "Reservation created: class\n"
    try:
        cluster.out("scontrol", "update", "ReservationName=class", "Duration=90")
        shown = cluster.out("scontrol", "show", "reservation", "class").split()
        assert {"Duration=01:30:00", "Nodes=n2", f"Users={user}", "State=ACTIVE"} <= set(shown)
        where = ["--reservation=class", "-t", "1", "printenv", "SLURMD_NODENAME"]
        assert cluster.lines("srun", *where) == ["n2"]
    finally:
        cluster.until(lambda: not cluster.run("scontrol", "delete", "Reservation=class").returncode)
    assert cluster.out("scontrol", "show", "reservation") == "No reservations in the system\n"


def test_json_has_the_keys_that_all_releases_share(cluster):
    job = cluster.running("-J", "shown", "--comment=a b")
    listed = json.loads(cluster.out("squeue", "--json"))
    (shown,) = (each for each in listed["jobs"] if each["job_id"] == int(job))
    keys = "name", "nodes", "partition", "comment", "current_working_directory", "user_id"
    assert [shown[k] for k in keys] == ["shown", "n1", "main", "a b", str(cluster.dir), os.getuid()]
    assert listed["errors"] == [] and "plugin" in listed["meta"]


def test_json_has_the_shape_of_slurm_s(site, cluster):
    job = cluster.running("-J", "shown", "-t", "5", "-c2")

    def document(*words):
        found = json.loads(cluster.out(*words, "--json"))
        assert found["errors"] == [] and "plugin" in found["meta"]
        return found

    for words in (["squeue"], ["scontrol", "show", "job", job]):
        (shown,) = (each for each in document(*words)["jobs"] if each["job_id"] == int(job))
        assert (shown["name"], shown["job_state"], shown["nodes"]) == ("shown", ["RUNNING"], "n1")
        assert shown["time_limit"] == {"set": True, "infinite": False, "number": 5}
    nodes = document("scontrol", "show", "nodes")["nodes"]
    assert [(each["name"], each["alloc_cpus"], each["state"]) for each in nodes] == [
        ("n1", 2, ["MIXED"]),
        ("n2", 0, ["IDLE"]),
    ]
    assert sum(each["cpus"]["idle"] for each in document("sinfo")["sinfo"]) == 6
    assert document("scontrol", "show", "partition")["partitions"][0]["nodes"]["total"] == 2
    assert cluster.out("squeue", "--only-job-state", "-h", "-j", job).split() == [job, "R"]
    cluster.open_gate()
    cluster.wait(job)
    (past,) = document("sacct", "-j", job)["jobs"]
    assert past["state"]["current"] == ["COMPLETED"]
    assert past["exit_code"]["return_code"]["number"] == 0
    assert past["steps"][0]["step"]["name"] == "batch"


SLURM_COMMANDS = [
    "sacct",
    "sacctmgr",
    "salloc",
    "sattach",
    "sbatch",
    "sbcast",
    "scancel",
    "scontrol",
    "scrontab",
    "scrun",
    "sdiag",
    "seff",
    "sgather",
    "sh5util",
    "sinfo",
    "sjobexitmod",
    "sjstat",
    "sprio",
    "squeue",
    "sreport",
    "srun",
    "sshare",
    "sstat",
    "strigger",
    "sview",
]


def test_no_command_falls_through_to_another_slurm(site, cluster):
    (other := cluster.dir / "other").mkdir()
    for name in SLURM_COMMANDS:
        (other / name).touch(0o755)
    own = f"{site.home.path}/bin"
    script = f"for name in {' '.join(SLURM_COMMANDS)}; do command -v $name; done"
    path = {"PATH": f"{other}:{cluster.env['PATH']}"}
    for words in (["srun"], ["srun", "--export=NONE"], ["salloc"]):
        found = cluster.lines(f"{own}/{words[0]}", *words[1:], "/bin/sh", "-c", script, env=path)
        assert found == [f"{own}/{name}" for name in SLURM_COMMANDS], words
    assert "this cluster has no strigger" in cluster.run("strigger", "--get").stderr


def test_a_waiting_job_is_given_another_layout(cluster):
    job = cluster.held("-N2")
    cluster.out("scontrol", "update", f"JobId={job}", "TasksPerNode=2", "OverSubscribe=NO")
    shown = cluster.show(job)
    assert (shown["NtasksPerN:B:S:C"], shown["OverSubscribe"]) == ("2:0:*:*", "NO")


def test_verbose_listings_begin_with_their_settings(cluster):
    assert {"summarize   = true", "verbose     = 1"} <= set(cluster.lines("sinfo", "-sv"))
    assert "partitions  = main" in cluster.lines("squeue", "-v", "-p", "main")


def test_usage_is_shorter_than_help(cluster):
    brief, full = cluster.out("squeue", "--usage"), cluster.out("squeue", "--help")
    assert brief.startswith("Usage: squeue [-A") and len(brief) < len(full) / 2
    assert "Help options:" in full


def test_a_running_job_is_given_an_end_time(cluster):
    job = cluster.running("-t", "5")
    cluster.out("scontrol", "update", f"JobId={job}", "EndTime=now+3030minutes")
    assert cluster.queue(job, "%l").startswith("2-02:")


def test_a_listing_shows_the_hardware_that_was_asked_for(cluster):
    job = cluster.held("--oversubscribe", "--sockets-per-node=1", "--cores-per-socket=2")
    assert cluster.queue(job, "%h %z") == "YES 1:2:*"
