import os
import shutil

import pytest


@pytest.mark.parametrize("client", ["submitit", "dask_jobqueue", "parsl", "psij", "simple_slurm"])
def test_client(check, client):
    check(f"check_{client}.py")


def test_json_suits_slurms_schema(check):
    check("check_json.py")


@pytest.mark.timeout(660)
def test_snakemake(check):
    check("check_snakemake.py")


def test_mpirun_of_mpich(check):
    programs = os.environ["CLIENTS_BIN"]
    check("check_mpi.py", f"{programs}/mpicc", f"{programs}/mpirun")


@pytest.mark.skipif(not shutil.which("mpicc.openmpi"), reason="needs libopenmpi-dev")
def test_mpirun_of_open_mpi(check):
    check("check_mpi.py", "mpicc.openmpi", "mpirun.openmpi")


@pytest.mark.skipif(not shutil.which("mpicc.openmpi"), reason="needs libopenmpi-dev")
def test_srun_starts_open_mpi_through_pmix(check):
    check("check_mpi.py", "mpicc.openmpi", "srun")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("client", ["hydra", "batchspawner", "toil", "reframe"])
def test_workflow_tool(check, client):
    check(f"check_{client}.py")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_two_nodes_find_each_other(check, library):
    check("check_distributed.py", library)
