"""Slurm's commands. docs/slurm.md describes them for users."""

_NAMES = "sacct sacctmgr salloc sbatch scancel scontrol sinfo squeue srun sshare"
COMMANDS = {name: f"{__name__}.{name}" for name in _NAMES.split()}

RELEASE = "22.05.8"  # the one that is imitated; clients choose their flags by it
CLUSTER = "headway"
MIN_JOB_AGE = 300  # seconds for which squeue knows a job that has ended
KILL_WAIT = 30  # seconds between SIGTERM and SIGKILL
USUAL_PRIORITY = 10_000  # what these commands call the native priority 0
CANNOT_RUN = (126, 127)  # the codes of a launch that failed for its program, as in a shell
