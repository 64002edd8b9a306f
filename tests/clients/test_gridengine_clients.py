import os


def test_dask_jobqueue_on_grid_engine(check):
    check("check_dask_sge.py")


def test_parsl_on_grid_engine(check):
    check("check_parsl_sge.py")


def test_open_mpi_through_qrsh(check):
    check("check_mpi_sge.py", "mpicc.openmpi", "mpirun.openmpi")


def test_mpich_through_qrsh(check):
    programs = os.environ["CLIENTS_BIN"]
    check("check_mpi_sge.py", f"{programs}/mpicc", f"{programs}/mpirun")
