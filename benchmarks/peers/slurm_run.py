"""Time a private Slurm, and print the figures as JSON. Run it with loopback as the only network.

Its arguments: array SLOTS TASKS CAP [OPTION...] | differing|graph SLOTS JOBS | queue JOBS
"""

import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import workloads

PEER = Path(__file__).parents[2] / "tests/peers/slurm-loopback.sh"


def run(*words, **how):
    return subprocess.check_output(list(map(str, words)), text=True, **how).strip()


def sbatch(request, *options, ids=(), command="/bin/true", **how):
    words = [f"--cpus-per-task={request.cpus}", *options]
    if request.megabytes:
        words += [f"--mem={math.ceil(request.megabytes)}M", f"--time={request.minutes}"]
    if request.after:
        words.append("--dependency=afterok:" + ":".join(ids[place] for place in request.after))
    return run("sbatch", "--parsable", *words, "--wrap", command, **how)


def command_seconds(requests, **how):
    """Medians of whole processes, for whichever system answers these commands."""
    times = []
    for request in requests:
        began = time.perf_counter()
        job = sbatch(request, **how)
        submitted = time.perf_counter()
        run("scontrol", "show", "job", job, **how)
        shown = time.perf_counter()
        run("scancel", job, **how)
        times.append((submitted - began, shown - submitted, time.perf_counter() - shown))
    medians = map(statistics.median, zip(*times, strict=True))
    return dict(zip(("sbatch", "scontrol show job", "scancel"), medians, strict=True))


@contextlib.contextmanager
def cluster(slots):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.chdir(folder):
        os.chmod(folder, 0o1777)
        os.environ.update(ACCOUNTING="0", EXTRA_CONF="MinJobAge=5")
        os.environ["SLURM_CONF"] = f"{folder}/slurm/slurm.conf"
        subprocess.run([PEER, "start", "slurm", "1", str(slots)], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run([PEER, "stop", "slurm"], check=True)


def rate(slots, count, submit):
    with cluster(slots) as folder:
        began = time.perf_counter()
        submit()
        while run("squeue", "--noheader", "--format=%i"):
            time.sleep(0.2)
        seconds = time.perf_counter() - began
        assert len(list(folder.glob("*.out"))) == count
    return count / seconds


def array(slots, tasks, cap, *options):
    spec = f"--array=1-{tasks}%{cap}"
    return rate(slots, int(tasks), lambda: sbatch(workloads.Request(), spec, *options))


def separate(slots, requests):
    def submit():
        ids = []
        for request in requests:
            ids.append(sbatch(request, ids=ids))

    return rate(slots, len(requests), submit)


def queue(count):
    requests = workloads.waiting(count + 50)
    with cluster(16) as folder:
        pid_file = folder / "slurm/pids/slurmctld"
        controller = psutil.Process(int(pid_file.read_text().split()[0]))
        sbatch(workloads.Request(16), command="sleep 3600")
        before = controller.memory_info().rss
        for request in requests[:count]:
            sbatch(request)
        found = {"bytes": (controller.memory_info().rss - before) / count}
        found |= command_seconds(requests[count:])
        controller.terminate()
        controller.wait(60)
        began = time.perf_counter()
        with subprocess.Popen(["slurmctld", "-D"], stderr=subprocess.DEVNULL) as again:
            try:
                while not psutil.Process(again.pid).net_connections():
                    time.sleep(0.01)  # or sbatch would wait for whole seconds before it tried again
                sbatch(requests[-1])
                found["restart"] = time.perf_counter() - began
                run("scancel", "--quiet", "--state=PENDING")
                run("scancel", "--quiet", "--full", "--signal=KILL", "--state=RUNNING")
                while run("squeue", "--noheader", "--format=%i"):
                    time.sleep(0.2)
            finally:
                again.terminate()
    return found


if __name__ == "__main__":
    work, *words = sys.argv[1:]
    if work == "array":
        print(array(*words))
    elif work == "queue":
        print(json.dumps(queue(int(words[0]))))
    else:
        print(separate(words[0], getattr(workloads, work)(int(words[1]))))
