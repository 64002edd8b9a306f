"""Commands that set up and operate the cluster."""
