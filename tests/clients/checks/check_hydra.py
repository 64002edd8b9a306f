"""Hydra's submitit launcher: a sweep of three runs, as one array."""

import subprocess
import sys
from pathlib import Path

APP = """
import os, pathlib, hydra

@hydra.main(version_base=None)
def main(config):
    pathlib.Path(f"{config.x}.txt").write_text(f"{config.x**2} {os.environ['SLURM_ARRAY_TASK_ID']}")

if __name__ == "__main__":
    main()
"""

Path("app.py").write_text(APP)
launcher = ["partition=main", "timeout_min=5", "mem_gb=1", "cpus_per_task=1"]
words = ["--multirun", "+x=2,3,4", "hydra/launcher=submitit_slurm"]
words += [f"hydra.launcher.{setting}" for setting in launcher]
subprocess.run([sys.executable, "app.py", *words], check=True, timeout=200)
assert [Path(f"{x}.txt").read_text() for x in (2, 3, 4)] == ["4 0", "9 1", "16 2"]
print("ok")
