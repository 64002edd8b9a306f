"""Time a private Slurm, and print the figures as JSON. Run it with loopback as the only network.

Its arguments: array SLOTS TASKS CAP [OPTION...] | differing|graph SLOTS JOBS | queue JOBS
| history FEW MANY
"""

import contextlib
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import psutil
import workloads

PEER = Path(__file__).parents[2] / "tests/peers/slurm-loopback.sh"
OWN = 50
# Copies of the first job, spread over days and users as in history.py.
COPY = """
INSERT INTO loopback_job_table ({columns}) SELECT {values} FROM loopback_job_table AS first,
(SELECT seq AS n, unix_timestamp() - 1728000 * ({last} - seq) DIV ({last} - {start}) AS ended
 FROM seq_{low}_to_{high}) AS made WHERE first.id_job = 1
"""
COPIED = {
    "id_job": "1000 + n",
    "id_user": "if(n % 100 = 0 AND ended < unix_timestamp() - 86400, id_user, 200000 + n % 1000)",
    **dict.fromkeys(("time_submit", "time_eligible", "time_start", "time_end"), "ended"),
}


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
def cluster(slots, accounting=False):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.chdir(folder):
        os.chmod(folder, 0o1777)
        os.environ.update(ACCOUNTING=str(int(accounting)), EXTRA_CONF="MinJobAge=5")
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


def sql(text):
    socket = "--socket=slurm/run/mariadb.sock"
    return run("mariadb", "--no-defaults", socket, "-NB", "slurm_acct_db", "--execute", text)


def add_ended(start, last):
    columns = [line.split()[0] for line in sql("DESCRIBE loopback_job_table").splitlines()]
    values = {name: COPIED.get(name, f"`{name}`") for name in columns if name != "job_db_inx"}
    lists = {"columns": "`" + "`,`".join(values) + "`", "values": ",".join(values.values())}
    for low in range(start, last, 100_000):
        high = min(low + 100_000, last)
        sql(COPY.format(**lists, start=start, last=last, low=low + 1, high=high))
    sql("ANALYZE TABLE loopback_job_table")
    assert int(sql("SELECT count(*) FROM loopback_job_table WHERE time_end")) == last


def history(*sizes):
    """By command, the median seconds at each size. Its database may cache all of it."""
    with cluster(16, accounting=True):
        sql("SET GLOBAL innodb_buffer_pool_size = 6 << 30")
        for _ in range(OWN):
            sbatch(workloads.Request())
        held = sbatch(workloads.Request(), "--hold")
        while run("sacct", "-nX", "--format=State").count("COMPLETED") < OWN:
            time.sleep(0.5)
        commands = {
            "squeue -j ID": ("squeue", "-j", held),
            "sacct -j ID": ("sacct", "-j", 7),
            "sacct -u USER -S now-12hours": ("sacct", "-u", "root", "-S", "now-12hours"),
        }
        found, lines = {name: [] for name in commands}, {}
        for start, last in itertools.pairwise((OWN, *sizes)):
            add_ended(start, last)
            for name, words in commands.items():
                count = run(*words).count("\n")
                assert lines.setdefault(name, count) == count > 0
                times = timeit.repeat(lambda words=words: run(*words), number=1, repeat=9)
                found[name].append(statistics.median(times))
    return found


if __name__ == "__main__":
    work, *words = sys.argv[1:]
    if work == "array":
        print(array(*words))
    elif work == "history":
        print(json.dumps(history(*map(int, words))))
    elif work == "queue":
        print(json.dumps(queue(int(words[0]))))
    else:
        print(separate(words[0], getattr(workloads, work)(int(words[1]))))
