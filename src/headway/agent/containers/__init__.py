"""Run a job's processes in containers. All of this is done as the job's user."""
