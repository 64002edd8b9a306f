"""A log as people read it: one attempt, rank or stream, by pages, and searched."""
