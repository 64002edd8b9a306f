"""From Slurm's options to native jobs, steps and changes."""
