"""Use over time: of the whole cluster, and of each job."""
