"""Give the same draws of sbatch's size options to Headway and to a real Slurm, and compare.

It needs root and Debian's slurm-wlm and munge:

    tests/peers/loopback-only.sh .venv/bin/python benchmarks/slurm_sizes.py [DRAWS [rarer]]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

from rig import ROOT, cluster

sys.path.append(str(ROOT))
from tests.compat.slurm import sizes

PEER = str(ROOT / "tests/peers/slurm-loopback.sh")
PATIENCE = 5  # seconds; a job that an idle Slurm has not started by then waits for ever
MEGABYTES = {"M": 1, "G": 1024}


@contextlib.contextmanager
def slurm():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # munged insists
        size = {"MEM_MB": str(sizes.MEMORY_MB), "GPUS": str(sizes.GPUS), "ACCOUNTING": "0"}
        start = [PEER, "start", folder, str(sizes.NODES), str(sizes.CPUS)]
        subprocess.run(start, env=os.environ | size, check=True)
        try:
            yield os.environ | {"SLURM_CONF": f"{folder}/slurm.conf"}
        finally:
            subprocess.run([PEER, "stop", folder], check=True)


def granted(draw, env):
    """The job's nodes, CPUs, GPUs and, if it names any, megabytes; or None."""

    def run(*words):
        return subprocess.run(words, env=env, capture_output=True, text=True).stdout.strip()

    job = run("sbatch", "--parsable", "-o", os.devnull, *sizes.words(draw), "--wrap", "sleep 60")
    if not job:
        return None
    deadline = time.monotonic() + PATIENCE
    while (state := run("squeue", "-hj", job, "-o", "%t")) == "PD" and time.monotonic() < deadline:
        time.sleep(0.05)
    tres = dict(
        each.split("=") for each in run("squeue", "-hj", job, "-O", "tres-alloc:200").split(",")
    )
    gpus = run("scontrol", "-d", "show", "job", job).partition("JOB_GRES=gpu:")[2].split()[:1]
    run("scancel", "--full", "--signal=KILL", job)
    while run("squeue", "-hj", job, "-o", "%t"):
        time.sleep(0.05)
    if state != "R":
        return None
    found = {"nodes": int(tres["node"]), "cpus": int(tres["cpu"])}
    found["gpus"] = int(tres.get("gres/gpu") or "".join(gpus) or 0)
    if any(key.startswith("mem") for key in draw) and (memory := tres.get("mem")):
        found["megabytes"] = round(float(memory[:-1]) * MEGABYTES[memory[-1]], -1)
    return found


def verdict(ours, theirs):
    if not (ours and theirs):
        return (
            "only Headway runs it"
            if ours
            else "only Slurm runs it"
            if theirs
            else "neither runs it"
        )
    less = any(ours[key] < theirs[key] for key in ours.keys() & theirs.keys())
    more = any(ours[key] > theirs[key] for key in ours.keys() & theirs.keys())
    return (
        "Headway gives less of something" if less else "Headway gives more" if more else "the same"
    )


def main(count, rarer):
    size = ("--cpus", sizes.CPUS, "--memory", f"{sizes.MEMORY_MB}M", "--gpus", sizes.GPUS)
    tally = Counter()
    with cluster("--nodes", sizes.NODES, *size) as site, slurm() as real:
        ours = site.env | {"PATH": f"{site.home.path}/bin:{os.environ['PATH']}"}
        for draw in sizes.draws(count, rarer=rarer):
            results = granted(draw, ours), granted(draw, real)
            tally[found := verdict(*results)] += 1
            if found not in ("the same", "neither runs it"):
                print(f"{found}: {' '.join(sizes.words(draw))}", *results, sep="\n  ", flush=True)
    print(*(f"{number:5} {found}" for found, number in tally.most_common()), sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, "rarer" in sys.argv[2:])
