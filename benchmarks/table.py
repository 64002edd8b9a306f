"""Run every benchmark, one after the other, and print the table of docs/performance.md."""

import subprocess
import sys

import rig

NAMES = (
    *("throughput", "task_costs", "commands", "idle", "backlog", "peer_queues", "graph", "history"),
    *("many_agents", "core_scale", "projects", "calls"),
    *("replay", "dashboard", "browsing", "failover", "first_release", "soak"),
)


def main():
    rig.heading()
    for name in sys.argv[1:] or NAMES:
        command = [sys.executable, rig.ROOT / f"benchmarks/{name}.py"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as benchmark:
            for line in benchmark.stdout:
                if line.rstrip() not in rig.HEADING.splitlines():
                    print(line, end="", flush=True)
        if benchmark.returncode:
            sys.exit(f"{name} failed.")


if __name__ == "__main__":
    main()
