"""Slurm's smaller commands."""
