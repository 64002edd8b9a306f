"""What a cluster costs while it has nothing to do."""

import time

import rig

SECONDS = 30


def main():
    rig.heading()
    with rig.cluster() as site:
        site.api.submit(["/bin/true"], chdir=site.folder).wait()
        processes = site.processes()
        before = rig.cpu_seconds(processes)
        time.sleep(SECONDS)
        share = (rig.cpu_seconds(processes) - before) / SECONDS
        memory = sum(each.memory_info().rss for each in site.processes()) / 1e6
    figures = f"{share:.2%} of a core; {memory:.0f} MB resident in {len(processes)} processes"
    rig.row(
        "Idle controller and agent", figures, "under 1% and 150 MB", share < 0.01 and memory < 150
    )


if __name__ == "__main__":
    main()
