"""The daemon of a node, and the supervisors that outlive it."""
