"""What a new job inherits from its submitter: nothing that describes the submitter's own job."""

import os

from headway.model import variables

# The job around us may be a real Slurm's, which has not listed its variables.
_PREFIXES = ("HEADWAY_", "SLURM_", "SLURMD_", "PMI_", "SGE_")
# Settings that the user has made, though they have such a prefix.
_SETTINGS = {
    *("HEADWAY_HOME", "SLURM_CONF", "SLURM_TIME_FORMAT", "SLURM_HINT"),
    *("SLURM_CPU_BIND", "SLURM_MPI_TYPE", "SLURM_KILL_BAD_EXIT", "SLURM_LABELIO", "SLURM_OVERLAP"),
    *("SLURM_HOSTFILE", "SLURM_EXIT_ERROR", "SLURM_EXIT_IMMEDIATE", "SLURM_UNBUFFEREDIO"),
    *("SGE_ROOT", "SGE_CELL"),
}
_OF_ANY_JOB = ("TMPDIR", "CUDA_VISIBLE_DEVICES")


def inherited() -> dict[str, str]:
    """The caller's environment, less the variables that a scheduler has put there."""
    in_job = "HEADWAY_JOB_ID" in os.environ
    if not (in_job or "SLURM_JOB_ID" in os.environ):
        return dict(os.environ)
    forget_outer_binding()
    own = dict(os.environb)
    variables.drop_marked(own)
    return {
        name: value
        for name, value in _as_text(own).items()
        if name in _SETTINGS or not (name.startswith(_PREFIXES) or (in_job and name in _OF_ANY_JOB))
    }


def forget_outer_binding() -> None:
    """A real Slurm tells its tasks their CPUs in the variable by which a user sets --cpu-bind."""
    if "SLURM_CPU_BIND_LIST" in os.environ:
        os.environ.pop("SLURM_CPU_BIND", None)


def for_a_step() -> dict[str, str]:
    own = dict(os.environb)
    variables.drop_marked(own, variables.OF_RANKS)
    return _as_text(own)


def marked(described: dict[str, str]) -> dict[str, str]:
    """Variables that describe a job, with their list, for a process that no node starts."""
    listed = {os.fsencode(name): os.fsencode(value) for name, value in described.items()}
    variables.mark(listed, list(listed))
    return _as_text(listed)


def _as_text(found: dict[bytes, bytes]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in found.items()}
