"""Charging projects for their jobs, and counting the jobs that classes and projects have."""
