"""What happens to jobs, from submission to their end. `states` has the table."""
