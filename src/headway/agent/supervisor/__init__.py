"""What runs beside a job and outlives the agent. It imports little, since it is forked often."""
