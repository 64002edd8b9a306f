"""What srun does around a step: its commands, its output, and its watch over the tasks."""
