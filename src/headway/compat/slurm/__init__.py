"""Slurm's commands. docs/slurm.md describes them for users."""

_NAMES = "sacct sacctmgr salloc sbatch scancel scontrol sinfo squeue srun sshare"
_TOOLS = "sattach sbcast sdiag seff sprio sreport sstat"
# Commands that would otherwise be answered by another Slurm on PATH, each with what to do instead.
ABSENT = {
    "strigger": "Use --mail-type, `headway submit --notify`, or a job with --dependency.",
    "scrontab": "Have cron call sbatch, or end the script with `sbatch --begin`.",
    "sview": "Use `headway web` or `headway top`.",
    "sh5util": "No profiles are gathered; see sstat and seff.",
    "scrun": "Use srun --container-image.",
    "swait": "Put srun in the background, and use the shell's `wait`.",
    "sgather": "Use `srun cp`.",
    "sjstat": "Use sinfo and squeue.",
    "sjobexitmod": "A job's record cannot be changed after its end.",
}
COMMANDS = {
    **{name: f"{__name__}.{name}" for name in _NAMES.split()},
    **{name: f"{__name__}.tools.{name}" for name in _TOOLS.split()},
}

RELEASE = "22.05.8"  # the one that is imitated; clients choose their flags by it
CLUSTER = "headway"
MIN_JOB_AGE = 300  # seconds for which squeue knows a job that has ended
KILL_WAIT = 30  # seconds between SIGTERM and SIGKILL
USUAL_PRIORITY = 10_000  # what these commands call the native priority 0
CANNOT_RUN = (126, 127)  # the codes of a launch that failed for its program, as in a shell
