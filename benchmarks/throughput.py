"""Short tasks and submissions, beside xargs, HyperQueue and Slurm in the same run.

HyperQueue is used if `make peers` has installed it, and Slurm if its programs are on PATH. Both
need root, to be given loopback as their only network.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from statistics import median

import rig

import headway

TASKS = 5000
ROUNDS = 5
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


def array_rate(slots, tasks):
    """From the submission until the last result is on disk, on a cluster that has seen no job."""
    with rig.cluster("--cpus", slots) as site:
        began = time.perf_counter()
        ended = site.api.submit(["/bin/true"], array=f"1-{tasks}", chdir=site.folder).wait()
        rate = tasks / (time.perf_counter() - began)
        assert ended.tasks == {"completed": tasks} and len(list(site.folder.glob("*.out"))) == tasks
    return rate


def separate_rate(slots, tasks):
    with rig.cluster("--cpus", slots) as site:
        began = time.perf_counter()
        specs = (headway.JobSpec(["/bin/true"], chdir=site.folder) for _ in range(tasks))
        ended = site.api.wait(site.api.submit_many(specs))
        rate = tasks / (time.perf_counter() - began)
        assert [job.state for job in ended] == ["completed"] * tasks
    return rate


def medians(*measures):
    """The contenders take turns, so that a slow minute of the machine's hits them alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [None if None in each else median(each) for each in zip(*rounds, strict=True)]


def arrays(slots):
    ours, floor, peer = medians(
        lambda: array_rate(slots, TASKS),
        lambda: xargs_rate(slots, TASKS),
        lambda: hyperqueue("rate", slots, TASKS),
    )
    work = f"Array of {TASKS:,}, {slots} slots"
    figures = f"{ours:,.0f}/s; xargs {floor:,.0f}/s: {ours / floor:.2f}"
    rig.row(work, figures, "at least 0.7", ours >= 0.7 * floor)
    figures = f"HyperQueue {peer:,.0f}/s: {ours / peer:.2f}" if peer else "HyperQueue skipped"
    rig.row(work, figures, "at least 1.5", peer and ours >= 1.5 * peer)
    return ours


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

        ours, floor = medians(
            lambda: rig.median_seconds(lambda: site.command("submit", "--hold", "--", "true"), 10),
            lambda: rig.median_seconds(lambda: subprocess.run([sys.executable, "-c", "pass"]), 10),
        )
        figures = f"{ours * 1000:.0f} ms; python -c pass {floor * 1000:.1f} ms: {ours / floor:.1f}"
        rig.row("`headway submit`, whole process", figures, "at most 7", ours <= 7 * floor)


def main():
    rig.heading()
    arrays(2)
    ours, peer = arrays(16), slurm_rate(16, 500)
    figures = f"Slurm {peer:,.0f}/s on 500 tasks: {ours / peer:.0f}" if peer else "Slurm skipped"
    rig.row(f"Array of {TASKS:,}, 16 slots", figures, "", None)
    ours, floor = medians(lambda: separate_rate(16, TASKS), lambda: xargs_rate(16, TASKS))
    figures = f"{ours:,.0f}/s; xargs {floor:,.0f}/s: {ours / floor:.2f}"
    rig.row(f"{TASKS:,} separate jobs, 16 slots", figures, "at least 0.4", ours >= 0.4 * floor)
    submissions()


if __name__ == "__main__":
    main()
