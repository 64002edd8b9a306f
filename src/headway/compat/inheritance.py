"""What a new job inherits from its submitter: nothing that describes the submitter's own job."""

import os

_PREFIXES = ("HEADWAY_", "SLURM_", "SLURMD_", "PMI_", "SGE_")
# Settings that the user has made, though they have such a prefix.
_SETTINGS = {
    *("HEADWAY_HOME", "SLURM_CONF", "SLURM_TIME_FORMAT", "SLURM_HINT"),
    *("SLURM_CPU_BIND", "SLURM_MPI_TYPE", "SLURM_KILL_BAD_EXIT", "SLURM_LABELIO", "SLURM_OVERLAP"),
    *("SGE_ROOT", "SGE_CELL"),
}
_OF_ANY_JOB = {"TMPDIR", "CUDA_VISIBLE_DEVICES", "ENVIRONMENT"}
_OF_GRID_ENGINE_JOBS = {
    *("JOB_ID", "JOB_NAME", "JOB_SCRIPT", "NHOSTS", "NQUEUES", "NSLOTS", "PE", "PE_HOSTFILE"),
    *("QUEUE", "REQNAME", "REQUEST", "RESTARTED", "TMP"),
}


def inherited() -> dict[str, str]:
    """The caller's environment, less the variables that a scheduler has put there."""
    variables = dict(os.environ)
    in_job = "HEADWAY_JOB_ID" in variables
    if not (in_job or "SLURM_JOB_ID" in variables):
        return variables
    dropped = _OF_ANY_JOB if in_job else set()
    if "SGE_TASK_ID" in variables:
        dropped = dropped | _OF_GRID_ENGINE_JOBS
    return {
        name: value
        for name, value in variables.items()
        if name in _SETTINGS or not (name.startswith(_PREFIXES) or name in dropped)
    }
