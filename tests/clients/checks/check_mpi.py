"""mpirun inside a two-node batch job: a ring and an allreduce over four ranks.

Usage: check_mpi.py [MPICC [MPIRUN]], with Open MPI 4 or MPICH; MPIRUN may be srun.
No host list and no rank count are given: mpirun has to read the allocation and start its daemons
through srun.
Traffic uses loopback or shared memory, so all nodes must be on this host. mpirun itself
may listen on every address and look up the node names: prefer a private network namespace.
Open MPI 5 does not work this way: its node daemons ignore the loopback interface.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, left, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0,
                 &left, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d/%d left %d sum %d on %s\n", rank, size, left, sum, getenv("SLURMD_NODENAME"));
    return MPI_Finalize();
}
"""

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


def main(folder, mpicc="mpicc", mpirun="mpirun"):
    (folder / "ring.c").write_text(PROGRAM)
    subprocess.run([mpicc, "ring.c", "-o", "ring"], cwd=folder, check=True)
    command = ["sbatch", "--wait", "-t", "2", "-N2", "--ntasks-per-node=2", "-o", "ring.out"]
    command += ["--wrap", f"{shlex.quote(mpirun)} ./ring"]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **SETTINGS}, timeout=240)
    output = (folder / "ring.out").read_text()
    expected = [
        f"rank {rank}/4 left {(rank - 1) % 4} sum 6 on n{1 + rank // 2}" for rank in range(4)
    ]
    assert done.returncode == 0, output
    assert sorted(line for line in output.splitlines() if line.startswith("rank ")) == expected, (
        output
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(Path(scratch).resolve(), *sys.argv[1:])
    print("ok")
