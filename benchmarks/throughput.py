"""Short tasks and submissions, beside xargs, HyperQueue and Slurm in the same run.

HyperQueue is used if `make peers` has installed it, and Slurm if its programs are on PATH. Both
need root, to be given loopback as their only network, and so does the shared cluster.
"""

import contextlib
import os
import pwd
import random
import shutil
import subprocess
import tempfile
import time
from functools import partial
from statistics import median

import rig

import headway

TASKS = 5000
ROUNDS = 3
HYPERQUEUE = rig.ROOT / ".venv-peers/bin/python"


def xargs_rate(slots, tasks):
    command = ["xargs", "-n1", f"-P{slots}", "/bin/true"]
    return tasks / rig.seconds(lambda: subprocess.run(command, input=b"x\n" * tasks, check=True))


def hyperqueue(*words):
    if os.geteuid() or not HYPERQUEUE.exists():
        return None
    script = rig.ROOT / "benchmarks/peers/hyperqueue_run.py"
    command = [rig.LOOPBACK_ONLY, HYPERQUEUE, script, *map(str, words)]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def slurm_rate(slots, tasks):
    if os.geteuid() or not shutil.which("slurmctld"):
        return None
    peer = rig.ROOT / "tests/peers/slurm-loopback.sh"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        script = f"""
            {peer} start {folder}/slurm 1 {slots}; trap '{peer} stop {folder}/slurm' EXIT
            eval "$({peer} env {folder}/slurm)"; date +%s.%N
            sbatch --quiet --array 1-{tasks} --wrap /bin/true >&2
            while [ -n "$(squeue -h -o %i)" ]; do sleep 0.2; done; date +%s.%N"""
        env = os.environ | {"ACCOUNTING": "0", "EXTRA_CONF": "MinJobAge=5"}
        said = subprocess.check_output(
            [rig.LOOPBACK_ONLY, "bash", "-ec", script], cwd=folder, env=env
        )
    began, ended = map(float, said.split())
    return tasks / (ended - began)


def xargs_writing_rate(slots, tasks):
    """The shell is what opens each file; it runs no other program."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["xargs", "-n1", f"-P{slots}", "/bin/sh", "-c", 'echo "$0" > "$0.out"']
        numbers = "\n".join(map(str, range(tasks))).encode()
        run = partial(subprocess.run, command, input=numbers, cwd=folder, check=True)
        return tasks / rig.seconds(run)


def array_rate(slots, tasks, cap="", **options):
    """From the submission until the last result is on disk, on a cluster that has seen no job."""
    with rig.cluster("--cpus", slots) as site:
        began = time.perf_counter()
        job = site.api.submit(["/bin/true"], array=f"1-{tasks}{cap}", chdir=site.folder, **options)
        ended = job.wait()
        rate = tasks / (time.perf_counter() - began)
        assert ended.tasks == {"completed": tasks} and len(list(site.folder.glob("*.out"))) == tasks
    return rate


def packed_rate(slots, tasks):
    with rig.cluster("--cpus", slots) as site:
        command, pack = ["/bin/sh", "-c", 'echo "$HEADWAY_TASK_INDEX"'], site.folder / "pack"
        began = time.perf_counter()
        ended = site.api.submit(command, array=f"1-{tasks}", output_pack=pack).wait()
        rate = tasks / (time.perf_counter() - began)
        assert ended.tasks == {"completed": tasks} and len(os.listdir(pack)) <= 2 * slots
        assert site.command("logs", f"{ended.id}_{tasks}") == f"{tasks}\n"
    return rate


def shared_rate(installed, slots, tasks):
    with rig.shared_cluster(installed, "--cpus", slots) as site:
        cluster = site.as_user(pwd.getpwnam("nobody").pw_uid)
        began = time.perf_counter()
        ended = cluster.submit(["/bin/true"], array=f"1-{tasks}", chdir=site.work).wait()
        rate = tasks / (time.perf_counter() - began)
        assert ended.tasks == {"completed": tasks}
        assert [each.owner() for each in site.work.iterdir()] == ["nobody"] * tasks
    return rate


def separate_rate(slots, tasks):
    """No two ask for the same memory. They have one of four time limits, and a tenth two CPUs."""
    chance = random.Random(1)
    requests = [
        {
            "memory": f"{memory}K",
            "time": chance.choice(["5m", "30m", "1h", "4h"]),
            "cpus": 2 if chance.random() < 0.1 else 1,
        }
        for memory in chance.sample(range(50_000, 500_000), tasks)
    ]
    with rig.cluster("--cpus", slots, "--memory", f"{slots}G") as site:
        began = time.perf_counter()
        specs = (headway.JobSpec(["/bin/true"], chdir=site.folder, **each) for each in requests)
        ended = site.api.wait(site.api.submit_many(specs))
        rate = tasks / (time.perf_counter() - began)
        assert [job.state for job in ended] == ["completed"] * tasks
    return rate


def beside(work, ours, name, theirs, least):
    figures = f"{ours:,.0f}/s; {name} {theirs:,.0f}/s: {ours / theirs:.2f}"
    rig.row(work, figures, least and f"at least {least}", ours >= least * theirs if least else None)


def rates(slots, installed):
    measures = {
        "xargs": partial(xargs_rate, slots),
        "Array of 5,000": partial(array_rate, slots),
        "The same with `--no-rerun`": partial(array_rate, slots, no_rerun=True),
        "The same, capped, with as many slots idle": partial(
            array_rate, 2 * slots, cap=f"%{slots}"
        ),
        "The same as another user of a `--shared` cluster": lambda tasks: (
            installed and shared_rate(installed, slots, tasks)
        ),
        "separate": partial(separate_rate, slots),
        "packed": partial(packed_rate, slots),
        "writing": partial(xargs_writing_rate, slots),
        "peer": partial(hyperqueue, "rate", slots),
    }
    medians = rig.in_turns(*(partial(each, TASKS) for each in measures.values()), rounds=ROUNDS)
    found = dict(zip(measures, medians, strict=True))
    for work in list(measures)[1:5]:
        if found[work]:
            beside(f"{work}, {slots} slots", found[work], "xargs", found["xargs"], 0.7)
    work = f"5,000 separate jobs of differing sizes, {slots} slots"
    beside(work, found["separate"], "xargs", found["xargs"], 0.8)
    work = f"5,000 tasks that print, with `--output-pack`, {slots} slots"
    beside(work, found["packed"], "xargs to files", found["writing"], 1)
    peers = {"HyperQueue": found["peer"], "Slurm": slurm_rate(slots, 300)}
    for name, rate in peers.items():
        if rate:
            least = 1.5 if name == "HyperQueue" else ""
            beside(f"Array of 5,000, {slots} slots", found["Array of 5,000"], name, rate, least)


def start_latency(site):
    time.sleep(0.05)  # so that it meets an idle cluster
    began = time.time()
    site.api.submit(["/bin/date", "+%s.%N"], chdir=site.folder, output="started").wait()
    return float((site.folder / "started").read_text()) - began


def submissions():
    with rig.cluster() as site:
        ours, peer = median(start_latency(site) for _ in range(100)), hyperqueue("latency", 100)
        figures = f"{ours * 1000:.1f} ms; HyperQueue "
        figures += f"{peer * 1000:.1f} ms: {ours / peer:.2f}" if peer else "skipped"
        rig.row("Submit to process running", figures, "at most 2", peer and ours <= 2 * peer)


def main():
    rig.heading()
    with rig.installed_for_all() if rig.can_share() else contextlib.nullcontext() as installed:
        rates(2, installed)
        rates(16, installed)
    submissions()


if __name__ == "__main__":
    main()
