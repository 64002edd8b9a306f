"""Where the CPU time of a short task goes, beside all that xargs spends on one."""

import resource
import time
from collections import Counter
from functools import partial
from statistics import median

import rig
import throughput
import workloads

TASKS = throughput.TASKS


def by_part(site):
    controller, *others = site.processes()
    spent = Counter(controller=rig.cpu_seconds([controller]), client=time.process_time())
    for process in others:
        times = process.cpu_times()
        if any("fork_server" in word for word in process.cmdline()):
            spent["tasks"] += times.children_user + times.children_system
            spent["supervisors"] += times.user + times.system
        else:
            spent["agent"] += times.user + times.system
    return spent


def array(site):
    site.api.submit(["/bin/true"], array=f"1-{TASKS}", chdir=site.folder).wait()


def packed(site):
    command = ["/bin/sh", "-c", 'echo "$HEADWAY_TASK_INDEX"']
    site.api.submit(command, array=f"1-{TASKS}", output_pack=site.folder / "pack").wait()


def separate(site):
    specs = (throughput.spec_of(each, chdir=site.folder) for each in workloads.differing(TASKS))
    site.api.wait(site.api.submit_many(specs))


def ours(work, slots):
    with rig.cluster("--cpus", slots, "--memory", f"{slots}G") as site:
        before = by_part(site)
        work(site)
        return by_part(site) - before


def of_children(work):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    work()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    rig.heading()
    for slots in 2, 16:
        for name, work, peer in (
            ("a task of an array", array, throughput.xargs_rate),
            ("a separate job", separate, throughput.xargs_rate),
            ("a task with a pack", packed, throughput.xargs_writing_rate),
        ):
            xargs = partial(peer, slots, TASKS)
            rounds = [(ours(work, slots), of_children(xargs)) for _ in range(3)]
            parts = {
                part: 1e6 / TASKS * median(spent[part] for spent, _ in rounds)
                for part in ("tasks", "supervisors", "agent", "controller", "client")
            }
            total, theirs = sum(parts.values()), 1e6 / TASKS * median(each for _, each in rounds)
            each = ", ".join(f"{part} {cost:.0f}" for part, cost in parts.items())
            figures = f"{total:,.0f} µs ({each}); xargs {theirs:,.0f} µs: {total / theirs:.2f}"
            rig.row(f"CPU for {name}, {slots} slots", figures, "", None)


if __name__ == "__main__":
    main()
