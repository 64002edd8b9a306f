"""Slurm's commands. docs/slurm.md describes them for users."""

COMMANDS: dict[str, str] = {}
