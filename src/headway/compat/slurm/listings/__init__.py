"""From the controller's views to Slurm's tables and records."""
