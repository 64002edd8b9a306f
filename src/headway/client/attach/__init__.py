"""Jobs and steps that are attached to this process, and the leases that keep them alive."""
