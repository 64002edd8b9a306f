"""Records, units and host lists. Nothing is imported here, so that commands start fast."""
