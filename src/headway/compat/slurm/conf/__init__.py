"""Reading a slurm.conf."""
