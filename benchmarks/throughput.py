"""Short tasks and submissions, beside xargs, HyperQueue and Slurm in the same run.

HyperQueue is used if `make peers` has installed it, and Slurm if its programs are on PATH. Both
need root, to be given loopback as their only network, and so does the shared cluster.
"""

import contextlib
import os
import pwd
import subprocess
import tempfile
import time
from functools import partial
from itertools import groupby
from statistics import median

import rig
import workloads

import headway

TASKS = 5000
ROUNDS = 3
GRAPH_JOBS = 2000
SLURM_TASKS_A_SLOT = 15
NOBODY = "--uid=nobody"


def xargs_rate(slots, tasks):
    command = ["xargs", "-n1", f"-P{slots}", "/bin/true"]
    return tasks / rig.seconds(lambda: subprocess.run(command, input=b"x\n" * tasks, check=True))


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


def spec_of(request, **more):
    memory, limit = f"{round(1024 * request.megabytes)}K", 60 * request.minutes
    sized = {"memory": memory, "time": limit} if request.megabytes else {}
    return headway.JobSpec(["/bin/true"], cpus=request.cpus, **sized, **more)


def separate_rate(slots, requests):
    """Jobs that wait for the same ones go in together."""
    with rig.cluster("--cpus", slots, "--memory", f"{slots}G") as site:
        began, jobs = time.perf_counter(), []
        for places, some in groupby(requests, lambda each: each.after):
            after = [jobs[place] for place in places]
            jobs += site.api.submit_many(spec_of(e, chdir=site.folder, after=after) for e in some)
        ended = site.api.wait(jobs)
        rate = len(requests) / (time.perf_counter() - began)
        assert [job.state for job in ended] == ["completed"] * len(requests)
    return rate


def beside(work, ours, others, least=None):
    """The target is for the first of the others. Those that are not installed are left out."""
    figures = [f"{name} {rate:,.0f}/s: {ours / rate:.2f}" for name, rate in others.items() if rate]
    first = next(iter(others.values()))
    met = ours >= least * first if least and first else None
    rig.row(
        work, "; ".join([f"{ours:,.0f}/s", *figures]), f"at least {least}" if least else "", met
    )


def rates(slots, installed):
    differing, few = workloads.differing(TASKS), SLURM_TASKS_A_SLOT * slots
    measures = {
        "xargs": partial(xargs_rate, slots, TASKS),
        "array": partial(array_rate, slots, TASKS),
        "once": partial(array_rate, slots, TASKS, no_rerun=True),
        "capped": partial(array_rate, 2 * slots, TASKS, cap=f"%{slots}"),
        "shared": lambda: installed and shared_rate(installed, slots, TASKS),
        "separate": partial(separate_rate, slots, differing),
        "packed": partial(packed_rate, slots, TASKS),
        "writing": partial(xargs_writing_rate, slots, TASKS),
        "peer": partial(rig.hyperqueue, "array", slots, TASKS),
    }
    found = dict(zip(measures, rig.in_turns(*measures.values(), rounds=ROUNDS), strict=True))
    for key, work, slurms in (
        ("array", "Array of 5,000", (slots, few, few)),
        ("once", "The same with `--no-rerun`", (slots, few, few, "--no-requeue")),
        ("capped", "The same, capped, with as many slots idle", (2 * slots, few, slots)),
        ("shared", "The same as another user of a `--shared` cluster", (slots, few, few, NOBODY)),
    ):
        if found[key]:
            others = {"xargs": found["xargs"], "Slurm": rig.slurm("array", *slurms)}
            beside(f"{work}, {slots} slots", found[key], others, 0.7)
    beside(f"Array of 5,000, {slots} slots", found["array"], {"HyperQueue": found["peer"]}, 1.5)
    others = {
        "xargs": found["xargs"],
        "HyperQueue": rig.hyperqueue("differing", slots, TASKS),
        "Slurm": rig.slurm("differing", slots, few),
    }
    beside(f"5,000 separate jobs of differing sizes, {slots} slots", found["separate"], others, 0.8)
    work = f"5,000 tasks that print, with `--output-pack`, {slots} slots"
    beside(work, found["packed"], {"xargs to files": found["writing"]}, 1)


def graph():
    others = {
        "HyperQueue": rig.hyperqueue("graph", 16, GRAPH_JOBS),
        "Slurm": rig.slurm("graph", 16, GRAPH_JOBS // 20),
    }
    ours = separate_rate(16, workloads.graph(GRAPH_JOBS))
    beside(f"A graph of {GRAPH_JOBS:,} jobs that really run, 16 slots", ours, others)


def start_latency(site):
    time.sleep(0.05)  # so that it meets an idle cluster
    began = time.time()
    site.api.submit(["/bin/date", "+%s.%N"], chdir=site.folder, output="started").wait()
    return float((site.folder / "started").read_text()) - began


def submissions():
    with rig.cluster() as site:
        ours, peer = median(start_latency(site) for _ in range(100)), rig.hyperqueue("latency", 100)
        figures = f"{ours * 1000:.1f} ms; HyperQueue "
        figures += f"{peer * 1000:.1f} ms: {ours / peer:.2f}" if peer else "skipped"
        rig.row("Submit to process running", figures, "at most 2", peer and ours <= 2 * peer)


def main():
    rig.heading()
    with rig.installed_for_all() if rig.can_share() else contextlib.nullcontext() as installed:
        rates(2, installed)
        rates(16, installed)
    graph()
    submissions()


if __name__ == "__main__":
    main()
