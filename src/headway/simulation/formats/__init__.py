"""Readers of other systems' records. `files.read_trace` picks one by a file's content."""
