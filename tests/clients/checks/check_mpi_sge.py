"""mpirun inside a Grid Engine job on two hosts: a ring and an allreduce over six ranks.

Usage: check_mpi_sge.py MPICC MPIRUN. mpirun has to read PE_HOSTFILE, and start its daemons
through qrsh -inherit.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from check_mpi import PROGRAM, SETTINGS

# mpirun passes its own variables on to the ranks, so only their parent knows where they run.
SCRIPT = """
cut -d' ' -f1 $PE_HOSTFILE > hosts
%s sh -c 'export $(grep -z ^HEADWAY_NODE= /proc/$PPID/environ | tr -d "\\000"); exec ./ring'
"""


def main(folder, mpicc, mpirun):
    (folder / "ring.c").write_text(PROGRAM.replace("SLURMD_NODENAME", "HEADWAY_NODE"))
    subprocess.run([mpicc, "ring.c", "-o", "ring"], cwd=folder, check=True)
    command = ["qsub", "-sync", "y", "-cwd", "-V", "-l", "h_rt=200", "-pe", "mpi", "6"]
    command += ["-j", "y", "-o", "ring.out"]
    done = subprocess.run(
        command,
        input=(SCRIPT % shlex.quote(mpirun)).encode(),
        cwd=folder,
        env={**os.environ, **SETTINGS},
        timeout=240,
    )
    output = (folder / "ring.out").read_text()
    assert done.returncode == 0, output
    hosts = (folder / "hosts").read_text().split()
    expected = [f"rank {r}/6 left {(r - 1) % 6} sum 15 on {hosts[r // 4]}" for r in range(6)]
    assert sorted(line for line in output.splitlines() if line[:5] == "rank ") == expected, output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(Path(scratch).resolve(), *sys.argv[1:])
    print("ok")
