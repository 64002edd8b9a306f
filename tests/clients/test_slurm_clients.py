import os
import shutil

import pytest


@pytest.mark.parametrize("client", ["submitit", "dask_jobqueue", "parsl", "psij", "simple_slurm"])
def test_client(check, client):
    check(f"check_{client}.py")


@pytest.mark.timeout(660)
def test_snakemake(check):
    check("check_snakemake.py")


def test_mpirun_of_mpich(check):
    programs = os.environ["CLIENTS_BIN"]
    check("check_mpi.py", f"{programs}/mpicc", f"{programs}/mpirun")


@pytest.mark.skipif(not shutil.which("mpicc.openmpi"), reason="needs libopenmpi-dev")
def test_mpirun_of_open_mpi(check):
    check("check_mpi.py", "mpicc.openmpi", "mpirun.openmpi")
