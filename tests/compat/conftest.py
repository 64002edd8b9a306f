import os

import pytest

_FOREIGN = (
    "SBATCH_",
    "SRUN_",
    "SALLOC_",
    "SQUEUE_",
    "SINFO_",
    "SACCT_",
    "SCANCEL_",
    "SLURM",
    "SGE_",
)


@pytest.fixture
def on_path(site, monkeypatch):
    """The common site, after `eval "$(headway env)"` in this process."""
    for name in list(os.environ):
        if name.startswith((*_FOREIGN, "HEADWAY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HEADWAY_HOME", site.home.path)
    monkeypatch.setenv("SGE_ROOT", f"{site.home.path}/sge")
    monkeypatch.setenv("PATH", f"{site.home.path}/bin:{site.env['PATH']}")
    assert os.path.isdir(f"{site.home.path}/bin"), "`up` should have written the launchers"
    return site
